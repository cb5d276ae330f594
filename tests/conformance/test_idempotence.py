"""InitProducerId, and the sequences that make a retry harmless."""

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import Record, batch, read_batches
from tests.support.client import only, produce_fields, produced
from tests.support.error_codes import Error

LAST_SEQUENCE = 2**31 - 1


@pytest.fixture
def producer_id(client):
    return client.init_producer().producer_id


@pytest.fixture
def send(client, topic, producer_id):
    """Produces `count` records from a sequence, and returns the error code and base offset."""

    def produce(sequence, count=1, epoch=0):
        result = client.produce(topic, batch(*[b"value"] * count, producer=(producer_id, epoch, sequence)))
        return result.error_code, result.base_offset

    return produce


OUT_OF_ORDER = (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)


def at(offset):
    return Error.NONE, offset


@every_version("InitProducerId")
def test_each_producer_gets_a_new_id_at_epoch_0(client, version):
    first, second = client.init_producer(version), client.init_producer(version)
    assert [(reply.error_code, reply.producer_epoch) for reply in (first, second)] == [(Error.NONE, 0)] * 2
    assert 0 <= first.producer_id != second.producer_id >= 0


def test_a_producer_that_asks_again_gets_another_id(client, producer_id):
    reply = client.init_producer(producer_id=producer_id, producer_epoch=0)
    assert (reply.error_code, reply.producer_epoch) == (Error.NONE, 0)
    assert reply.producer_id != producer_id


@pytest.mark.parametrize("timeout_ms", [-1, 0, 2**31 - 1])
def test_the_transaction_timeout_means_nothing_without_a_transactional_id(client, timeout_ms):
    assert client.init_producer(transaction_timeout_ms=timeout_ms).error_code == Error.NONE


@pytest.mark.parametrize("fields", [{"producer_id": 5}, {"producer_epoch": 5}, {"transactional_id": ""}], ids=str)
def test_half_an_identity_or_an_empty_transactional_id_is_refused(client, fields):
    reply = client.init_producer(**fields)
    assert (reply.error_code, reply.producer_id, reply.producer_epoch) == (Error.INVALID_REQUEST, -1, -1)


def test_a_stored_batch_keeps_its_producer_fields(client, topic, producer_id, send):
    assert send(0, count=2, epoch=3) == at(0)
    assert only(read_batches(client.fetch(topic).records)).producer == (producer_id, 3, 0)


def test_any_of_the_last_five_batches_sent_again_gets_its_first_offset_and_is_stored_once(client, topic, send):
    assert [send(sequence, 2) for sequence in range(0, 12, 2)] == [at(offset) for offset in range(0, 12, 2)]
    assert [send(sequence, 2) for sequence in (10, 2, 6, 4, 8)] == [at(offset) for offset in (10, 2, 6, 4, 8)]
    assert send(0, 2) == OUT_OF_ORDER
    assert client.offset_range(topic) == (0, 12)
    assert send(12) == at(12)


def test_a_retry_pipelined_behind_its_original_is_stored_once(client, topic, producer_id):
    requests = [produce_fields(topic, {0: batch(producer=(producer_id, 0, sequence))}) for sequence in (0, 1, 0, 1, 2)]
    client.socket.sendall(b"".join(client.enlist("Produce", 9, **fields) for fields in requests))
    assert [produced(client.receive()).base_offset for _ in requests] == [0, 1, 0, 1, 2]
    assert client.offset_range(topic) == (0, 3)


def test_a_retry_that_races_its_original_on_another_connection_is_stored_once(client, connect, topic, producer_id):
    clients = [connect() for _ in range(4)]
    for each in clients:
        each.send("Produce", 9, **produce_fields(topic, {0: batch(producer=(producer_id, 0, 0))}))
    assert [produced(each.receive()).base_offset for each in clients] == [0] * 4
    assert client.offset_range(topic) == (0, 1)


@pytest.mark.parametrize(("sequence", "count"), [(4, 1), (2, 2), (0, 2), (1, 2), (0, 4)])
def test_a_gap_or_an_overlap_is_out_of_order_and_changes_nothing(send, sequence, count):
    assert send(0, 3) == at(0)
    assert send(sequence, count) == OUT_OF_ORDER
    assert send(3) == at(3)


def test_a_refused_batch_uses_up_no_sequence(client, topic, producer_id, send):
    assert send(0) == at(0)
    invalid = batch(b"a", b"b", count=3, producer=(producer_id, 0, 1))
    assert client.produce(topic, invalid).error_code == Error.INVALID_RECORD
    assert send(1) == at(1)


def test_a_new_epoch_starts_at_sequence_0_and_fences_the_old(send):
    assert send(0) == at(0)
    assert send(1, epoch=1) == OUT_OF_ORDER
    assert send(0, epoch=1) == at(1)
    assert [send(1, epoch=0), send(0, epoch=0)] == [(Error.INVALID_PRODUCER_EPOCH, -1)] * 2


def test_an_unknown_producer_may_start_at_any_sequence(send):
    assert [send(41), send(42), send(44)] == [at(0), at(1), OUT_OF_ORDER]


@pytest.mark.parametrize(("count", "following"), [(2, 0), (4, 2)])
def test_sequences_wrap_around_to_0(send, count, following):
    assert [send(LAST_SEQUENCE - 1, count), send(LAST_SEQUENCE - 1, count)] == [at(0), at(0)]
    assert send(following + 1) == OUT_OF_ORDER
    assert send(following) == at(count)


def test_sequences_belong_to_one_producer_and_one_partition(client, producer_id):
    topic, other_id = client.create_topic(partitions=2), client.init_producer().producer_id
    assert client.append(topic, batch(producer=(producer_id, 0, 0))) == 0
    assert client.append(topic, batch(producer=(other_id, 0, 0))) == 1
    assert client.append(topic, batch(b"own", producer=(producer_id, 0, 0)), partition=1) == 0
    assert client.read_values(topic, partition=1) == [b"own"]


def test_batches_without_a_producer_are_never_duplicates(client, topic):
    same = batch(Record(timestamp=1), producer=(-1, -1, 0))
    assert client.append(topic, same, same) == 1


def test_a_producer_id_with_a_negative_epoch_is_accepted(send):
    assert send(0, epoch=-1) == at(0)
