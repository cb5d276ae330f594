"""Kafka Connect in distributed mode copies a file into a topic, exactly once, and the topic into another file."""

import http.client
import json

from tests.interop.programs import java, service
from tests.support.broker_process import HOST, free_port
from tests.support.peers import SIMPLE_LOGGER, maven_classpath
from tests.support.transactional import committed_values

# connect-file does not resolve in 4.4.0, and that of 4.3.0 does not load in a 4.4 worker.
ARTIFACTS = ["org.apache.kafka:connect-runtime:4.3.0", "org.apache.kafka:connect-file:4.3.0", SIMPLE_LOGGER]


def worker(broker, port, directory):
    settings = {
        "bootstrap.servers": broker.bootstrap_servers,
        "listeners": f"http://{HOST}:{port}",
        "group.id": "workers",
        "config.storage.topic": "connect-configs",
        "offset.storage.topic": "connect-offsets",
        "status.storage.topic": "connect-status",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "exactly.once.source.support": "enabled",
        "consumer.isolation.level": "read_committed",
        "offset.flush.interval.ms": 500,
        "plugin.discovery": "service_load",
    }
    properties = directory / "worker.properties"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    classpath = maven_classpath("kafka-connect", ARTIFACTS)
    command = java(classpath, "org.apache.kafka.connect.cli.ConnectDistributed", properties)
    return service(command, directory / "worker.log")


def rest(port, method, path, body=None):
    """The status and the body of the reply. The status is None while nothing listens."""
    connection = http.client.HTTPConnection(HOST, port, timeout=100)
    try:
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    except ConnectionRefusedError:
        return None, ""
    finally:
        connection.close()


def add_connector(port, name, settings):
    status, body = rest(port, "POST", "/connectors", {"name": name, "config": settings})
    assert status == 201, body


def append_lines(path, numbers):
    with path.open("a") as file:
        file.writelines(f"line {number}\n" for number in numbers)


def test_a_file_is_copied_once_through_a_topic_and_a_restarted_worker_resumes(broker, client, tmp_path):
    port, topic = free_port(), client.create_topic()
    source, sink = tmp_path / "source.txt", tmp_path / "sink.txt"
    sink.touch()

    def wait_for_copy(running):
        running.wait_for(lambda: sink.stat().st_size >= source.stat().st_size)
        running.stop()
        assert sink.read_text() == source.read_text()
        assert committed_values(client, topic) == source.read_bytes().splitlines()

    append_lines(source, range(500))
    with worker(broker, port, tmp_path) as running:
        running.wait_for(lambda: rest(port, "GET", "/health")[0] == 200)
        add_connector(port, "in", {"connector.class": "FileStreamSource", "file": str(source), "topic": topic.name})
        add_connector(port, "out", {"connector.class": "FileStreamSink", "file": str(sink), "topics": topic.name})
        wait_for_copy(running)

    # The connectors and their positions are now nowhere but in the broker.
    append_lines(source, range(500, 800))
    with worker(broker, port, tmp_path) as running:
        wait_for_copy(running)
