"""Offsets that are committed in a transaction."""

import pytest

from tests.conformance.versions import every_version
from tests.support.client import missing_topic, only
from tests.support.error_codes import Error
from tests.support.group_client import commit_topic, stabilize
from tests.support.transactional import Transactor

UNSTABLE = (Error.UNSTABLE_OFFSET_COMMIT, -1)


def stable(client, group, topic, partition=0, version=9):
    reply = client.fetch_offsets(group, topic, [partition], version, require_stable=True)
    result = only(only(reply.topics).partitions)
    return result.error_code, result.committed_offset


@pytest.fixture
def enrolled(client, group):
    transactor = Transactor(client).start()
    assert transactor.add_offsets(group) == Error.NONE
    return transactor


@every_version("TxnOffsetCommit")
def test_an_offset_counts_once_its_transaction_commits(client, topic, group, version):
    transactor = Transactor(client, v2=version >= 5).start()
    assert transactor.v2 or transactor.add_offsets(group, version) == Error.NONE
    assert transactor.commit_offsets(group, [commit_topic(topic, {0: 7}, "note", 0)], version) == [Error.NONE]
    assert client.committed(group, topic).committed_offset == -1
    transactor.commit()
    stored = client.committed(group, topic)
    assert (stored.committed_offset, stored.metadata) == (7, "note")
    assert stored.committed_leader_epoch == (0 if version >= 2 else -1)


def test_an_abort_leaves_the_offset_as_it_was(client, topic, group, transactor):
    client.commit(group, topic, 3)
    transactor.hold_offset(group, topic, 7)
    transactor.abort()
    assert stable(client, group, topic) == (Error.NONE, 3)


@every_version("OffsetFetch", since=7)
def test_require_stable_refuses_only_the_partitions_that_a_transaction_holds(client, group, enrolled, version):
    topic = client.create_topic(3)
    for partition in (0, 1):
        client.commit(group, topic, 3, partition)
    for partition in (0, 2):
        enrolled.hold_offset(group, topic, 7, partition)
    assert [stable(client, group, topic, at, version) for at in range(3)] == [UNSTABLE, (Error.NONE, 3), UNSTABLE]
    everything = only(client.fetch_offsets(group, version=version, require_stable=True).topics).partitions
    assert {each.partition_index: each.error_code for each in everything} == {0: UNSTABLE[0], 1: Error.NONE}
    assert client.committed(group, topic, version=version).committed_offset == 3
    enrolled.commit()
    assert [stable(client, group, topic, at, version)[1] for at in range(3)] == [7, 3, 7]


@pytest.mark.parametrize("v2", [False, True])
def test_the_timeout_of_an_abandoned_transaction_clears_its_offsets(client, topic, group, v2):
    client.commit(group, topic, 3)
    abandoned = Transactor(client, v2, timeout_ms=1000).start()
    abandoned.hold_offset(group, topic, 7)
    assert stable(client, group, topic) == UNSTABLE
    abandoned.wait_for("CompleteAbort")
    assert stable(client, group, topic) == (Error.NONE, 3)


@every_version("TxnOffsetCommit")
def test_a_new_instance_clears_the_offsets_of_the_old_one_and_fences_it(client, topic, group, enrolled, version):
    enrolled.hold_offset(group, topic, 7)
    Transactor(client, transactional_id=enrolled.name).start()
    assert enrolled.commit_offset(group, topic, 8, version=version) == Error.INVALID_PRODUCER_EPOCH
    assert stable(client, group, topic) == (Error.NONE, -1)


def test_a_later_plain_commit_wins_but_is_unstable_until_the_transaction_ends(client, topic, group, transactor):
    transactor.hold_offset(group, topic, 7)
    client.commit(group, topic, 5)
    assert stable(client, group, topic) == UNSTABLE
    transactor.commit()
    assert stable(client, group, topic) == (Error.NONE, 5)


def test_of_two_transactions_the_offset_written_last_wins_whichever_commits_last(client, topic, group, enrolled):
    other = Transactor(client).start()
    enrolled.hold_offset(group, topic, 7)
    other.hold_offset(group, topic, 5)
    other.commit()
    assert stable(client, group, topic) == UNSTABLE
    enrolled.commit()
    assert stable(client, group, topic) == (Error.NONE, 5)


def test_deleting_a_group_drops_the_offsets_that_a_transaction_holds(client, topic, group, transactor):
    transactor.hold_offset(group, topic, 7)
    assert client.delete_group(group) == Error.NONE
    assert stable(client, group, topic) == (Error.NONE, -1)
    transactor.commit()
    assert stable(client, group, topic) == (Error.NONE, -1)


@pytest.mark.parametrize("version", range(5))
def test_the_classic_flow_must_add_the_group_first(client, module_topic, group, version):
    refusal = Error.TRANSACTION_ABORTABLE if version == 4 else Error.INVALID_TXN_STATE
    assert Transactor(client).start().commit_offset(group, module_topic, 7, version=version) == refusal
    assert stable(client, group, module_topic) == (Error.NONE, -1)


@every_version("TxnOffsetCommit")
def test_bad_offsets_are_refused_one_by_one(client, module_topic, group, enrolled, version):
    def commit(topic, partition=0, metadata=""):
        return only(enrolled.commit_offsets(group, [commit_topic(topic, {partition: 9}, metadata)], version))

    assert commit(missing_topic()) == (Error.UNKNOWN_TOPIC_ID if version >= 6 else Error.UNKNOWN_TOPIC_OR_PARTITION)
    mixed = enrolled.commit_offsets(group, [commit_topic(module_topic, {0: 7, 1: 7})], version)
    assert sorted(mixed) == [Error.NONE, Error.UNKNOWN_TOPIC_OR_PARTITION]
    assert commit(module_topic, metadata="x" * 5000) == Error.OFFSET_METADATA_TOO_LARGE
    enrolled.add_offsets("")
    assert enrolled.commit_offset("", module_topic, 9, version=version) == Error.INVALID_GROUP_ID
    enrolled.commit()
    assert client.all_committed(group) == {(module_topic.name, 0): 7}


@every_version("TxnOffsetCommit", since=3)
def test_a_commit_that_names_a_member_is_checked_against_the_group(module_topic, group, member, enrolled, version):
    def commit(**who):
        return enrolled.commit_offset(group, module_topic, 7, version=version, **who)

    no_group = Error.GROUP_ID_NOT_FOUND if version >= 6 else Error.ILLEGAL_GENERATION
    assert commit(member_id="nobody", generation_id=1) == no_group
    (joined,) = stabilize(member("instance"))
    assert commit(member_id="nobody", generation_id=1) == commit(generation_id=1) == Error.UNKNOWN_MEMBER_ID
    assert commit(member_id="nobody", generation_id=1, group_instance_id="instance") == Error.FENCED_INSTANCE_ID
    assert commit(member_id=joined.id, generation_id=9) == commit(member_id=joined.id) == Error.ILLEGAL_GENERATION
    assert commit(member_id=joined.id, generation_id=joined.generation) == commit() == Error.NONE
