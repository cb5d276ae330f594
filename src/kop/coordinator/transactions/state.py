"""What is stored for a transactional id. Kafka leaves its key type unused, so Kafka's tools pass it over."""

from dataclasses import dataclass, field
from enum import Enum
from struct import Struct
from typing import NamedTuple, Self
from uuid import UUID

from kop import formats
from kop.coordinator.fields import read_text
from kop.coordinator.groups.messages import TopicPartition
from kop.errors import MalformedError
from kop.formats import check_version
from kop.records.reader import Reader

MAX_EPOCH = 2**15 - 1
"""Only markers carry it. A producer whose epoch would reach it gets a new id."""

_KEY_TYPE = (1000).to_bytes(2)
_HEAD = Struct(">hqhqqhibqq")
_PARTITION = Struct(">16si")


class Status(Enum):
    """The values are Kafka's names."""

    EMPTY = "Empty"
    ONGOING = "Ongoing"
    PREPARE_COMMIT = "PrepareCommit"
    PREPARE_ABORT = "PrepareAbort"
    """The outcome is decided, and its markers are being written."""
    COMPLETE_COMMIT = "CompleteCommit"
    COMPLETE_ABORT = "CompleteAbort"

    def __init__(self, name: str) -> None:
        self.is_ending = name in ("PrepareCommit", "PrepareAbort")
        self.is_commit = name in ("PrepareCommit", "CompleteCommit")


_STATUSES = list(Status)  # Stored by their place here.


class ProducerEpoch(NamedTuple):
    id: int
    epoch: int


@dataclass(slots=True)
class Transaction:
    """A transactional id's producer, and its latest transaction."""

    producer_id: int
    epoch: int
    timeout_ms: int
    previous_producer_id: int = -1
    next_producer_id: int = -1
    """Takes over once the markers of an id that has run out of epochs are written."""
    last_epoch: int = -1
    """The epoch before a bump that the producer may not have heard of, and may therefore present again (KIP-360)."""
    status: Status = Status.EMPTY
    started_ms: int = -1
    updated_ms: int = -1
    partitions: set[TopicPartition] = field(default_factory=set)

    @property
    def producer(self) -> ProducerEpoch:
        return ProducerEpoch(self.producer_id, self.epoch)

    def pack(self) -> bytes:
        producers = (self.producer_id, self.epoch, self.previous_producer_id, self.next_producer_id, self.last_epoch)
        status = _STATUSES.index(self.status)
        head = _HEAD.pack(
            formats.TRANSACTION.version, *producers, self.timeout_ms, status, self.started_ms, self.updated_ms
        )
        return head + b"".join(sorted([_PARTITION.pack(topic_id.bytes, index) for topic_id, index in self.partitions]))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """Raises MalformedError or NewerFormatError."""
        check_version(Reader(memoryview(data)).int16(), formats.TRANSACTION.version, "The transaction")
        reader = Reader(memoryview(data))
        _, producer_id, epoch, previous, following, last_epoch, timeout_ms, status, *times = _HEAD.unpack(
            reader.take(_HEAD.size)
        )
        if not 0 <= status < len(_STATUSES):
            raise MalformedError(f"a transaction has no status {status}")
        stored = cls(producer_id, epoch, timeout_ms, previous, following, last_epoch, _STATUSES[status], *times)
        while reader.position < reader.end:
            topic_id, index = _PARTITION.unpack(reader.take(_PARTITION.size))
            stored.partitions.add(TopicPartition(UUID(bytes=topic_id), index))
        return stored


def pack_key(transactional_id: str) -> bytes:
    return _KEY_TYPE + transactional_id.encode()


def is_transaction_key(key: bytes | None) -> bool:
    return key is not None and key.startswith(_KEY_TYPE)


def unpack_key(key: bytes | None) -> str:
    """Raises MalformedError."""
    text = memoryview((key or b"").removeprefix(_KEY_TYPE))
    return read_text(Reader(text), len(text))
