"""OffsetDelete, and the expiry of offsets and groups."""

from tests.support.client import missing_topic
from tests.support.consumer_client import Consumer, subscription
from tests.support.error_codes import Error
from tests.support.group_client import stabilize
from tests.support.polling import eventually


def delete_offsets(client, group, *wanted):
    """Takes pairs of a topic and a partition. Returns the group's error, or else that of each pair."""
    topics = [{"name": topic.name, "partitions": [{"partition_index": index}]} for topic, index in wanted]
    reply = client.call("OffsetDelete", 0, group_id=group, topics=topics)
    errors = {
        (topic.name, each.partition_index): each.error_code for topic in reply.topics for each in topic.partitions
    }
    return reply.error_code or [errors[topic.name, index] for topic, index in wanted]


def test_an_empty_groups_offsets_are_deleted_one_by_one(client, group, module_topic):
    topic = client.create_topic(2)
    for partition in (0, 1):
        client.commit(group, topic, 5, partition)
    outcomes = delete_offsets(client, group, (topic, 0), (module_topic, 0), (missing_topic(), 0))
    assert outcomes == [Error.NONE, Error.NONE, Error.UNKNOWN_TOPIC_OR_PARTITION]
    assert delete_offsets(client, group, (topic, 2)) == [Error.UNKNOWN_TOPIC_OR_PARTITION]
    assert client.all_committed(group) == {(topic.name, 1): 5}


def test_the_group_must_exist_and_be_empty_unless_it_is_of_consumers(client, group, member, module_topic):
    assert delete_offsets(client, group, (module_topic, 0)) == Error.GROUP_ID_NOT_FOUND
    assert delete_offsets(client, "", (module_topic, 0)) == Error.INVALID_GROUP_ID
    stabilize(member())
    assert delete_offsets(client, group, (module_topic, 0)) == Error.NON_EMPTY_GROUP


def test_a_classic_consumers_topics_keep_their_offsets(client, group, member, topic, module_topic):
    (one,) = stabilize(member(protocols={"range": subscription(topic.name)}, protocol_type="consumer"))
    assert [one.commit(topic, 1), one.commit(module_topic, 2)] == [Error.NONE] * 2
    assert delete_offsets(client, group, (topic, 0), (module_topic, 0)) == [Error.GROUP_SUBSCRIBED_TO_TOPIC, Error.NONE]
    assert client.all_committed(group) == {(topic.name, 0): 1}


def test_a_subscription_that_cannot_be_read_protects_every_topic(client, group, member, module_topic):
    stabilize(member(protocols={"range": b"\0"}, protocol_type="consumer"))
    assert delete_offsets(client, group, (module_topic, 0)) == [Error.GROUP_SUBSCRIBED_TO_TOPIC]


def test_a_consumer_groups_topics_keep_their_offsets(client, group, topic, module_topic):
    one = Consumer(client, group, topic).join()
    assert [one.commit(topic, 1), one.commit(module_topic, 2)] == [Error.NONE] * 2
    assert delete_offsets(client, group, (topic, 0), (module_topic, 0)) == [Error.GROUP_SUBSCRIBED_TO_TOPIC, Error.NONE]
    assert client.all_committed(group) == {(topic.name, 0): 1}


def test_offsets_expire_and_a_group_goes_with_its_last(own_broker, connect_to):
    """Kafka's own retention is a minute at least, so these commits bring theirs."""
    kop, kafka = {"offsetsRetentionCheckIntervalMs": 50}, {"offsets.retention.check.interval.ms": 50}
    client = connect_to(own_broker(kop, kafka))
    client.wait_for_coordinator()
    topic = client.create_topic(2)
    assert client.commit("lasting", topic, 1, partition=1) == Error.NONE
    for group in ("lasting", "brief"):
        assert client.commit(group, topic, 2, version=4, retention_time_ms=100) == Error.NONE
    eventually(lambda: set(client.list_groups()), lambda found: found == {"lasting"})
    eventually(lambda: client.all_committed("lasting"), lambda found: found == {(topic.name, 1): 1})
    assert client.all_committed("brief") == {}
