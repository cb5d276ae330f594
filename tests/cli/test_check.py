"""`kop-broker --check`."""

import hashlib
import shutil
import socket
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from kop import Broker
from kop.cli import broker as broker_command
from tests.support.batches import batch
from tests.support.certificates import Authority
from tests.support.client import Client
from tests.support.secured import secured_settings


@pytest.fixture(autouse=True)
def leave_logging_to_pytest(monkeypatch):
    monkeypatch.setattr(broker_command, "start_logging", lambda *_: None)


def check(status, **settings):
    options = [f"--set={key}={value}" for key, value in settings.items()]
    stop = SimpleNamespace(received=False)
    result = CliRunner().invoke(broker_command.command, ["--check", *options], obj=stop, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def fingerprint(directory):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.sha256(path.read_bytes()).digest())
        for path in (directory, *directory.rglob("*"))
    }


@pytest.fixture
def running(tmp_path):
    with Broker(dataDirectory=tmp_path / "data", minFreeDiskMB=0, offsetsTopicNumPartitions=1) as broker:
        with Client(broker.listeners["kafka"][0].port) as client:
            client.append(client.create_topic(), batch(b"precious"), batch(b"too"))
        yield broker


def test_it_changes_nothing_after_a_clean_stop_or_a_crash(running, tmp_path):
    shutil.copytree(running.data_directory, tmp_path / "crashed", ignore=shutil.ignore_patterns("*.new"))
    running.stop()
    settings = secured_settings(**Authority(tmp_path).broker_settings())
    before = fingerprint(tmp_path)
    for name in ("data", "crashed"):
        assert "2 records, and no damage" in check(0, dataDirectory=tmp_path / name, **settings)
    assert "would start empty" in check(0, dataDirectory=tmp_path / "new" / "data")
    assert fingerprint(tmp_path) == before


def test_it_works_beside_a_running_broker_and_binds_no_port(running, monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("it bound a port"))
    listeners = f"PLAINTEXT://{running.bootstrap_servers}"
    assert "no damage" in check(0, dataDirectory=running.data_directory, kafkaListeners=listeners)


def test_bad_data_exits_with_1(running, tmp_path):
    running.stop()
    data = running.data_directory
    (ledger,) = (path for path in data.glob("ledgers/*.ledger") if b"precious" in path.read_bytes())
    ledger.write_bytes(ledger.read_bytes().replace(b"precious", b"worthles"))
    assert ledger.name in check(1, dataDirectory=data)
    assert "is no directory" in check(1, dataDirectory=ledger / "below")
    (data / "restoring").touch()
    assert "has not finished" in check(1, dataDirectory=data)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"defaultNumPartitions": "many"}, "defaultNumPartitions"),
        ({"messagingProtocols": "kafka,mqtt"}, "no such handler"),
        ({"kafkaListeners": "SSL://127.0.0.1:0"}, "tlsCertificateFilePath"),
        ({"tlsCertificateFilePath": __file__, "tlsKeyFilePath": __file__}, "no readable PEM certificate"),
        (secured_settings(tokenSecretKey=f"file://{__file__}.absent"), "tokenSecretKey"),
        (secured_settings(kopOauth2AuthenticateCallbackHandler="absent:Validator"), "absent"),
        ({"authorizationEnabled": "true"}, "no client would have a role"),
    ],
)
def test_bad_settings_exit_with_2(tmp_path, settings, complaint):
    assert complaint in check(2, dataDirectory=tmp_path, **settings)


def test_a_clusters_settings_need_no_data_directory_and_no_zookeeper(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it connected"))
    assert "no data directory" in check(0, metadataStoreUrl="zk:127.0.0.1:1", dataDirectory=f"{__file__}/data")


def test_a_cluster_without_its_extra_is_told_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "kop.metadata.zookeeper.connection", raising=False)
    monkeypatch.setitem(sys.modules, "kazoo", None)
    assert "cluster extra" in check(2, metadataStoreUrl="zk:127.0.0.1:1")
