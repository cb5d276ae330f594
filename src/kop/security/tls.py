"""The broker's side of TLS: its PEM files, kept current, and who a client's certificate says it is."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

from kop.config.settings import Settings
from kop.errors import ConfigError
from kop.security.identity import Principal, is_role
from kop.system import System
from kop.system.tasks import Tasks

log = logging.getLogger(__name__)

_TLS_1_2_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20"  # Those of TLS 1.3 are all of this kind.
_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}


def certificate_principal(transport: asyncio.BaseTransport) -> Principal | None:
    """The role in a verified client certificate. None without one, or unless it has exactly one common name."""
    certificate = transport.get_extra_info("peercert")
    if not certificate:
        return None
    names = [value for part in certificate.get("subject", ()) for key, value in part if key == "commonName"]
    if len(names) != 1 or not is_role(names[0]):
        return None
    return Principal(names[0], ssl.cert_time_to_seconds(certificate["notAfter"]) * 1000)


class _PemFile(NamedTuple):
    key: str
    path: Path
    content: bytes

    def fault(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.key} names {str(self.path)!r}, which {problem}.")


class _Loaded(NamedTuple):
    files: list[_PemFile]
    context: ssl.SSLContext
    not_after: dict[str, float]


class _CurrentContext(ssl.SSLContext):
    """Hands each new connection to the newest context.

    A whole new context brings its own session cache and ticket keys, so no session from before a reload resumes.
    Switching contexts in the server name callback would keep both, and with them the trust in a removed authority.
    """

    current: Callable[[], ssl.SSLContext]

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self.current().wrap_bio(*arguments, **options)


class Tls:
    _loaded: _Loaded

    def __init__(self, settings: Settings, system: System) -> None:
        context = _CurrentContext(ssl.PROTOCOL_TLS_SERVER)
        context.current = lambda: self._loaded.context
        self.context: ssl.SSLContext = context
        """For an asyncio server. It follows every reload."""
        self._settings = settings
        self._system = system
        self._worker = system.start_worker("tls", 1)
        self._tasks = Tasks()
        self._complaint = ""

    @classmethod
    async def open(cls, settings: Settings, system: System) -> Self | None:
        """None if no certificate is configured. Raises ConfigError."""
        if settings.tls_certificate_file_path is None:
            return None
        tls = cls(settings, system)
        try:
            tls._adopt(await tls._worker.run(lambda: tls._load(tls._read())))
        except BaseException:
            await tls.close()
            raise
        interval_ms = settings.tls_cert_refresh_check_duration_sec * 1000
        tls._tasks.repeat("Checking the TLS files", system.clock, interval_ms, tls.refresh)
        return tls

    @property
    def not_after(self) -> dict[str, float]:
        """The earliest expiry, in Unix seconds, among the `server` certificates, and among any `trusted` ones."""
        return self._loaded.not_after

    async def refresh(self) -> None:
        """Takes up changed files. Ones that cannot be used change nothing, and each problem is logged once."""
        try:
            files = await self._worker.run(self._read)
            if files != self._loaded.files:
                self._adopt(await self._worker.run(lambda: self._load(files)))
                log.info("Reloaded the TLS files")
        except ConfigError as error:
            if str(error) != self._complaint:
                log.error("Keeping the TLS files as they were last loaded: %s", error)
            self._complaint = str(error)
        else:
            self._complaint = ""

    async def close(self) -> None:
        await self._tasks.stop()
        await self._worker.close()

    def _adopt(self, loaded: _Loaded) -> None:
        self._loaded = loaded
        if loaded.not_after["server"] * 1000 < self._system.clock.now_ms():
            log.warning("A certificate in tlsCertificateFilePath has expired, so clients will refuse this broker")

    def _read(self) -> list[_PemFile]:
        paths = {
            "tlsCertificateFilePath": self._settings.tls_certificate_file_path,
            "tlsKeyFilePath": self._settings.tls_key_file_path,
            "tlsTrustCertsFilePath": self._settings.tls_trust_certs_file_path,
        }
        files = []
        for key, path in paths.items():
            if path is not None:
                try:
                    files.append(_PemFile(key, path, self._system.disk.read_file(path)))
                except OSError as error:
                    raise _PemFile(key, path, b"").fault(f"cannot be read: {error.strerror}") from None
        return files

    def _load(self, files: list[_PemFile]) -> _Loaded:
        chain, key, *trusted = files
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        versions = [_VERSIONS[name] for name in self._settings.tls_protocols]
        context.minimum_version, context.maximum_version = min(versions), max(versions)
        context.set_ciphers(_TLS_1_2_CIPHERS)
        context.options |= ssl.OP_NO_RENEGOTIATION
        not_after = {"server": _certificates(chain)[1]}
        _load_pair(context, chain, key)
        for file in trusted:
            authorities, not_after["trusted"] = _certificates(file)
            context.load_verify_locations(cadata=authorities)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Java, an intermediate authority is enough.
            required = self._settings.tls_require_trusted_client_cert_on_connect
            context.verify_mode = ssl.CERT_REQUIRED if required else ssl.CERT_OPTIONAL
        if self._read() != files:  # OpenSSL opens the pair itself, and may have seen other bytes.
            raise ConfigError("The TLS files changed while they were being read.")
        return _Loaded(files, context, not_after)


def _certificates(file: _PemFile) -> tuple[bytes, float]:
    """The file's certificates as DER, and their earliest expiry."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    # The parser skips a block that has no end, which is how a half-written file looks.
    if file.content.count(b"-----BEGIN") != file.content.count(b"-----END"):
        raise file.fault("is cut short")
    try:
        certificates = x509.load_pem_x509_certificates(file.content)
    except (ValueError, x509.InvalidVersion):
        raise file.fault("holds no readable PEM certificate") from None
    if len(certificates) != file.content.count(b"-----BEGIN CERTIFICATE"):
        raise file.fault("is cut short")
    expiry = min(each.not_valid_after_utc for each in certificates)
    return b"".join(each.public_bytes(Encoding.DER) for each in certificates), expiry.timestamp()


def _load_pair(context: ssl.SSLContext, chain: _PemFile, key: _PemFile) -> None:
    def refuse_password() -> str:  # OpenSSL would ask for it on the terminal.
        raise key.fault("has a password; remove it with `openssl pkey`")

    try:
        context.load_cert_chain(chain.path, key.path, refuse_password)
    except OSError as error:
        reason = getattr(error, "reason", None)
        if reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise key.fault(f"is not the key of the first certificate in {str(chain.path)!r}") from None
        if reason in ("EE_KEY_TOO_SMALL", "CA_KEY_TOO_SMALL", "CA_MD_TOO_WEAK"):
            raise chain.fault("is too weak; use RSA of 2048 bits or more, or ECDSA, with SHA-256") from None
        raise key.fault("holds no readable PEM private key") from None
