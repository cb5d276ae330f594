"""Topic names that carry a tenant and a namespace."""

import pytest

from tests.support.batches import batch
from tests.support.client import Topic, fetch_topic, new_topic, only, produce_fields, unique_name
from tests.support.error_codes import Error

pytestmark = pytest.mark.ours


def spellings(topic):
    return [Topic(prefix + topic.name) for prefix in ("", "public/default/", "persistent://public/default/")]


def test_every_spelling_reaches_one_topic_and_is_echoed_as_it_was_sent(client, topic):
    for offset, spelt in enumerate(spellings(topic)):
        described = client.describe_topic(spelt.name)
        assert (described.name, described.topic_id) == (spelt.name, topic.id)
        written = only(client.call("Produce", 9, **produce_fields(spelt, {0: batch()})).responses)
        assert (written.name, only(written.partition_responses).base_offset) == (spelt.name, offset)
        read = only(client.call("Fetch", 12, topics=[fetch_topic(spelt, {0: 0})]).responses)
        assert (read.topic, only(read.partitions).high_watermark) == (spelt.name, offset + 1)
        assert only(client.create_topics(new_topic(spelt.name))).error_code == Error.TOPIC_ALREADY_EXISTS


def test_the_same_short_name_in_another_namespace_is_another_topic(client, topic):
    other = client.create_topic(name=f"acme/orders/{topic.name}")
    client.append(other, batch(b"elsewhere"))
    assert (client.read_values(topic), client.read_values(other)) == ([], [b"elsewhere"])
    assert client.describe_topic(f"persistent://{other.name}").topic_id == other.id != topic.id


@pytest.mark.parametrize(
    "pattern", ["a/{}", "a/b/c/{}", "a//{}", "../../{}", "/a/{}", "persistent://{}", "other://a/b/{}"]
)
def test_a_malformed_full_name_is_invalid(client, pattern):
    name = pattern.format(unique_name())
    assert only(client.create_topics(new_topic(name))).error_code == Error.INVALID_TOPIC_EXCEPTION


def test_a_group_has_one_offset_per_partition_under_the_name_the_client_asks_with(client, group, topic):
    for offset, committed_as in enumerate(spellings(topic)):
        assert client.commit(group, committed_as, offset) == Error.NONE
        for asked_as in spellings(topic):
            found = only(client.fetch_offsets(group, asked_as).topics)
            assert (found.name, only(found.partitions).committed_offset) == (asked_as.name, offset)
    assert list(client.all_committed(group).values()) == [2]
