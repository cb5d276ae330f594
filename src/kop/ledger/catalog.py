"""What a broker tells direct readers: each partition's ledgers, and how far they may be read."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from kop.ledger.chain import LedgerInfo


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

    def pack(self) -> bytes:
        return json.dumps(self, default=_fields, separators=(",", ":")).encode()

    @classmethod
    def unpack(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "ledgers": tuple(LedgerInfo(**ledger) for ledger in fields["ledgers"])})


def _fields(value: PublishedPartition | LedgerInfo) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__slots__}


def pack_catalog(packed_partitions: Iterable[bytes]) -> bytes:
    return b"[" + b",\n".join(packed_partitions) + b"]"


def unpack_catalog(catalog: bytes) -> list[PublishedPartition]:
    return [PublishedPartition.unpack(fields) for fields in json.loads(catalog)]
