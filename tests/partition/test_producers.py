import pytest

from kop.errors import OutOfOrderSequenceError, StaleProducerEpochError
from kop.partition import producers as module
from kop.partition.producers import FirstAttempts, Producers
from kop.records import BatchHeader
from kop.records.reader import Reader


def header(sequence, count=1, producer=1, epoch=0):
    made = BatchHeader()
    made.producer_id, made.producer_epoch, made.base_sequence = producer, epoch, sequence
    made.last_offset_delta = count - 1
    return made


def test_a_snapshot_remembers_the_last_five_batches_and_the_epoch():
    original = Producers()
    for number in range(6):
        original.record(header(2 * number, 2, epoch=3), 100 + number, now_ms=0)
    producers = Producers.unpack(Reader(memoryview(original.pack())))
    assert [producers.check(header(2 * number, 2, epoch=3)) for number in range(1, 7)] == [
        101,
        102,
        103,
        104,
        105,
        None,
    ]
    with pytest.raises(OutOfOrderSequenceError, match="sequence 0, but 12 is next"):
        producers.check(header(0, 2, epoch=3))
    with pytest.raises(StaleProducerEpochError):
        producers.check(header(12, epoch=2))


def test_sequences_wrap_around():
    producers = Producers()
    producers.record(header(2**31 - 2, 3), 0, now_ms=0)
    assert producers.check(header(1)) is None
    with pytest.raises(OutOfOrderSequenceError):
        producers.check(header(0))


def test_the_producer_that_has_been_silent_longest_goes_first(monkeypatch):
    monkeypatch.setattr(module, "MAX_PRODUCERS", 3)
    producers = Producers()
    for now_ms, (producer, sequence) in enumerate([(1, 0), (2, 0), (3, 0), (1, 1), (4, 0)]):
        producers.record(header(sequence, producer=producer), now_ms, now_ms)
    assert [producer for producer in range(5) if producer in producers] == [1, 3, 4]
    producers.expire(silent_since_ms=3)
    assert [producer for producer in range(5) if producer in producers] == [1, 4]


def test_a_batch_cannot_overtake_a_first_one_that_failed():
    attempts = FirstAttempts()
    attempts.begin(header(0))
    with pytest.raises(OutOfOrderSequenceError, match="sequence 1, but 0 is next"):
        attempts.check(header(1))
    attempts.check(header(0))
    attempts.end(1, None)
    attempts.check(header(50))


def test_a_producer_with_an_open_transaction_is_never_forgotten(monkeypatch):
    monkeypatch.setattr(module, "MAX_PRODUCERS", 2)
    producers = Producers()
    producers.spared = {1}
    for producer in (1, 2, 3):
        producers.record(header(0, producer=producer), producer, now_ms=0)
    assert list(producers.by_id) == [1, 3]
    producers.expire(silent_since_ms=1)
    assert list(producers.by_id) == [1]
