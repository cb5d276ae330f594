"""The requests that read and change settings, and DeleteRecords, in short."""

from tests.support.client import Topic, new_topic, only, unique_name
from tests.support.error_codes import Error
from tests.support.polling import eventually

TOPIC, BROKER_RESOURCE, BROKER_LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
FROM_TOPIC, FROM_BROKER, FROM_DEFAULT = 1, 4, 5


def pairs(settings):
    return [{"name": name, "value": None if value is None else str(value)} for name, value in settings.items()]


def try_creation(client, settings, name=None, partitions=1, **fields):
    return only(client.create_topics(new_topic(name or unique_name(), partitions, configs=pairs(settings)), **fields))


def topic_with(client, settings, partitions=1):
    """A topic that is ready for use."""
    created = try_creation(client, settings, partitions=partitions)
    assert created.error_code == Error.NONE, created
    topic = Topic(created.name, created.topic_id)
    client.wait_for_leaders(topic, partitions)
    return topic


def resource(name, kind=TOPIC, **fields):
    return {"resource_type": kind, "resource_name": name, **fields}


def describe(client, name, kind=TOPIC, keys=None, version=4, **fields):
    asked = [resource(name, kind, configuration_keys=keys)]
    return only(client.call("DescribeConfigs", version, resources=asked, **fields).results)


def entries(client, name, kind=TOPIC, **fields):
    result = describe(client, name, kind, **fields)
    assert result.error_code == Error.NONE, result
    return {entry.name: entry for entry in result.configs}


def own_settings(client, topic):
    return {name: each.value for name, each in entries(client, topic.name).items() if each.config_source == FROM_TOPIC}


def wait_for_settings(client, topic, expected):
    """Kafka answers a change before its broker has learnt of it."""
    eventually(lambda: own_settings(client, topic), lambda found: found == expected)


def edits(*operations):
    return [{"name": name, "config_operation": operation, "value": value} for operation, name, value in operations]


def edit(client, name, *operations, kind=TOPIC, version=1, **fields):
    """Each operation is its number, a name and a value. Returns the error code."""
    asked = [resource(name, kind, configs=edits(*operations))]
    return only(client.call("IncrementalAlterConfigs", version, resources=asked, **fields).responses).error_code


def replace_settings(client, name, settings, kind=TOPIC, version=2, **fields):
    asked = [resource(name, kind, configs=pairs(settings))]
    return only(client.call("AlterConfigs", version, resources=asked, **fields).responses).error_code


def delete_records(client, topic, offset, partition=0, version=2):
    """Returns the error code and the start of the log."""
    topics = [{"name": topic.name, "partitions": [{"partition_index": partition, "offset": offset}]}]
    result = only(only(client.call("DeleteRecords", version, topics=topics, timeout_ms=30_000).topics).partitions)
    return result.error_code, result.low_watermark
