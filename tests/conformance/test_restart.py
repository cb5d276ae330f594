"""What a broker still knows after it was stopped or killed."""

import pytest

from tests.conformance.brokers import BROKER
from tests.support.batches import Record, batch, read_batches
from tests.support.client import EARLIEST, LATEST, new_topic, only, produce_fields, produced
from tests.support.error_codes import Error
from tests.support.group_client import Member, assignment_of, commit_topic, stabilize

ENDINGS = pytest.mark.parametrize("ending", ["stop", "kill"])


@pytest.fixture
def broker(own_broker):
    return own_broker()


@pytest.fixture
def restart(broker, connect):
    """Ends the broker, starts it again, and returns a new client once the given topics are served."""

    def end_and_start(ending, *topics):
        getattr(broker, ending)()
        broker.start()
        client = connect()
        for topic in topics:
            client.wait_for_leaders(topic)
        return client

    return end_and_start


@ENDINGS
def test_topics_records_and_time_lookups_survive(client, topic, restart, ending):
    cluster_id, deleted = client.metadata().cluster_id, client.create_topic()
    client.append(topic, *(batch(Record(b"a", timestamp=at), Record(b"b", timestamp=at + 2)) for at in (2, 6)))
    client.call(
        "CreatePartitions", 3, topics=[{"name": topic.name, "count": 2, "assignments": None}], timeout_ms=30_000
    )
    client.delete_topic(deleted)
    records = client.read_all(topic)

    client = restart(ending, topic)
    described = client.describe_topic(topic.name)
    assert (client.metadata().cluster_id, described.topic_id, len(described.partitions)) == (cluster_id, topic.id, 2)
    assert client.read_all(topic) == records
    assert [client.list_offset(topic, at).offset for at in (3, 5, 7, 9)] == [1, 2, 3, -1]
    assert client.append(topic, batch()) == 4
    assert only(client.create_topics(new_topic(deleted.name))).error_code == Error.NONE


@ENDINGS
def test_a_new_leader_epoch_fences_the_old_which_ends_where_the_log_did(client, topic, restart, ending):
    old_epoch = client.leader_epoch(topic)
    client.append(topic, batch(b"a", b"b"))

    client = restart(ending, topic)
    client.append(topic, batch(b"c"))
    new_epoch = client.leader_epoch(topic)
    assert new_epoch > old_epoch
    ends = [client.epoch_end(topic, epoch) for epoch in (old_epoch, new_epoch)]
    assert [(each.leader_epoch, each.end_offset) for each in ends] == [(old_epoch, 2), (new_epoch, 3)]
    assert [read_batches(client.fetch(topic, at).records)[0].leader_epoch for at in (0, 2)] == [old_epoch, new_epoch]
    assert [client.list_offset(topic, at).leader_epoch for at in (EARLIEST, 0, LATEST)] == [
        old_epoch,
        old_epoch,
        new_epoch,
    ]
    stale = {"current_leader_epoch": old_epoch}
    refused = [
        client.fetch(topic, **stale),
        client.list_offset(topic, LATEST, **stale),
        client.epoch_end(topic, 0, **stale),
    ]
    assert [each.error_code for each in refused] == [Error.FENCED_LEADER_EPOCH] * 3
    diverging = client.fetch(topic, 3, last_fetched_epoch=old_epoch).diverging_epoch
    assert (diverging.epoch, diverging.end_offset) == (old_epoch, 2)


@ENDINGS
@pytest.mark.parametrize("remembered", [1, pytest.param(5, marks=pytest.mark.ours)])
def test_a_producers_last_batches_are_still_duplicates(client, topic, restart, ending, remembered):
    producer_id = client.init_producer().producer_id
    batches = [batch(producer=(producer_id, 0, sequence)) for sequence in range(7)]
    client.append(topic, *batches[:6])

    client = restart(ending, topic)
    assert [client.append(topic, again) for again in batches[6 - remembered :]] == list(range(6 - remembered, 7))
    assert client.offset_range(topic) == (0, 7)
    assert client.init_producer().producer_id != producer_id


def test_produces_pipelined_while_a_partition_loads_are_stored_in_arrival_order(client, topic, restart):
    client.append(topic, batch(b"before"))

    client = restart("kill")
    values = [b"%d" % number for number in range(200)]
    client.socket.sendall(
        b"".join(client.enlist("Produce", 9, **produce_fields(topic, {0: batch(each)})) for each in values)
    )
    accepted = [value for value in values if produced(client.receive()).error_code == Error.NONE]
    client.wait_for_leaders(topic)
    assert client.read_values(topic) == [b"before", *accepted]
    assert accepted == values or BROKER == "kafka"  # Kafka refuses writes until it leads the partition again.


@ENDINGS
def test_groups_and_their_offsets_survive(client, group, member, topic, restart, ending):
    client.wait_for_coordinator()
    leader, follower = stabilize(member("static"), member())
    assert leader.commit(topic, 5, metadata="kept") == Error.NONE
    client.commit("deleted", topic, 1)
    assert client.delete_group("deleted") == Error.NONE

    leader.client = follower.client = client = restart(ending, topic)
    client.wait_for_coordinator()
    assert list(client.list_groups()) == [group]
    committed = client.committed(group, topic)
    assert (committed.committed_offset, committed.metadata) == (5, "kept")
    assert (leader.heartbeat(), follower.sync().assignment) == (Error.NONE, assignment_of(1))
    successor = Member(client, group, "static")
    assert (successor.join().generation_id, successor.sync().assignment) == (leader.generation, assignment_of(0))


def test_a_member_that_does_not_return_after_a_restart_expires(client, group, member, restart):
    client.wait_for_coordinator()
    stabilize(member(session_timeout_ms=1000))
    restart("kill").wait_for_group(group, "Empty", members=0)


def test_only_the_last_of_many_commits_counts_after_a_restart(client, group, restart):
    client.wait_for_coordinator()
    topic = client.create_topic(partitions=20)
    for offset in range(500):
        client.send("OffsetCommit", 9, group_id=group, topics=[commit_topic(topic, dict.fromkeys(range(20), offset))])
    for _ in range(500):
        client.receive()

    client = restart("kill", topic)
    client.wait_for_coordinator()
    assert client.all_committed(group) == {(topic.name, partition): 499 for partition in range(20)}


@pytest.mark.ours
@pytest.mark.parametrize("partitions", [3, 13])
def test_no_commit_is_lost_when_the_offsets_topics_partition_count_changes(broker, client, topic, restart, partitions):
    offsets = {f"group-{number}": number for number in range(30)}
    assert {client.commit(group, topic, offset) for group, offset in offsets.items()} == {Error.NONE}

    broker.settings["offsetsTopicNumPartitions"] = partitions
    client = restart("stop")
    client.wait_for_coordinator()
    assert {group: client.committed(group, topic).committed_offset for group in offsets} == offsets
