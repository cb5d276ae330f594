"""The command-line tools that come with Apache Kafka."""

import re

import pytest

from tests.interop.programs import java, output_of, run
from tests.support.admin import own_settings, topic_with
from tests.support.batches import batch
from tests.support.client import Topic, unique_name
from tests.support.error_codes import Error
from tests.support.kafka_peer import kafka_classpath

TOPICS, CONFIGS, GROUPS = "TopicCommand", "ConfigCommand", "consumer.group.ConsumerGroupCommand"
PRODUCER, CONSUMER = "ConsoleProducer", "consumer.ConsoleConsumer"


def command(broker, name, arguments):
    main = f"org.apache.kafka.tools.{name}"
    return java(kafka_classpath(), main, "--bootstrap-server", broker.bootstrap_servers, *arguments.split())


@pytest.fixture
def tool(broker):
    return lambda name, arguments, stdin="": output_of(command(broker, name, arguments), stdin)


def test_the_topic_tool_creates_grows_describes_lists_and_deletes(broker, tool, client):
    name = unique_name()
    tool(TOPICS, f"--create --topic {name} --partitions 2 --replication-factor 3 --config cleanup.policy=compact")
    again = run(command(broker, TOPICS, f"--create --topic {name}"))
    assert again.returncode == 1
    assert "TopicExistsException" in again.stderr

    tool(TOPICS, f"--alter --topic {name} --partitions 3")
    described = tool(TOPICS, f"--describe --topic {name}")
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1\s+Configs: \S*cleanup.policy=compact", described)
    leaders = re.findall(r"Partition: (\d+)\s+Leader: (\d+)", described)
    assert leaders == [(str(partition), str(client.node_id())) for partition in range(3)]
    assert name in tool(TOPICS, "--list").split()

    tool(TOPICS, f"--delete --topic {name}")
    assert client.describe_topic(name).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_the_config_tool_changes_and_describes_the_settings_of_a_topic(broker, tool, client):
    topic = topic_with(client, {"segment.ms": 600000})
    entity = f"--entity-type topics --entity-name {topic.name}"
    wanted = {"retention.ms": "5000", "cleanup.policy": "compact,delete"}

    changes = "--add-config retention.ms=5000,cleanup.policy=[compact,delete] --delete-config segment.ms"
    tool(CONFIGS, f"{entity} --alter {changes}")
    refused = run(command(broker, CONFIGS, f"{entity} --alter --add-config cleanup.policy=compcat"))
    assert refused.returncode == 1
    assert "InvalidConfigurationException" in refused.stderr

    assert own_settings(client, topic) == wanted
    assert dict(re.findall(r"(\S+)=(\S+) sensitive=false", tool(CONFIGS, f"{entity} --describe"))) == wanted


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_the_group_tool_shows_resets_and_deletes_the_group_of_a_console_consumer(tool, client, protocol):
    topic, group = client.create_topic(), unique_name("group")
    client.append(topic, batch(*(b"%d" % number for number in range(10))))
    reading = f"--topic {topic.name} --group {group} --command-property group.protocol={protocol}"
    assert tool(CONSUMER, f"{reading} --from-beginning --max-messages 6").split() == list("012345")
    assert client.list_groups()[group].group_type.lower() == protocol

    rows = [line.split()[:6] for line in tool(GROUPS, f"--describe --group {group}").splitlines()]
    assert [group, topic.name, "0", "6", "10", "4"] in rows

    tool(GROUPS, f"--reset-offsets --group {group} --topic {topic.name} --shift-by -4 --execute")
    assert client.all_committed(group) == {(topic.name, 0): 2}

    tool(GROUPS, f"--delete --group {group}")
    assert group not in client.list_groups()


def test_the_console_producer_writes_keyed_lines_to_a_new_topic(tool, client):
    topic = Topic(unique_name())
    tool(PRODUCER, f"--topic {topic.name} --reader-property parse.key=true", "a\tone\nb\ttwo\n")
    assert [(record.key, record.value) for record in client.read_all(topic)] == [(b"a", b"one"), (b"b", b"two")]
