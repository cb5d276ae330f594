"""What the brokers of a cluster tell direct readers: the little about each log that its stored chain lacks.

Each broker process keeps its tips in pages of its own, so none can overwrite another's. A tip states facts about a
durable prefix of its log. So it stays true whatever becomes of its author, and readers take the one that is furthest.
"""

from array import array
from collections.abc import Iterable, Sequence
from struct import Struct
from typing import NamedTuple

from kop import formats
from kop.formats import pack_int64s, unpack_int64s
from kop.ledger.catalog import AbortedRange
from kop.ledger.chain import Chain, LedgerInfo
from kop.records.reader import Reader

PAGES = "/catalog"
_FIELDS = Struct(">16sI7qI")
_NO_LEDGER = LedgerInfo(-1, -1, 0, 0)


class Tip(NamedTuple):
    log_name: str
    epoch: int
    end_offset: int
    stable_offset: int
    ledger_id: int
    """It and the next three describe the last ledger."""
    length: int
    max_timestamp: int
    last_append_ms: int
    packed_aborted: memoryview

    @property
    def aborted(self) -> tuple[AbortedRange, ...]:
        return tuple(map(AbortedRange, *unpack_int64s(self.packed_aborted, len(AbortedRange._fields))))


def pack_tip(topic_id: bytes, index: int, chain: Chain, stable_offset: int, aborted: "Sequence[array[int]]") -> bytes:
    """The chain is its writer's, whose open ledger is up to date."""
    last, columns = chain.ledgers[-1] if chain.ledgers else _NO_LEDGER, pack_int64s(aborted)
    ledger = last.ledger_id, last.length, last.max_timestamp, last.last_append_ms
    return _FIELDS.pack(topic_id, index, chain.epoch, chain.end_offset, stable_offset, *ledger, len(columns)) + columns


def pack_page(tips: Iterable[bytes]) -> bytes:
    return formats.CATALOG_PAGE.pack(b"".join(tips))


def unpack_page(page: bytes, name: str) -> list[Tip]:
    """Raises DamageError."""
    with formats.CATALOG_PAGE.reading(page, f"{PAGES}/{name}") as body:
        reader, tips = Reader(memoryview(body)), []
        while reader.position < reader.end:
            topic_id, index, *numbers, size = _FIELDS.unpack(reader.take(_FIELDS.size))
            if size % (8 * len(AbortedRange._fields)):
                raise ValueError("an aborted range is cut short")
            tips.append(Tip._make((f"{topic_id.hex()}-{index}", *numbers, reader.take(size))))
        return tips
