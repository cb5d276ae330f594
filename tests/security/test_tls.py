"""The PEM files: what stops start-up, and what a reload changes."""

import asyncio
import logging
import socket
import ssl
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization

from kop.errors import ConfigError
from kop.security.identity import Principal
from kop.security.tls import Tls, certificate_principal
from kop.system import System
from tests.support.certificates import Authority
from tests.support.core import settings_for

CERTIFICATE, KEY, TRUSTED = "tlsCertificateFilePath", "tlsKeyFilePath", "tlsTrustCertsFilePath"
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def files(authority, tmp_path):
    trusted = tmp_path / "trusted.pem"
    trusted.write_bytes(authority.certificate.read_bytes())
    return {key: Path(text) for key, text in authority.broker_settings().items() if "Path" in key} | {TRUSTED: trusted}


async def open_tls(files, **settings):
    return await Tls.open(settings_for("unused", **files, **settings), System())


def shake_hands(tls, client_context, session=None, server_name="localhost"):
    """Both ends, in memory. An IP address for a name means that no server name is sent."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(down, up, server_hostname=server_name, session=session)
    server = tls.context.wrap_bio(up, down, server_side=True)
    for end in (client, server) * 3:
        try:
            end.do_handshake()
        except ssl.SSLWantReadError:
            continue
    server.write(b"x")
    assert client.read() == b"x"  # A TLS 1.3 session arrives with this read.
    return client, server


def principal_of(server):
    return certificate_principal(SimpleNamespace(get_extra_info={"peercert": server.getpeercert()}.get))


def cut(path, size=-100):
    path.write_bytes(path.read_bytes()[:size])


def encrypt(path):
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    locked = serialization.BestAvailableEncryption(b"hunter2")
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked))


def misnumber(path):
    der = ssl.PEM_cert_to_DER_cert(path.read_text())
    path.write_text(ssl.DER_cert_to_PEM_cert(der.replace(b"\xa0\3\2\1\2", b"\xa0\3\2\1\x22", 1)))


FAULTS = [
    (TRUSTED, lambda path, _: misnumber(path), "no readable PEM certificate"),
    (CERTIFICATE, lambda path, _: path.unlink(), "cannot be read"),
    (CERTIFICATE, lambda path, _: path.write_bytes(b""), "no readable PEM certificate"),
    (CERTIFICATE, lambda path, _: cut(path), "cut short"),
    (KEY, lambda path, _: cut(path), "no readable PEM private key"),
    (KEY, lambda path, _: encrypt(path), "has a password"),
    (KEY, lambda path, authority: path.write_bytes(authority.issue("other").key.read_bytes()), "is not the key"),
    (TRUSTED, lambda path, _: path.write_bytes((path.read_bytes() * 2)[:-100]), "cut short"),
    (TRUSTED, lambda path, _: path.write_bytes((path.read_bytes() * 2)[:-10]), "cut short"),
    (TRUSTED, lambda path, _: path.write_bytes(b"\xfe\xed\xfe\xed"), "no readable PEM certificate"),
]


@pytest.mark.parametrize(("key", "spoil", "problem"), FAULTS)
async def test_a_bad_file_stops_a_start_but_not_a_running_broker(files, authority, caplog, key, spoil, problem):
    tls = await open_tls(files)
    served = shake_hands(tls, authority.client_context())[0].getpeercert()
    spoil(files[key], authority)
    with pytest.raises(ConfigError, match=f"{key} names .*{problem}"):
        await open_tls(files)
    await tls.refresh()
    await tls.refresh()
    (record,) = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert problem in record.message
    client, server = shake_hands(tls, authority.client_context(authority.issue("alice")))
    assert (client.getpeercert(), principal_of(server).role) == (served, "alice")
    await tls.close()


@pytest.mark.parametrize("server_name", ["localhost", "127.0.0.1"])
async def test_a_new_pair_is_served_once_both_halves_are_there(files, authority, server_name):
    tls = await open_tls(files)
    old_expiry, new = tls.not_after["server"], authority.issue("renewed", expires_in=timedelta(days=20))
    for key, source, name, expiry in [
        (CERTIFICATE, new.certificate, "broker", old_expiry),
        (KEY, new.key, "renewed", new.not_after),
    ]:
        source.replace(files[key])
        await tls.refresh()
        client, _ = shake_hands(tls, authority.client_context(), server_name=server_name)
        assert (("commonName", name),) in client.getpeercert()["subject"]
        assert tls.not_after["server"] == expiry
    await tls.close()


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_removed_authority_does_not_live_on_in_a_resumed_session(files, authority, tmp_path, version):
    tls = await open_tls(files)
    context = authority.client_context(authority.issue("alice"))
    context.maximum_version = version
    session = shake_hands(tls, context)[0].session
    await tls.refresh()
    client, server = shake_hands(tls, context, session)
    assert client.session_reused
    assert principal_of(server).role == "alice"

    successor = Authority(tmp_path, "successor")
    files[TRUSTED].write_bytes(successor.certificate.read_bytes())
    await tls.refresh()
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(tls, context, client.session)
    assert principal_of(shake_hands(tls, authority.client_context(successor.issue("bob")))[1]).role == "bob"
    await tls.close()


async def test_only_a_single_ordinary_common_name_is_a_role(files, authority):
    tls = await open_tls(files)
    alice = authority.issue("alice")
    unusable = [
        None,
        authority.issue(),
        authority.issue("alice", "admin"),
        *map(authority.issue, ("ANONYMOUS", "a\nb")),
    ]
    found = [principal_of(shake_hands(tls, authority.client_context(each))[1]) for each in (alice, *unusable)]
    assert found == [Principal("alice", alice.not_after * 1000), *[None] * 5]
    await tls.close()


async def test_the_versions_can_be_narrowed(files, authority):
    tls = await open_tls(files, tlsProtocols="TLSv1.3")
    context = authority.client_context()
    assert shake_hands(tls, context)[0].version() == "TLSv1.3"
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="UNSUPPORTED_PROTOCOL"):
        shake_hands(tls, context)
    await tls.close()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_versions_below_1_2_are_refused(files, authority):
    tls = await open_tls(files)
    context = authority.client_context()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="UNSUPPORTED_PROTOCOL"):
        shake_hands(tls, context)
    await tls.close()


async def test_an_expired_certificate_is_warned_about(authority, caplog):
    await (await open_tls(authority.broker_settings(expires_in=timedelta(days=-1)))).close()
    assert "has expired" in caplog.text


async def test_a_server_of_the_event_loop_follows_reloads_unasked(files, authority):
    tls = await open_tls(files, tlsCertRefreshCheckDurationSec=0.01)
    listening = socket.create_server(("127.0.0.1", 0))
    server = await asyncio.start_server(lambda _, writer: writer.close(), sock=listening, ssl=tls.context)
    new = authority.issue("renewed")
    new.key.replace(files[KEY])
    new.certificate.replace(files[CERTIFICATE])
    subject = ()
    async with asyncio.timeout(30):
        while (("commonName", "renewed"),) not in subject:
            _, writer = await asyncio.open_connection(*listening.getsockname(), ssl=authority.client_context())
            subject = writer.get_extra_info("peercert")["subject"]
            writer.close()
    server.close()
    await tls.close()
