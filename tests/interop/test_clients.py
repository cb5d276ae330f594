"""Clients in three languages take the same tour, given the broker's address and a name for topic, group and producer.

1. Create the topic with one partition and a day's retention, and grow it to three. Create and delete `<name>-deleted`.
   Print `topic <name>` for each topic there is.
2. Write 30 records `plain-<n>`, 30 `aborted-<n>` in a transaction that aborts, and 30 `committed-<n>` in one that
   commits. Record n goes to partition n % 3.
3. Read in a group with `read_committed`, print `read <partition> <offset> <value>` for each record, and commit.
"""

import pytest

from tests.interop.programs import SOURCES, go_program, java, node_program, output_of
from tests.support.admin import own_settings
from tests.support.client import Topic, unique_name
from tests.support.peers import KAFKA_VERSION, SIMPLE_LOGGER, maven_classpath

PARTITIONS = 3
RECORDS = 30


def check_tour(broker, client, program, *settings, group_type="classic"):
    topic = Topic(unique_name())
    output = output_of([*program, broker.bootstrap_servers, topic.name, *settings])
    printed = [line.split() for line in output.splitlines()]

    assert [line[1] for line in printed if line[0] == "topic" and topic.name in line[1]] == [topic.name]
    assert own_settings(client, topic) == {"retention.ms": "86400000"}
    assert len(client.describe_topic(topic.name).partitions) == PARTITIONS
    assert client.list_groups()[topic.name].group_type.lower() == group_type
    commits = client.all_committed(topic.name)
    for partition in range(PARTITIONS):
        numbers = range(partition, RECORDS, PARTITIONS)
        offsets = {record.value: record.offset for record in client.read_all(topic, partition=partition)}
        visible = [f"{kind}-{number}" for kind in ("plain", "committed") for number in numbers]
        read = [(int(line[2]), line[3]) for line in printed if line[:2] == ["read", str(partition)]]
        assert read == [(offsets[value.encode()], value) for value in visible]
        assert all(f"aborted-{number}".encode() in offsets for number in numbers)
        # Three rounds and two markers. A client may commit the offset of the last marker, or the one after it.
        end = 3 * len(numbers) + 2
        assert client.offset_range(topic, partition) == (0, end)
        assert commits[topic.name, partition] in (end - 1, end)


def java_tour(version):
    classpath = maven_classpath("java-client", [f"org.apache.kafka:kafka-clients:{version}", SIMPLE_LOGGER])
    return java(classpath, SOURCES / "java" / "Tour.java")


@pytest.mark.parametrize("version", ["1.0.0", "2.8.2", "3.9.1", KAFKA_VERSION])
def test_the_java_client_administers_transacts_and_reads_in_a_group(broker, client, version):
    check_tour(broker, client, java_tour(version))


def test_the_java_client_does_so_with_the_consumer_group_protocol(broker, client):
    check_tour(broker, client, java_tour(KAFKA_VERSION), "group.protocol=consumer", group_type="consumer")


@pytest.mark.parametrize("name", ["sarama", "franz"])
def test_a_go_client_administers_transacts_and_reads_in_a_group(broker, client, name):
    check_tour(broker, client, go_program(name))


def test_kafkajs_administers_transacts_and_reads_in_a_group(broker, client):
    check_tour(broker, client, node_program("tour.js"))
