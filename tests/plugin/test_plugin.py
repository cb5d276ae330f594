"""A protocol handler from another package, installed as its users would install it."""

import json
import logging
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

import kop
from kop.errors import ConfigError, KopError
from tests.support.broker_process import free_port


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("plugin")
    # pip builds in place, so it gets a copy.
    source = shutil.copytree(Path(__file__).with_name("notes"), scratch / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", scratch / "site", source], check=True)
    return scratch / "site"


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


def ask(broker, line):
    (listener,) = broker.listeners["notes"]
    with socket.create_connection((listener.host, listener.port), timeout=30) as connection:
        connection.sendall(line.encode() + b"\n")
        with connection.makefile() as answers:
            return json.loads(answers.readline())


def test_the_handler_stores_and_reads_through_the_broker_service(installed):
    with kop.Broker(messagingProtocols="notes") as broker:
        assert [ask(broker, "PUT diary dear diary"), ask(broker, "PUT diary good night")] == [0, 1]
        broker.restart()
        assert ask(broker, "GET diary") == ["dear diary", "good night"]
        assert ask(broker, "GET absent") == {"error": "UnknownTopicError"}


def test_the_handler_is_called_in_the_order_of_the_contract(installed, caplog):
    caplog.set_level(logging.INFO, "kop.notes")
    with kop.Broker(messagingProtocols="notes") as broker:
        broker.stop()
        calls = [record.message for record in caplog.records if record.name == "kop.notes"]
        assert calls == ["accept", "initialize", "listeners", "data_to_advertise", "start", "close"]
        broker.start()
        assert ask(broker, "GET notes-audit") == ["closed"], "the service must still work during close"


def test_two_protocols_share_one_topic(installed):
    with kop.Broker(messagingProtocols="kafka,notes") as broker:
        assert ask(broker, "PUT diary from notes") == 0
        producer = Producer({"bootstrap.servers": broker.bootstrap_servers})
        producer.produce("diary", b"from kafka")
        assert producer.flush(30) == 0
        assert ask(broker, "GET diary") == ["from notes", "from kafka"]
        consumer = Consumer({"bootstrap.servers": broker.bootstrap_servers, "group.id": "g", "fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition("diary", 0, 0)])
        values = [message.value() for message in consumer.consume(2, timeout=30)]
        consumer.close()
        assert values == [b"from notes", b"from kafka"]


def test_without_kafka_among_the_protocols_no_kafka_port_opens(installed):
    port = free_port()
    with kop.Broker(messagingProtocols="notes", kafkaListeners=f"PLAINTEXT://127.0.0.1:{port}") as broker:
        assert list(broker.listeners) == ["notes"]
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
        with pytest.raises(KopError, match="no Kafka listener"):
            broker.bootstrap_servers  # noqa: B018


def test_an_installed_handler_stays_off_unless_it_is_named(installed, caplog):
    with kop.Broker(notesListeners="NOTES://127.0.0.1:0") as broker:
        assert list(broker.listeners) == ["kafka"]
    assert "no effect in kop: 'notesListeners'" in caplog.text


def test_the_handler_has_keys_of_its_own(installed, caplog):
    port = free_port()
    with kop.Broker(messagingProtocols="notes", notesListeners=f"MINE://127.0.0.1:{port}") as broker:
        assert broker.listeners == {"notes": [("MINE", "127.0.0.1", port)]}
    assert "no effect" not in caplog.text
    with pytest.raises(ConfigError, match="notesListeners is wrong"):
        kop.Broker(messagingProtocols="notes", notesListeners="nowhere").start()


def test_an_unknown_protocol_is_refused_with_those_that_are_installed(installed):
    with pytest.raises(ConfigError, match=r"'nots'.*kafka, notes"):
        kop.Broker(messagingProtocols="kafka,nots").start()


def test_the_handler_is_unknown_until_it_is_installed():
    with pytest.raises(ConfigError, match="'notes', but no such handler is installed"):
        kop.Broker(messagingProtocols="notes").start()
