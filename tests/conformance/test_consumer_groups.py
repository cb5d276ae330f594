"""The consumer group protocol of KIP-848."""

import pytest

from tests.conformance.versions import every_version
from tests.support.client import only, unique_name
from tests.support.consumer_client import Consumer, describe_consumers, listed, partitions_of, settle
from tests.support.error_codes import Error
from tests.support.polling import eventually


@pytest.fixture
def consumer(client, group):
    return lambda *topics, **fields: Consumer(client, group, *topics, **fields)


@every_version("ConsumerGroupHeartbeat")
def test_the_first_member_gets_every_partition(client, consumer, version):
    topic = client.create_topic(3)
    member = consumer(topic, version=version)
    reply = member.try_join()
    assert (reply.error_code, reply.member_epoch) == (Error.NONE, 2)
    assert reply.heartbeat_interval_ms > 0
    assert member.assigned == partitions_of(topic, 0, 1, 2)
    assert member.heartbeat().assignment is None
    assert member.heartbeat(member_epoch=-1).member_epoch == -1


def test_only_version_0_hands_out_member_ids(consumer, module_topic):
    assert consumer(module_topic, member_id="").try_join().error_code == Error.INVALID_REQUEST
    assert consumer(module_topic, member_id="", version=0).join().id


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"group_id": ""}, Error.INVALID_REQUEST),
        ({"member_id": " "}, Error.INVALID_REQUEST),
        ({"instance_id": ""}, Error.INVALID_REQUEST),
        ({"rack_id": ""}, Error.INVALID_REQUEST),
        ({"rebalance_timeout_ms": -1}, Error.INVALID_REQUEST),
        ({"topic_partitions": None}, Error.INVALID_REQUEST),
        ({"subscribed_topic_names": None}, Error.INVALID_REQUEST),
        ({"member_epoch": -2}, Error.INVALID_REQUEST),
        ({"member_epoch": -3}, Error.INVALID_REQUEST),
        ({"member_epoch": -1}, Error.GROUP_ID_NOT_FOUND),
        ({"member_epoch": 5}, Error.GROUP_ID_NOT_FOUND),
        ({"server_assignor": "sticky"}, Error.UNSUPPORTED_ASSIGNOR),
        ({"subscribed_topic_regex": "("}, Error.INVALID_REGULAR_EXPRESSION),
        ({"subscribed_topic_regex": "(?=a)"}, Error.INVALID_REGULAR_EXPRESSION),
    ],
    ids=str,
)
def test_a_bad_first_heartbeat_makes_no_group(client, group, consumer, module_topic, fields, error):
    assert consumer(module_topic).try_join(**fields).error_code == error
    assert group not in client.list_groups()


def test_a_partition_moves_only_after_its_owner_has_given_it_up(client, group, consumer):
    topic = client.create_topic(2)
    first, second = consumer(topic).join(), consumer(topic).join()
    assert (second.epoch, second.assigned) == (3, set())
    first.heartbeat()
    assert (first.epoch, len(first.assigned)) == (2, 1)
    first.heartbeat(partitions_of(topic, 0, 1))
    assert (first.epoch, second.acknowledge()) == (2, set())
    assert describe_consumers(client, group).group_state == "Reconciling"
    first.acknowledge()
    assert (first.epoch, second.acknowledge()) == (3, partitions_of(topic, 0, 1) - first.assigned)
    assert describe_consumers(client, group).group_state == "Stable"
    first.heartbeat(member_epoch=-1)
    assert second.acknowledge() == partitions_of(topic, 0, 1)


def test_a_member_may_be_one_epoch_behind_if_it_owns_nothing_it_should_not(client, consumer):
    topic = client.create_topic(2)
    first = consumer(topic).join()
    settle(first, consumer(topic).join())
    assert first.heartbeat(member_epoch=4).error_code == Error.FENCED_MEMBER_EPOCH
    assert first.heartbeat(first.assigned, member_epoch=1).error_code == Error.FENCED_MEMBER_EPOCH
    assert first.heartbeat(member_epoch=2).error_code == Error.FENCED_MEMBER_EPOCH
    assert first.heartbeat(partitions_of(topic, 0, 1), member_epoch=2).error_code == Error.FENCED_MEMBER_EPOCH
    assert first.heartbeat(first.assigned, member_epoch=2).member_epoch == 3
    assert first.heartbeat(member_id="stranger").error_code == Error.UNKNOWN_MEMBER_ID


def test_a_member_that_does_not_give_up_partitions_in_time_is_removed(client, consumer):
    topic = client.create_topic(2)
    slow, other = consumer(topic, rebalance_timeout_ms=100).join(), consumer(topic).join()
    slow.heartbeat()
    other.wait_for(partitions_of(topic, 0, 1))
    assert slow.heartbeat().error_code == Error.UNKNOWN_MEMBER_ID


def test_the_range_assignor_splits_topics_alike(client, group, consumer):
    topics = [client.create_topic(3), client.create_topic(3)]
    members = [consumer(*topics, instance_id=name, server_assignor="range").join() for name in "ba"]
    settle(*members)
    assert members[1].assigned == partitions_of(topics[0], 0, 1) | partitions_of(topics[1], 0, 1)
    assert members[0].assigned == partitions_of(topics[0], 2) | partitions_of(topics[1], 2)
    assert describe_consumers(client, group).assignor_name == "range"


@pytest.mark.parametrize("by_pattern", [False, True])
def test_the_assignment_follows_a_topic_that_appears_grows_and_vanishes(client, consumer, by_pattern):
    name = unique_name()
    fields = {"subscribed_topic_regex": f"{name}|other"} if by_pattern else {"subscribed_topic_names": [name]}
    member = consumer(**fields).join()
    assert member.assigned == set()
    client.create_topic(name=f"{name}-longer")
    topic = client.create_topic(name=name)
    member.wait_for(partitions_of(topic, 0))
    client.call("CreatePartitions", 3, topics=[{"name": name, "count": 2, "assignments": None}], timeout_ms=30_000)
    member.wait_for(partitions_of(topic, 0, 1))
    client.delete_topic(topic)
    member.wait_for(set())


def test_a_static_member_keeps_its_partitions_while_it_restarts(client, group, consumer):
    topic = client.create_topic(2)
    old, other = consumer(topic, instance_id="one").join(), consumer(topic).join()
    settle(old, other)
    new = consumer(topic, instance_id="one")
    assert new.try_join().error_code == Error.UNRELEASED_INSTANCE_ID
    assert old.heartbeat(member_epoch=-2).member_epoch == -2
    assert len(other.acknowledge()) == 1
    assert (new.join().epoch, new.assigned) == (other.epoch, old.assigned)
    assert old.heartbeat(member_epoch=new.epoch).error_code == Error.FENCED_INSTANCE_ID
    assert new.heartbeat(instance_id="two").error_code == Error.UNKNOWN_MEMBER_ID
    removal = client.call("LeaveGroup", 5, group_id=group, members=[{"member_id": "", "group_instance_id": "one"}])
    assert only(removal.members).error_code == Error.NONE
    other.wait_for(partitions_of(topic, 0, 1))


def test_a_commit_needs_an_epoch_in_which_the_member_had_the_partition(client, group, consumer):
    topic = client.create_topic(2)
    member = consumer(topic).join()
    settle(member, consumer(topic).join())
    _, kept = only(list(member.assigned))
    assert member.commit(topic, 1, partition=1 - kept) == Error.NONE
    assert member.commit(topic, 2, epoch=2, partition=kept) == Error.NONE
    assert member.commit(topic, 3, epoch=2, partition=1 - kept) == Error.STALE_MEMBER_EPOCH
    assert member.commit(topic, 3, epoch=1, partition=kept) == Error.STALE_MEMBER_EPOCH
    assert member.commit(topic, 3, epoch=4, partition=kept) == Error.STALE_MEMBER_EPOCH
    assert member.commit(topic, 3, version=8) == Error.UNSUPPORTED_VERSION
    assert member.commit(topic, 3, member_id="stranger") == Error.UNKNOWN_MEMBER_ID
    assert client.commit(group, topic, 3) == Error.UNKNOWN_MEMBER_ID
    assert client.all_committed(group) == {(topic.name, 1 - kept): 1, (topic.name, kept): 2}


def test_a_member_fetches_offsets_only_in_its_current_epoch(client, group, consumer, module_topic):
    member = consumer(module_topic).join()

    def fetch(member_id, epoch):
        asked = {"group_id": group, "member_id": member_id, "member_epoch": epoch, "topics": None}
        return only(client.call("OffsetFetch", 9, groups=[asked]).groups).error_code

    assert [fetch(member.id, member.epoch), fetch(None, -1)] == [Error.NONE, Error.NONE]
    assert fetch(member.id, member.epoch - 1) == Error.STALE_MEMBER_EPOCH
    assert [fetch("stranger", member.epoch), fetch("", -1)] == [Error.UNKNOWN_MEMBER_ID] * 2


@every_version("ConsumerGroupDescribe")
def test_a_group_is_described(client, group, consumer, topic, version):
    member = consumer(topic, instance_id="one", rack_id="rack").join()
    found = describe_consumers(client, group, version, include_authorized_operations=True)
    assert (found.group_state, found.group_epoch, found.assignment_epoch) == ("Stable", 2, 2)
    assert (found.assignor_name, found.authorized_operations) == ("uniform", 0b110101001000)
    one = only(found.members)
    assert (one.member_id, one.instance_id, one.rack_id, one.member_epoch) == (member.id, "one", "rack", 2)
    assert (one.client_id, one.client_host, one.member_type) == ("wire-client", "/127.0.0.1", 1 if version else -1)
    assert (one.subscribed_topic_names, one.subscribed_topic_regex) == ([topic.name], "")
    assert listed(one.assignment) == listed(one.target_assignment) == partitions_of(topic, 0)
    assert only(one.assignment.topic_partitions).topic_name == topic.name


def test_each_kind_of_group_is_described_only_by_its_own_request(client, group, consumer, module_topic):
    consumer(module_topic).join()
    assert client.describe_group(group, version=6).error_code == Error.GROUP_ID_NOT_FOUND
    assert client.describe_group(group).group_state == "Dead"
    client.commit(classic := unique_name(), module_topic, 1)
    errors = [describe_consumers(client, each).error_code for each in (classic, unique_name(), "")]
    assert errors == [Error.GROUP_ID_NOT_FOUND, Error.GROUP_ID_NOT_FOUND, Error.INVALID_GROUP_ID]


def test_a_group_is_listed_and_can_be_deleted_once_it_is_empty(client, group, consumer, module_topic):
    member = consumer(module_topic).join()
    found = client.list_groups(types_filter=["Consumer"], states_filter=["stable"])[group]
    assert (found.group_type, found.protocol_type, found.group_state) == ("consumer", "consumer", "Stable")
    assert group not in client.list_groups(types_filter=["classic"]) | client.list_groups(states_filter=["Empty"])
    assert client.delete_group(group) == Error.NON_EMPTY_GROUP
    member.heartbeat(member_epoch=-1)
    assert client.commit(group, module_topic, 5) == Error.NONE
    assert client.list_groups()[group].group_state == "Empty"
    assert client.delete_group(group) == Error.NONE
    assert (group in client.list_groups(), client.all_committed(group)) == (False, {})


@pytest.mark.ours  # Kafka's own start-up can outlast the members' sessions.
def test_a_revocation_survives_a_crash_and_silent_members_then_expire(own_broker, connect_to, group):
    broker = own_broker()
    client = connect_to(broker)
    client.wait_for_coordinator()
    topic = client.create_topic(2)
    first, second = Consumer(client, group, topic).join(), Consumer(client, group, topic).join()
    first.heartbeat()
    broker.kill()
    broker.settings["groupConsumerSessionTimeoutMs"] = 4000
    first.client = second.client = client = connect_to(broker.start())
    eventually(second.heartbeat, lambda reply: reply.error_code == Error.NONE)
    assert (second.epoch, second.assigned) == (3, set())
    first.acknowledge()
    assert second.acknowledge() == partitions_of(topic, 0, 1) - first.assigned
    second.wait_for(partitions_of(topic, 0, 1))
    assert first.heartbeat().error_code == Error.UNKNOWN_MEMBER_ID
