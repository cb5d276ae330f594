"""DeleteRecords."""

import pytest

from tests.conformance.versions import every_version
from tests.support.admin import delete_records, topic_with
from tests.support.batches import Record, batch
from tests.support.client import Topic, missing_topic, only
from tests.support.error_codes import Error


@pytest.fixture
def filled(client, topic):
    """Two batches of three records, each with ten times its offset as its timestamp."""
    client.append(topic, *(batch(*(Record(timestamp=10 * at) for at in range(base, base + 3))) for base in (0, 3)))
    return topic


@every_version("DeleteRecords")
def test_the_start_moves_exactly_even_into_a_batch(client, filled, version):
    assert delete_records(client, filled, 4, version=version) == (Error.NONE, 4)
    assert client.offset_range(filled) == (4, 6)
    assert client.fetch(filled, 3).error_code == Error.OFFSET_OUT_OF_RANGE
    assert client.fetch(filled, 4).log_start_offset == 4
    assert [record.offset for record in client.read_all(filled, 4)] == [4, 5]
    found = client.list_offset(filled, 0)
    assert (found.offset, found.timestamp) == (4, 40)


def test_an_offset_at_or_below_the_start_changes_nothing(client, filled):
    assert [delete_records(client, filled, offset) for offset in (2, 2, 1, 0)] == [(Error.NONE, 2)] * 4
    assert client.offset_range(filled) == (2, 6)


@pytest.mark.parametrize("offset", [-1, 6])
def test_deleting_everything_keeps_the_offsets(client, filled, offset):
    assert delete_records(client, filled, offset) == (Error.NONE, 6)
    assert (client.offset_range(filled), client.list_offset(filled, 0).offset) == ((6, 6), -1)
    result = client.produce(filled, batch(b"next"))
    assert (result.base_offset, result.log_start_offset) == (6, 6)
    assert client.read_values(filled, 6) == [b"next"]


@pytest.mark.parametrize("offset", [-2, 7])
def test_an_offset_outside_the_log_is_refused(client, filled, offset):
    assert delete_records(client, filled, offset) == (Error.OFFSET_OUT_OF_RANGE, -1)
    assert client.offset_range(filled) == (0, 6)


@pytest.mark.parametrize(
    ("policy", "outcome"),
    [("compact", (Error.POLICY_VIOLATION, -1)), ("compact,delete", (Error.NONE, 1)), ("", (Error.NONE, 1))],
)
def test_a_topic_that_is_only_compacted_refuses(client, policy, outcome):
    topic = topic_with(client, {"cleanup.policy": policy})
    client.append(topic, batch(Record(key=b"k")))
    assert delete_records(client, topic, 1) == outcome


def test_the_offsets_topic_and_unknown_topics_refuse(client):
    assert delete_records(client, Topic("__consumer_offsets"), 0) == (Error.INVALID_TOPIC_EXCEPTION, -1)
    assert delete_records(client, missing_topic(), 0) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)


def test_each_partition_has_its_own_result(client):
    topic = client.create_topic(2)
    client.append(topic, batch(b"a", b"b"))
    asked = [{"name": topic.name, "partitions": [{"partition_index": index, "offset": 1} for index in range(3)]}]
    results = only(client.call("DeleteRecords", 2, topics=asked, timeout_ms=30_000).topics).partitions
    assert {each.partition_index: (each.error_code, each.low_watermark) for each in results} == {
        0: (Error.NONE, 1),
        1: (Error.OFFSET_OUT_OF_RANGE, -1),
        2: (Error.UNKNOWN_TOPIC_OR_PARTITION, -1),
    }
