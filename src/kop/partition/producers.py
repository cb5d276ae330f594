"""What a partition remembers of its idempotent producers, so that a batch sent twice is stored once."""

from collections import OrderedDict
from collections.abc import Container
from struct import Struct
from typing import Self

from kop.errors import OutOfOrderSequenceError, StaleProducerEpochError
from kop.records.batch import BatchHeader
from kop.records.reader import Reader

MAX_PRODUCERS = 10_000
"""Per partition. Beyond it, the producer that has been silent longest is forgotten."""

_REMEMBERED_BATCHES = 5  # A producer has at most this many in flight.
_SEQUENCES = 2**31  # Sequence numbers wrap around.
_PRODUCER = Struct(">qhqqiB")
_BATCH = Struct(">iiq")


class Producer:
    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.last_write_ms = 0
        self.last_timestamp = -1
        self.coordinator_epoch = -1
        self.last_marker_offset = -1  # Not in snapshots: it only has to last while a request waits.
        self.batches: list[tuple[int, int, int]] = []
        """First sequence, last offset delta and base offset, oldest first."""

    def last_sequence(self) -> int:
        if not self.batches:
            return -1
        first_sequence, last_offset_delta, _ = self.batches[-1]
        return (first_sequence + last_offset_delta) % _SEQUENCES


class Producers:
    def __init__(self) -> None:
        self.by_id: OrderedDict[int, Producer] = OrderedDict()  # Longest silent first.
        self.spared: Container[int] = ()  # Those with a transaction open are never forgotten.
        self._latest: Producer | None = None  # The last of `by_id`, which is usually the next to write too.
        self._latest_id = -1

    def __contains__(self, producer_id: int) -> bool:
        return producer_id in self.by_id

    def find(self, producer_id: int) -> Producer | None:
        return self._latest if producer_id == self._latest_id else self.by_id.get(producer_id)

    def check(self, header: BatchHeader) -> int | None:
        """Returns the base offset that the batch already has, or None if it is the producer's next."""
        producer = self.find(header.producer_id)
        if producer is None:
            return None  # Any sequence will do: the producer may have been forgotten.
        if header.producer_epoch < producer.epoch:
            raise StaleProducerEpochError(
                f"Producer {header.producer_id} sent epoch {header.producer_epoch}, but has reached {producer.epoch}."
            )
        sequence = header.base_sequence
        is_same_epoch = header.producer_epoch == producer.epoch
        expected = (producer.last_sequence() + 1) % _SEQUENCES if is_same_epoch else 0
        if sequence == expected or sequence < 0:  # What the broker writes for a producer has no sequence.
            return None
        for first_sequence, last_offset_delta, base_offset in producer.batches if is_same_epoch else ():
            if first_sequence == sequence and last_offset_delta == header.last_offset_delta:
                return base_offset
        raise _out_of_order(header, expected)

    def record(self, header: BatchHeader, base_offset: int, now_ms: int) -> Producer:
        producer = self.find(header.producer_id)
        if producer is None:
            producer = self.by_id[header.producer_id] = Producer(header.producer_epoch)
            if len(self.by_id) > MAX_PRODUCERS:
                self._forget_longest_silent(header.producer_id)
        elif producer.epoch != header.producer_epoch:
            producer.epoch, producer.batches = header.producer_epoch, []
        producer.last_write_ms, producer.last_timestamp = now_ms, header.max_timestamp
        if header.base_sequence >= 0:
            producer.batches.append((header.base_sequence, header.last_offset_delta, base_offset))
            if len(producer.batches) > _REMEMBERED_BATCHES:
                del producer.batches[0]
        if producer is not self._latest:
            self.by_id.move_to_end(header.producer_id)
            self._latest, self._latest_id = producer, header.producer_id
        return producer

    def expire(self, silent_since_ms: int) -> None:
        """Goes by the broker's clock, never by the timestamps that clients send."""
        self._latest, self._latest_id = None, -1
        silent = []
        for producer_id, producer in self.by_id.items():
            if producer.last_write_ms >= silent_since_ms:
                break
            silent.append(producer_id)
        for producer_id in silent:
            if producer_id not in self.spared:
                del self.by_id[producer_id]

    def _forget_longest_silent(self, newcomer: int) -> None:
        for producer_id in self.by_id:
            if producer_id not in self.spared and producer_id != newcomer:
                del self.by_id[producer_id]
                return

    def pack(self) -> bytes:
        parts = []
        for producer_id, each in self.by_id.items():
            times = (each.last_write_ms, each.last_timestamp)
            parts.append(_PRODUCER.pack(producer_id, each.epoch, *times, each.coordinator_epoch, len(each.batches)))
            parts += [_BATCH.pack(*batch) for batch in each.batches]
        return b"".join(parts)

    @classmethod
    def unpack(cls, reader: Reader) -> Self:
        producers = cls()
        while reader.position < reader.end:
            producer_id, epoch, *rest, count = _PRODUCER.unpack(reader.take(_PRODUCER.size))
            producer = producers.by_id[producer_id] = Producer(epoch)
            producer.last_write_ms, producer.last_timestamp, producer.coordinator_epoch = rest
            producer.batches = list(_BATCH.iter_unpack(reader.take(count * _BATCH.size)))
        return producers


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

    def forget_known(self, producers: "Producers") -> None:
        """For a log that has been loaded: another owner may have stored what was refused here."""
        self._sequences = {each: first for each, first in self._sequences.items() if each not in producers}

    def end(self, producer_id: int, error: Exception | None) -> None:
        if error is None:
            self._sequences.pop(producer_id, None)


def _out_of_order(header: BatchHeader, expected: int) -> OutOfOrderSequenceError:
    return OutOfOrderSequenceError(
        f"Producer {header.producer_id} sent sequence {header.base_sequence}, but {expected} is next."
    )
