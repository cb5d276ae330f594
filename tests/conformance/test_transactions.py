"""Beginning, ending and fencing transactions, in the classic flow and in transaction version 2."""

from copy import copy

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import CONTROL, TRANSACTIONAL, read_batches
from tests.support.client import Topic, missing_topic, only
from tests.support.error_codes import Error
from tests.support.transactional import Transactor, committed_values, stable_offset

OUTCOMES = pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])


def finish(transactor, commit, version=None):
    (transactor.commit if commit else transactor.abort)(version)


def successor_of(transactor):
    return Transactor(transactor.client, transactor.v2, transactor.name).start()


@pytest.fixture
def classic(client):
    return Transactor(client).start()


@pytest.fixture
def fenced(classic):
    successor_of(classic)
    return classic


@every_version("InitProducerId")
def test_a_transactional_id_keeps_its_producer_id_and_each_start_raises_its_epoch(client, version):
    first = Transactor(client).start(version)
    second = Transactor(client, transactional_id=first.name).start(version)
    assert (first.epoch, second.identity) == (0, (first.id, 1))
    assert Transactor(client).start(version).id != first.id


@pytest.mark.parametrize("timeout_ms", [-1, 0, 900_001])
def test_a_timeout_out_of_range_is_refused_and_fences_nobody(client, classic, timeout_ms):
    assert copy(classic).init(transaction_timeout_ms=timeout_ms) == Error.INVALID_TRANSACTION_TIMEOUT
    assert classic.describe().producer_epoch == 0
    assert classic.init(transaction_timeout_ms=900_000) == Error.NONE


@every_version("InitProducerId", since=3)
def test_a_retried_epoch_bump_gets_the_same_answer_until_the_next_bump(classic, version):
    retry, stale = copy(classic), copy(classic)
    assert classic.start(version).identity == retry.start(version).identity == (stale.id, 1)
    classic.start(version)
    assert stale.init(version) == (Error.PRODUCER_FENCED if version >= 4 else Error.INVALID_PRODUCER_EPOCH)


def test_a_producer_that_bumps_its_own_epoch_aborts_what_it_had_open(client, topic, transactor):
    transactor.write(topic, b"dropped")
    retry = copy(transactor)
    assert transactor.start().identity == retry.start().identity
    transactor.write(topic, b"kept")
    transactor.commit()
    assert committed_values(client, topic) == [b"kept"]


@every_version("EndTxn")
@OUTCOMES
def test_a_transaction_ends_with_a_marker_in_each_of_its_partitions(client, version, commit):
    topic, transactor = client.create_topic(3), Transactor(client, v2=version >= 5).start()
    for partition in (0, 1):
        transactor.write(topic, b"a", b"b", partition=partition)
    finish(transactor, commit, version)

    assert transactor.epoch == (version >= 5)
    for partition in (0, 1):
        marker = only(read_batches(client.fetch(topic, 2, partition).records))
        assert (marker.attributes, marker.producer) == (TRANSACTIONAL | CONTROL, (*transactor.identity, -1))
        assert only(marker.records).key == bytes([0, 0, 0, commit])
        assert committed_values(client, topic, partition=partition) == ([b"a", b"b"] if commit else [])
        assert client.read_values(topic, partition=partition)[:2] == [b"a", b"b"]
    assert client.offset_range(topic, 2) == (0, 0)


@every_version("EndTxn")
@OUTCOMES
def test_a_retried_end_succeeds_without_a_second_marker_and_its_opposite_fails(client, topic, version, commit):
    transactor = Transactor(client, v2=version >= 5).start()
    transactor.write(topic)
    retry = copy(transactor)
    finish(transactor, commit, version)
    assert retry.end(not commit, version) == Error.INVALID_TXN_STATE
    assert retry.end(commit, version) == Error.NONE
    assert retry.identity == transactor.identity
    assert client.offset_range(topic) == (0, 2)


def test_with_nothing_begun_only_an_abort_of_version_2_succeeds(transactor):
    assert transactor.end(True) == Error.INVALID_TXN_STATE
    assert (transactor.end(False), transactor.epoch) == (
        (Error.NONE, 1) if transactor.v2 else (Error.INVALID_TXN_STATE, 0)
    )


@every_version("AddPartitionsToTxn")
def test_partitions_are_added_all_or_none(client, classic, version):
    topic, missing = client.create_topic(2), missing_topic()
    assert classic.add_partitions({topic: [0, 2], missing: [0]}, version) == {
        (topic.name, 0): Error.OPERATION_NOT_ATTEMPTED,
        (topic.name, 2): Error.UNKNOWN_TOPIC_OR_PARTITION,
        (missing.name, 0): Error.UNKNOWN_TOPIC_OR_PARTITION,
    }
    assert classic.describe().transaction_state == "Empty"
    for _ in range(2):
        assert classic.add_partitions({topic: [0, 1]}, version) == {(topic.name, at): Error.NONE for at in (0, 1)}
    assert classic.produce(topic, partition=1) == Error.NONE


@every_version("AddPartitionsToTxn", since=4)
def test_verifying_a_partition_does_not_add_it(topic, classic, version):
    for _ in range(2):
        assert classic.add_partition(topic, version=version, verify_only=True) == Error.TRANSACTION_ABORTABLE
    classic.add_partition(topic)
    assert classic.add_partition(topic, version=version, verify_only=True) == Error.NONE


def test_a_client_cannot_add_an_internal_topic(topic, classic):
    assert classic.add_partitions({topic: [0], Topic("__consumer_offsets"): [0]}) == {
        (topic.name, 0): Error.OPERATION_NOT_ATTEMPTED,
        ("__consumer_offsets", 0): Error.TOPIC_AUTHORIZATION_FAILED,
    }


def test_adding_no_partitions_begins_a_transaction_that_can_commit(classic):
    assert classic.add_partitions({}) == {}
    classic.commit()


@every_version("Produce")
def test_a_write_to_a_partition_that_was_not_added_fails_until_version_12_adds_it(client, topic, classic, version):
    refusal = Error.TRANSACTION_ABORTABLE if version == 11 else Error.INVALID_TXN_STATE
    assert classic.produce(topic, b"early", version=version) == (Error.NONE if version >= 12 else refusal)
    assert version >= 12 or classic.add_partition(topic) == Error.NONE
    assert classic.produce(topic, b"added", version=version) == Error.NONE
    classic.commit(5 if version >= 12 else 4)
    assert committed_values(client, topic) == ([b"early", b"added"] if version >= 12 else [b"added"])


@OUTCOMES
def test_a_write_that_arrives_after_its_transaction_ended_holds_no_reader_up(client, topic, transactor, commit):
    transactor.write(topic)
    late = copy(transactor)
    finish(transactor, commit)
    assert late.produce(topic) == (Error.INVALID_PRODUCER_EPOCH if late.v2 else Error.TRANSACTION_ABORTABLE)
    assert stable_offset(client, topic) == client.offset_range(topic)[1] == 2


def test_a_producer_cannot_write_outside_its_open_transaction(client, topic, transactor):
    transactor.write(topic)
    assert transactor.produce(topic, flags=0) == Error.INVALID_TXN_STATE
    assert client.offset_range(topic) == (0, 1)


def test_sequences_are_checked_in_a_transaction_and_start_afresh_only_in_version_2(client, topic, transactor):
    transactor.write(topic, b"once")
    assert transactor.produce(topic, b"once", sequence=0) == Error.NONE
    assert transactor.produce(topic, sequence=5) == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    transactor.commit()
    transactor.add_partition(topic)
    assert transactor.produce(topic, sequence=1) == (
        Error.OUT_OF_ORDER_SEQUENCE_NUMBER if transactor.v2 else Error.NONE
    )
    assert committed_values(client, topic) == [b"once"]


def test_only_version_2_demands_that_a_first_batch_has_sequence_0(topic, transactor):
    transactor.add_partition(topic)
    assert transactor.produce(topic, sequence=5) == (
        Error.OUT_OF_ORDER_SEQUENCE_NUMBER if transactor.v2 else Error.NONE
    )


@OUTCOMES
def test_delayed_requests_of_an_earlier_transaction_do_not_touch_the_next(client, topic, group, commit):
    transactor = Transactor(client, v2=True).start()
    transactor.write(topic, b"first")
    delayed = copy(transactor)
    finish(transactor, commit)
    transactor.write(topic, b"second")

    assert delayed.end(commit) == Error.PRODUCER_FENCED
    assert delayed.produce(topic, b"delayed") == Error.INVALID_PRODUCER_EPOCH
    assert delayed.commit_offset(group, topic, 1) == Error.INVALID_PRODUCER_EPOCH
    assert transactor.describe().transaction_state == "Ongoing"
    finish(transactor, not commit)
    assert committed_values(client, topic) == [b"first" if commit else b"second"]


def test_a_new_instance_aborts_and_fences_the_old_one(client, topic, transactor):
    transactor.write(topic, b"old")
    successor = successor_of(transactor)
    assert successor.identity == (transactor.id, 2)
    assert stable_offset(client, topic) == 2
    assert transactor.produce(topic) == Error.INVALID_PRODUCER_EPOCH
    assert [transactor.end(True), transactor.end(False), transactor.init()] == [Error.PRODUCER_FENCED] * 3
    successor.write(topic, b"new")
    successor.commit()
    assert committed_values(client, topic) == [b"new"]


@pytest.mark.ours
def test_a_fenced_instance_cannot_abort_its_successor_by_starting_again(topic, transactor):
    successor = successor_of(transactor)
    successor.write(topic)
    assert transactor.init() == Error.PRODUCER_FENCED
    successor.commit()


@every_version("EndTxn")
def test_older_versions_know_a_fenced_producer_by_another_code(module_topic, group, fenced, version):
    code = Error.PRODUCER_FENCED if version >= 2 else Error.INVALID_PRODUCER_EPOCH
    assert fenced.end(True, version) == code
    assert fenced.add_partition(module_topic, version=version) == code
    assert fenced.add_offsets(group, min(version, 4)) == code


@every_version("Produce")
def test_a_fenced_producer_cannot_write_to_a_partition_that_never_saw_its_successor(module_topic, fenced, version):
    assert fenced.produce(module_topic, version=version) == Error.INVALID_PRODUCER_EPOCH


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [
        ("id", 2**40, Error.INVALID_PRODUCER_ID_MAPPING),
        ("name", "never started", Error.INVALID_PRODUCER_ID_MAPPING),
        ("name", "", Error.INVALID_REQUEST),
    ],
)
def test_a_producer_id_must_belong_to_the_transactional_id(module_topic, group, transactor, field, value, code):
    setattr(transactor, field, value)
    assert transactor.add_partition(module_topic) == transactor.add_offsets(group) == code
    assert transactor.produce(module_topic) == transactor.commit_offset(group, module_topic, 1) == code
    assert transactor.end(True) == code


@pytest.mark.parametrize("v2", [False, True])
def test_a_transaction_that_times_out_is_aborted_and_its_producer_can_recover(client, topic, v2):
    transactor = Transactor(client, v2, timeout_ms=1000).start()
    transactor.write(topic, b"too slow")
    assert transactor.wait_for("CompleteAbort").producer_epoch == 1
    assert stable_offset(client, topic) == 2
    assert transactor.produce(topic) == Error.INVALID_PRODUCER_EPOCH
    assert transactor.end(True) == (Error.INVALID_TXN_STATE if v2 else Error.PRODUCER_FENCED)
    assert copy(transactor).end(False) == (Error.NONE if v2 else Error.PRODUCER_FENCED)

    assert (transactor.init(transaction_timeout_ms=120_000), transactor.epoch) == (Error.NONE, 1)
    transactor.write(topic, b"in time")
    transactor.commit()
    assert committed_values(client, topic) == [b"in time"]


@OUTCOMES
def test_a_transaction_ends_though_one_of_its_topics_was_deleted(client, topic, transactor, commit):
    doomed = client.create_topic()
    transactor.write(doomed)
    transactor.write(topic, b"value")
    client.delete_topic(doomed)
    finish(transactor, commit)
    assert (stable_offset(client, topic), committed_values(client, topic)) == (2, [b"value"] if commit else [])


@pytest.mark.ours
def test_replies_wait_for_the_markers_so_the_next_request_never_bounces(client, topic, transactor):
    for count in range(1, 20):
        transactor.write(topic)
        assert transactor.end(count % 2 == 0) == Error.NONE
        assert stable_offset(client, topic) == 2 * count
    transactor.write(topic)
    reply = client.call("InitProducerId", 5, transactional_id=transactor.name, transaction_timeout_ms=1000)
    assert (reply.error_code, stable_offset(client, topic)) == (Error.NONE, 40)
