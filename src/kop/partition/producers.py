"""What a partition remembers of its idempotent producers, so that a batch sent twice is stored once."""

from collections import OrderedDict
from struct import Struct
from typing import Self

from kop.errors import OutOfOrderSequenceError, StaleProducerEpochError
from kop.records.batch import BatchHeader
from kop.records.reader import Reader

MAX_PRODUCERS = 10_000
"""Per partition. Beyond it, the producer that has been silent longest is forgotten."""

_REMEMBERED_BATCHES = 5  # A producer has at most this many in flight.
_SEQUENCES = 2**31  # Sequence numbers wrap around.
_PRODUCER = Struct(">qhqB")
_BATCH = Struct(">iiq")


class _Producer:
    def __init__(self, epoch: int, last_write_ms: int, batches: list[tuple[int, int, int]]) -> None:
        self.epoch = epoch
        self.last_write_ms = last_write_ms
        self.batches = batches  # First sequence, last offset delta and base offset of each, oldest first.


class Producers:
    def __init__(self, restored: "OrderedDict[int, _Producer] | None" = None) -> None:
        self._producers = restored or OrderedDict()  # Longest silent first.

    def __contains__(self, producer_id: int) -> bool:
        return producer_id in self._producers

    def check(self, header: BatchHeader) -> int | None:
        """Returns the base offset that the batch already has, or None if it is the producer's next."""
        producer = self._producers.get(header.producer_id)
        if producer is None:
            return None  # Any sequence will do: the producer may have been forgotten.
        sequence = header.base_sequence
        if header.producer_epoch == producer.epoch:
            last_first_sequence, last_delta, _ = producer.batches[-1]
            expected = (last_first_sequence + last_delta + 1) % _SEQUENCES
            if sequence == expected:
                return None
            for first_sequence, last_offset_delta, base_offset in producer.batches:
                if first_sequence == sequence and last_offset_delta == header.last_offset_delta:
                    return base_offset
        elif header.producer_epoch < producer.epoch:
            raise StaleProducerEpochError(
                f"Producer {header.producer_id} sent epoch {header.producer_epoch}, but has reached {producer.epoch}."
            )
        elif sequence == (expected := 0):
            return None
        raise _out_of_order(header, expected)

    def record(self, header: BatchHeader, base_offset: int, now_ms: int) -> None:
        batch = (header.base_sequence, header.last_offset_delta, base_offset)
        producer = self._producers.get(header.producer_id)
        if producer is None or producer.epoch != header.producer_epoch:
            self._producers[header.producer_id] = _Producer(header.producer_epoch, now_ms, [batch])
            if len(self._producers) > MAX_PRODUCERS:
                self._producers.popitem(last=False)
        else:
            producer.last_write_ms = now_ms
            producer.batches.append(batch)
            if len(producer.batches) > _REMEMBERED_BATCHES:
                del producer.batches[0]
        self._producers.move_to_end(header.producer_id)

    def expire(self, silent_since_ms: int) -> None:
        """Goes by the broker's clock, never by the timestamps that clients send."""
        while self._producers and next(iter(self._producers.values())).last_write_ms < silent_since_ms:
            self._producers.popitem(last=False)

    def pack(self) -> bytes:
        parts = []
        for producer_id, producer in self._producers.items():
            parts.append(_PRODUCER.pack(producer_id, producer.epoch, producer.last_write_ms, len(producer.batches)))
            parts += [_BATCH.pack(*batch) for batch in producer.batches]
        return b"".join(parts)

    @classmethod
    def unpack(cls, reader: Reader) -> Self:
        restored: OrderedDict[int, _Producer] = OrderedDict()
        while reader.position < reader.end:
            producer_id, epoch, last_write_ms, count = _PRODUCER.unpack(reader.take(_PRODUCER.size))
            batches = list(_BATCH.iter_unpack(reader.take(count * _BATCH.size)))
            restored[producer_id] = _Producer(epoch, last_write_ms, batches)
        return cls(restored)


class FirstAttempts:
    """The first sequence of each producer whose writes have all failed so far.

    A partition takes any sequence from a producer that it does not know. Without this, a batch that was in flight
    behind a failed first one would be accepted in its place, and the first could never be stored.
    """

    def __init__(self) -> None:
        self._sequences: dict[int, tuple[int, int]] = {}

    def begin(self, header: BatchHeader) -> int:
        """Returns the sequence that this producer has to start with."""
        epoch, sequence = self._sequences.get(header.producer_id, (-1, 0))
        if header.producer_epoch != epoch or header.base_sequence < sequence:
            sequence = header.base_sequence
            self._sequences[header.producer_id] = (header.producer_epoch, sequence)
            if len(self._sequences) > MAX_PRODUCERS:
                del self._sequences[next(iter(self._sequences))]
        return sequence

    def check(self, header: BatchHeader) -> None:
        if (expected := self.begin(header)) != header.base_sequence:
            raise _out_of_order(header, expected)

    def end(self, producer_id: int, error: Exception | None) -> None:
        if error is None:
            self._sequences.pop(producer_id, None)


def _out_of_order(header: BatchHeader, expected: int) -> OutOfOrderSequenceError:
    return OutOfOrderSequenceError(
        f"Producer {header.producer_id} sent sequence {header.base_sequence}, but {expected} is next."
    )
