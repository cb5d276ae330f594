"""A refusal names the records at fault (KIP-467)."""

import pytest

from tests.support.batches import Record, batch, now_ms
from tests.support.client import Topic, new_topic, only, unique_name
from tests.support.error_codes import Error


@pytest.mark.parametrize("codec", ["none", "lz4"])
@pytest.mark.parametrize(
    ("fourth_is_late", "code", "at_fault"),
    [(False, Error.INVALID_RECORD, [1]), (True, Error.INVALID_TIMESTAMP, [1, 3])],
)
def test_the_reply_names_each_bad_record(client, codec, fourth_is_late, code, at_fault):
    configs = [{"name": "cleanup.policy", "value": "compact"}]
    created = only(client.create_topics(new_topic(unique_name(), configs=configs)))
    topic = Topic(created.name, created.topic_id)
    client.wait_for_leaders(topic)
    fourth = Record(key=b"k", timestamp=now_ms() + 7_200_000 * fourth_is_late)
    refusal = client.produce(topic, batch(Record(key=b"k"), Record(), Record(key=b"k"), fourth, codec=codec))
    assert (refusal.error_code, [each.batch_index for each in refusal.record_errors]) == (code, at_fault)
    assert client.offset_range(topic) == (0, 0)
