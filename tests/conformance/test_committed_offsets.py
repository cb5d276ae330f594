"""OffsetCommit and OffsetFetch."""

import struct

import pytest

from tests.conformance.versions import every_version
from tests.support.client import Topic, missing_topic, only, unique_name
from tests.support.error_codes import Error
from tests.support.group_client import commit_topic, stabilize
from tests.support.polling import eventually

METADATA_LIMIT = 4096


@pytest.fixture
def topic(module_topic):
    return module_topic


def position(result):
    assert result.error_code == Error.NONE
    return result.committed_offset, result.committed_leader_epoch, result.metadata


@every_version("OffsetCommit")
def test_a_member_commits_an_offset_with_its_epoch_and_metadata(client, group, member, topic, version):
    (leader,) = stabilize(member())
    assert leader.commit(topic, 42, version=version, leader_epoch=7, metadata="né") == Error.NONE
    assert position(client.committed(group, topic)) == (42, 7 if version >= 6 else -1, "né")


@every_version("OffsetFetch")
def test_the_last_commit_wins_and_a_partition_without_one_has_offset_minus_1(client, group, topic, version):
    assert position(client.committed(group, topic, version=version)) == (-1, -1, "")
    assert [client.commit(group, topic, offset, leader_epoch=7, metadata="m") for offset in (9, 5)] == [Error.NONE] * 2
    assert position(client.committed(group, topic, version=version)) == (5, 7 if version >= 5 else -1, "m")
    assert position(client.committed(group, topic, 1, version)) == (-1, -1, "")


@every_version("OffsetFetch", since=2)
def test_no_topic_list_means_every_committed_partition(client, group, version):
    topic = client.create_topic(partitions=3)
    assert client.fetch_offsets(group, version=version).topics == []
    client.call("OffsetCommit", 9, group_id=group, topics=[commit_topic(topic, {0: 10, 2: 12})])
    found = only(client.fetch_offsets(group, version=version).topics)
    assert found.topic_id == topic.id if version >= 10 else found.name == topic.name
    assert {each.partition_index: each.committed_offset for each in found.partitions} == {0: 10, 2: 12}


def test_an_empty_topic_list_means_no_partition(client, group, topic):
    client.commit(group, topic, 1)
    assert client.call("OffsetFetch", 7, group_id=group, topics=[]).topics == []


def test_several_groups_are_fetched_at_once(client, topic):
    offsets = {unique_name(): 1, unique_name(): 2}
    for group, offset in offsets.items():
        client.commit(group, topic, offset)
    reply = client.call(
        "OffsetFetch", 8, groups=[{"group_id": each, "topics": None} for each in offsets], require_stable=True
    )
    assert {each.group_id: only(only(each.topics).partitions).committed_offset for each in reply.groups} == offsets


def test_a_fetch_pipelined_behind_a_commit_sees_it(client, group, topic):
    wanted = [{"name": topic.name, "partition_indexes": [0]}]
    client.socket.sendall(
        client.enlist("OffsetCommit", 9, group_id=group, topics=[commit_topic(topic, {0: 8})])
        + client.enlist("OffsetFetch", 7, group_id=group, topics=wanted)
    )
    client.receive()
    assert only(only(client.receive().topics).partitions).committed_offset == 8


@pytest.mark.parametrize("offset", [0, -1, -5, 2**63 - 1])
def test_any_number_can_be_committed(client, group, topic, offset):
    assert client.commit(group, topic, offset) == Error.NONE
    assert client.all_committed(group) == {(topic.name, 0): offset}


@pytest.mark.parametrize(
    "group", ["", "a/b/c", "persistent://a/b/c", "../..", "ü \n\0", "g" * 30_000], ids=lambda g: repr(g[:5])
)
def test_any_text_names_a_group_for_commits(client, group, topic):
    assert client.commit(group, topic, 3) == Error.NONE
    assert client.committed(group, topic).committed_offset == 3
    assert group in client.list_groups()


def test_null_metadata_comes_back_empty(client, group, topic):
    assert client.commit(group, topic, 1, metadata=None) == Error.NONE
    assert client.committed(group, topic).metadata == ""


@pytest.mark.parametrize("character", ["m", "é"])
def test_metadata_may_reach_its_limit_in_characters_but_not_pass_it(client, group, topic, character):
    assert client.commit(group, topic, 1, metadata=character * METADATA_LIMIT) == Error.NONE
    assert client.commit(group, topic, 2, metadata=character * (METADATA_LIMIT + 1)) == Error.OFFSET_METADATA_TOO_LARGE
    assert client.committed(group, topic).committed_offset == 1


@pytest.mark.parametrize("retention_time_ms", [-1, -2, -(2**63)])
def test_a_commit_with_a_negative_retention_time_is_kept(client, group, topic, retention_time_ms):
    assert client.commit(group, topic, 6, version=2, retention_time_ms=retention_time_ms) == Error.NONE
    assert client.committed(group, topic).committed_offset == 6


@pytest.mark.parametrize(("version", "unknown"), [(9, Error.UNKNOWN_TOPIC_OR_PARTITION), (10, Error.UNKNOWN_TOPIC_ID)])
def test_each_partition_of_a_commit_has_its_own_result(client, group, topic, version, unknown):
    topics = [commit_topic(topic, {0: 1, 1: 1, -1: 1}), commit_topic(missing_topic(), {5: 1})]
    reply = client.call("OffsetCommit", version, group_id=group, topics=topics)
    errors = {each.partition_index: each.error_code for result in reply.topics for each in result.partitions}
    missing = Error.UNKNOWN_TOPIC_OR_PARTITION
    assert errors == {0: Error.NONE, 1: missing, -1: missing, 5: unknown}
    assert client.all_committed(group) == {(topic.name, 0): 1}


def test_a_missing_topic_has_no_offset_by_name_and_is_unknown_by_id(client, group):
    assert client.commit(group, Topic("a b"), 1) == Error.UNKNOWN_TOPIC_OR_PARTITION
    for missing in (missing_topic(), Topic("a b")):
        assert position(client.committed(group, missing)) == (-1, -1, "")
    assert client.committed(group, missing_topic(), version=10).error_code == Error.UNKNOWN_TOPIC_ID


@pytest.mark.parametrize(("version", "error"), [(8, Error.ILLEGAL_GENERATION), (9, Error.GROUP_ID_NOT_FOUND)])
def test_a_member_of_a_group_that_does_not_exist_cannot_commit(client, group, topic, version, error):
    assert client.commit(group, topic, 1, version=version, member_id="m", generation_id_or_member_epoch=1) == error


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"member_id": "stranger"}, Error.UNKNOWN_MEMBER_ID),
        ({"member_id": "", "generation_id_or_member_epoch": -1}, Error.UNKNOWN_MEMBER_ID),
        ({"generation_id_or_member_epoch": -1}, Error.ILLEGAL_GENERATION),
        ({"generation_id_or_member_epoch": 2}, Error.ILLEGAL_GENERATION),
    ],
    ids=str,
)
def test_only_a_member_of_the_current_generation_commits_for_a_live_group(client, group, member, topic, fields, error):
    (leader,) = stabilize(member())
    assert leader.commit(topic, 1, **fields) == error
    assert client.all_committed(group) == {}


def test_a_member_cannot_commit_between_its_join_and_the_assignment(member, topic):
    leader = member()
    leader.join()
    assert leader.commit(topic, 1) == Error.REBALANCE_IN_PROGRESS


def test_an_emptied_group_keeps_its_offsets_and_takes_commits_from_outside(client, group, member, topic):
    (leader,) = stabilize(member())
    assert (leader.commit(topic, 4), leader.leave()) == (Error.NONE, Error.NONE)
    assert client.describe_group(group).group_state == "Empty"
    assert client.all_committed(group) == {(topic.name, 0): 4}
    assert leader.commit(topic, 5) == Error.UNKNOWN_MEMBER_ID
    assert client.commit(group, topic, 6) == Error.NONE


def test_offsets_go_with_their_topic(client, group, topic):
    doomed = client.create_topic()
    assert [client.commit(group, each, 3) for each in (topic, doomed)] == [Error.NONE] * 2
    client.delete_topic(doomed)
    eventually(lambda: client.all_committed(group) == {(topic.name, 0): 3})
    assert client.committed(group, client.create_topic(name=doomed.name)).committed_offset == -1


def test_a_commit_is_a_record_of_the_offsets_topic_in_kafkas_schema(client, group, topic):
    offsets_topic = Topic("__consumer_offsets")
    ends = [client.offset_range(offsets_topic, partition)[1] for partition in range(8)]
    client.commit(group, topic, 77)
    key = struct.pack(
        f">hh{len(group)}sh{len(topic.name)}si", 1, len(group), group.encode(), len(topic.name), topic.name.encode(), 0
    )
    written = [
        record for partition, end in enumerate(ends) for record in client.read_all(offsets_topic, end, partition)
    ]
    value = only([record.value for record in written if record.key == key])
    assert struct.unpack_from(">q", value, 2) == (77,)
