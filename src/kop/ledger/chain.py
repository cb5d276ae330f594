"""The stored description of one log: its ledgers in order, and its epoch."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Self

from kop import formats
from kop.metadata.keys import CHAINS
from kop.metadata.store import MetadataStore

_first_offset = attrgetter("first_offset")


@dataclass(frozen=True)
class OffloadedCopy:
    """Objects in S3 that hold all of a sealed ledger, and have been read back. They never change."""

    bucket: str
    prefix: str
    length: int
    block_size: int
    offloaded_ms: int
    is_only_copy: bool = False
    """The first copy, on disk or on bookies, has been deleted or is about to be."""


@dataclass(slots=True)
class LedgerInfo:
    """Describes confirmed entries only. For a ledger that is not sealed, the stored copy lags behind."""

    ledger_id: int
    epoch: int
    first_offset: int
    end_offset: int
    length: int = 0
    max_timestamp: int = -1
    last_append_ms: int = 0
    sealed: bool = False
    created_ms: int = 0
    delete_horizon_ms: int | None = None
    """When compaction may next drop a tombstone or a marker of this ledger."""
    offloaded: OffloadedCopy | None = field(default=None, compare=False)
    """A ledger that moves is still the same ledger."""

    @property
    def has_first_copy(self) -> bool:
        """If not, it can be read only from S3."""
        return self.offloaded is None or not self.offloaded.is_only_copy

    @property
    def newest_ms(self) -> int:
        """Records without timestamps age from their append."""
        return self.max_timestamp if self.max_timestamp >= 0 else self.last_append_ms

    def fields(self) -> dict[str, object]:
        fields = {name: getattr(self, name) for name in self.__slots__ if name != "offloaded"}
        return fields if self.offloaded is None else fields | {"offloaded": vars(self.offloaded)}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        offloaded = fields.get("offloaded")
        return cls(**{**fields, "offloaded": offloaded and OffloadedCopy(**offloaded)})


@dataclass(frozen=True)
class Chain:
    epoch: int = -1
    start_offset: int = 0
    """It may lie inside the first ledger. It outlives the ledgers: with none left, the log starts and ends here."""
    ledgers: tuple[LedgerInfo, ...] = ()
    clean_offset: int = 0
    """Compaction has been through all that lies before it."""

    @property
    def end_offset(self) -> int:
        return self.ledgers[-1].end_offset if self.ledgers else self.start_offset

    @property
    def forgotten_history(self) -> tuple[int, int]:
        """If this changes during a read, the aborts of what was read may have been forgotten."""
        return self.start_offset, self.clean_offset

    def pack(self) -> bytes:
        return formats.LEDGER_LIST.pack(**{**vars(self), "ledgers": [ledger.fields() for ledger in self.ledgers]})

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.LEDGER_LIST.reading(data, where) as fields:
            return cls(**{**fields, "ledgers": tuple(map(LedgerInfo.from_fields, fields["ledgers"]))})


def chain_key(log_name: str) -> str:
    return f"{CHAINS}/{log_name}"


async def stored_chain(log_name: str, metadata: MetadataStore) -> Chain | None:
    """For those who do not write the log. None if it was never opened, or has been deleted."""
    stored = await metadata.get(chain_key(log_name))
    return None if stored is None else Chain.unpack(stored.value, chain_key(log_name))


def ledger_holding(ledgers: Sequence[LedgerInfo], offset: int) -> LedgerInfo:
    """The offset must lie within the ledgers."""
    return ledgers[bisect_right(ledgers, offset, key=_first_offset) - 1]
