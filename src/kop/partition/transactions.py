"""The transactions that one partition has records of: which are open, and which were aborted."""

from array import array
from bisect import bisect_left
from struct import Struct
from typing import NamedTuple, Self

from kop.errors import InvalidTransactionStateError, LimitError
from kop.formats import pack_int64s, unpack_int64s
from kop.ledger.catalog import AbortedRange
from kop.records.markers import Marker
from kop.records.reader import Reader

_OPEN = Struct(">qhq")
_COUNTS = Struct(">II")
_COLUMNS = 4


class OpenTransaction(NamedTuple):
    epoch: int
    first_offset: int


class Transactions:
    def __init__(self) -> None:
        self.open: dict[int, OpenTransaction] = {}  # By producer id, oldest first.
        # The first offsets of open transactions, and of those whose marker is not durable yet, in order.
        self.unstable: dict[int, None] = {}
        # Aborted transactions in the order of their markers. None after one starts before its `floor`.
        self._producer_ids, self._first_offsets, self._last_offsets, self._floors = (
            array("q") for _ in range(_COLUMNS)
        )

    def stable_offset(self, durable_end: int) -> int:
        return min(next(iter(self.unstable)), durable_end) if self.unstable else durable_end

    def is_open(self, producer_id: int, epoch: int) -> bool:
        return producer_id in self.open and self.open[producer_id].epoch == epoch

    def check_outside(self, producer_id: int) -> None:
        if producer_id in self.open:
            raise InvalidTransactionStateError(f"Producer {producer_id} has a transaction open, and wrote outside it.")

    def check_room(self, producer_id: int, max_aborted: int) -> None:
        """Before a transactional write. Aborted ones are kept in memory, and are part of each snapshot and catalog."""
        if len(self._floors) >= max_aborted and producer_id not in self.open:
            raise LimitError(
                f"The partition holds maxAbortedTransactionsPerPartition={max_aborted} aborted transactions. "
                "It takes new ones once retention or compaction has removed some."
            )

    def write(self, producer_id: int, epoch: int, offset: int) -> None:
        if producer_id not in self.open:
            self.open[producer_id] = OpenTransaction(epoch, offset)
            self.unstable[offset] = None

    def end(self, marker: Marker, offset: int) -> int | None:
        """Returns the transaction's first offset, to `settle` once the marker is durable; None if it wrote nothing."""
        ended = self.open.pop(marker.producer_id, None)
        if ended is None:
            return None
        if not marker.commit:
            self._producer_ids.append(marker.producer_id)
            self._first_offsets.append(ended.first_offset)
            self._last_offsets.append(offset)
            self._floors.append(next(iter(self.open.values())).first_offset if self.open else offset)
        return ended.first_offset

    def settle(self, first_offset: int | None) -> None:
        if first_offset is not None:
            del self.unstable[first_offset]

    def aborted_between(self, start_offset: int, end_offset: int) -> list[AbortedRange]:
        """Those that end at or after the start, and begin before the end."""
        found = []
        for at in range(bisect_left(self._last_offsets, start_offset), len(self._last_offsets)):
            if self._first_offsets[at] < end_offset:
                found.append(AbortedRange(self._producer_ids[at], self._first_offsets[at], self._last_offsets[at]))
            if self._floors[at] >= end_offset:
                break
        return found

    def aborted_columns(self, end_offset: int) -> "list[array[int]]":
        """The fields of every `AbortedRange` whose marker lies before the offset."""
        count = bisect_left(self._last_offsets, end_offset)
        return [column[:count] for column in (self._producer_ids, self._first_offsets, self._last_offsets)]

    def forget_aborted_before(self, offset: int) -> None:
        count = bisect_left(self._last_offsets, offset)
        for column in self._columns():
            del column[:count]

    def forget_all(self) -> None:
        """For a log that has skipped offsets, which may have held markers."""
        self.open.clear()
        self.unstable.clear()
        self.forget_aborted_before(2**63 - 1)

    def pack(self) -> bytes:
        opened = (_OPEN.pack(producer_id, *each) for producer_id, each in self.open.items())
        return b"".join([_COUNTS.pack(len(self.open), len(self._floors)), *opened, pack_int64s(self._columns())])

    @classmethod
    def unpack(cls, reader: Reader) -> Self:
        transactions = cls()
        open_count, aborted_count = _COUNTS.unpack(reader.take(_COUNTS.size))
        for opened in _OPEN.iter_unpack(reader.take(open_count * _OPEN.size)):
            transactions.write(*opened)
        stored = unpack_int64s(reader.take(aborted_count * _COLUMNS * 8), _COLUMNS)
        for column, values in zip(transactions._columns(), stored, strict=True):
            column.extend(values)
        return transactions

    def _columns(self) -> "tuple[array[int], ...]":
        return self._producer_ids, self._first_offsets, self._last_offsets, self._floors
