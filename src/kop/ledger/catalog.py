"""What a broker tells direct readers: each partition's ledgers, and how far they may be read."""

import json
from array import array
from base64 import b64decode, b64encode
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, Self

from kop.formats import as_damage, pack_int64s, unpack_int64s
from kop.ledger.chain import LedgerInfo

_HEAD_FIELDS = ("topic", "topic_id", "index", "start_offset", "loading", "problem")
_to_json = json.JSONEncoder(separators=(",", ":")).encode


class AbortedRange(NamedTuple):
    """The producer's batches between these offsets were aborted. The last offset is that of the marker."""

    producer_id: int
    first_offset: int
    last_offset: int


@dataclass(frozen=True, slots=True)
class PublishedPartition:
    topic: str
    """The full name, `persistent://tenant/namespace/topic`."""
    topic_id: str
    index: int
    start_offset: int = 0
    end_offset: int = 0
    """The durable end."""
    stable_offset: int = 0
    ledgers: tuple[LedgerInfo, ...] = ()
    loading: bool = False
    problem: str | None = None
    """Why the partition cannot be read. While it is loading or has a problem, its offsets mean nothing."""
    aborted: tuple[AbortedRange, ...] = ()

    def pack(self) -> bytes:
        aborted_columns = [array("q", column) for column in zip(*self.aborted, strict=True)]
        return self.pack_head() + pack_tail(self.ledgers, self.end_offset, self.stable_offset, aborted_columns)

    def pack_head(self) -> bytes:
        """The start of its JSON, up to the last ledger. No append changes it, and `pack_tail` completes it."""
        fields = {name: getattr(self, name) for name in _HEAD_FIELDS}
        earlier_ledgers = "".join(f"{_to_json(ledger.fields())}," for ledger in self.ledgers[:-1])
        return f'{_to_json(fields).removesuffix("}")},"ledgers":[{earlier_ledgers}'.encode()

    @classmethod
    def unpack(cls, fields: dict[str, Any]) -> Self:
        ledgers = tuple(map(LedgerInfo.from_fields, fields["ledgers"]))
        aborted = map(AbortedRange, *unpack_int64s(b64decode(fields["aborted"]), len(AbortedRange._fields)))
        return cls(**{**fields, "ledgers": ledgers, "aborted": tuple(aborted)})


def pack_tail(
    ledgers: Sequence[LedgerInfo], end_offset: int, stable_offset: int, aborted_columns: "Sequence[array[int]]"
) -> bytes:
    """The aborted ranges come as a broker keeps them, a column for each field, because there can be many."""
    last_ledger = _to_json(ledgers[-1].fields()).encode() if ledgers else b""
    # Base64 needs no escapes, and the encoder would take longer to find that out than all the rest takes.
    aborted = b64encode(pack_int64s(aborted_columns))
    return b'%b],"end_offset":%d,"stable_offset":%d,"aborted":"%b"}' % (last_ledger, end_offset, stable_offset, aborted)


def pack_catalog(packed_partitions: Iterable[bytes]) -> bytes:
    return b"[" + b",\n".join(packed_partitions) + b"]"


def unpack_catalog(catalog: bytes) -> list[PublishedPartition]:
    """Raises DamageError."""
    with as_damage("The catalog in the manifest"):
        return [PublishedPartition.unpack(fields) for fields in json.loads(catalog)]


class AbortedBatches:
    """Tells which transactional batches some aborted ranges cover."""

    def __init__(self, ranges: Iterable[AbortedRange]) -> None:
        self._by_producer: dict[int, list[AbortedRange]] = {}
        for each in sorted(ranges):
            self._by_producer.setdefault(each.producer_id, []).append(each)

    def cover(self, producer_id: int, offset: int) -> bool:
        ranges = self._by_producer.get(producer_id, ())
        following = bisect_right(ranges, offset, key=attrgetter("first_offset"))
        return following > 0 and offset <= ranges[following - 1].last_offset
