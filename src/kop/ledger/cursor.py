"""Non-durable cursors: places in a log that are kept in memory only, and can always be found again by offset."""

from kop.errors import DamageError, LedgerGoneError, MalformedError, OffsetOutOfRangeError
from kop.ledger.chain import LedgerInfo, ledger_holding
from kop.ledger.entry import select_entries
from kop.ledger.index import INDEX_INTERVAL, LedgerIndex, Point
from kop.ledger.managed import ManagedLedger
from kop.ledger.open_ledger import OpenLedger

NO_STOP = 2**63 - 1
_NOTHING = memoryview(b"")
_MAX_RESTING_PLACES = 16


class Cursors:
    """Remembers where a log's latest reads ended, so that a reader who comes back needs no index."""

    def __init__(self, log: ManagedLedger) -> None:
        self.log = log
        self.resting_places: dict[int, tuple[int, int]] = {}  # Offset to ledger id and position.
        self.reindexed: set[int] = set()  # Damage is put down to a ledger's index only once.
        self._waited_at = -1
        self._waited_in: OpenLedger | None = None

    def at(self, offset: int, stop_at: int = NO_STOP) -> "Cursor":
        return Cursor(self, offset, stop_at)

    def rest(self, offset: int, ledger_id: int, position: int) -> None:
        places = self.resting_places
        places[offset] = (ledger_id, position)
        if len(places) > _MAX_RESTING_PLACES:
            del places[next(iter(places))]

    def wait_at_end(self) -> None:
        """A reader has reached the log's end, so what comes next is kept in memory for it."""
        log = self.log
        if log.open_ledger is not None and log.error is None:
            log.open_ledger.tail.want()
            if log.end_offset != self._waited_at or log.open_ledger is not self._waited_in:
                self._waited_at, self._waited_in = log.end_offset, log.open_ledger
                self.rest(log.end_offset, log.open_ledger.info.ledger_id, log.open_ledger.confirmed_length)

    def index_in_memory(self, ledger: LedgerInfo) -> LedgerIndex | None:
        open_ledger = self.log.open_ledger
        if open_ledger is not None and open_ledger.info.ledger_id == ledger.ledger_id:
            return open_ledger.index
        return self.log.context.indexes.cached(ledger.ledger_id)

    async def index(self, ledger: LedgerInfo) -> LedgerIndex:
        return self.index_in_memory(ledger) or await self.log.context.indexes.load(ledger)


class Cursor:
    """Each read returns frames of one ledger, from the entry that holds `offset`, and moves `offset` past them.

    It returns nothing at the log's end, at `stop_at`, or if the next payload exceeds `max_bytes` and `at_least_one`
    is false. It raises OffsetOutOfRangeError, or StorageError.
    """

    def __init__(self, cursors: Cursors, offset: int, stop_at: int) -> None:
        self._stop_at = stop_at
        self._cursors = cursors
        self._log = cursors.log
        self.offset = offset

    def has_entries(self) -> bool:
        return self._ledger() is not None

    def read_nowait(self, max_bytes: int, at_least_one: bool = True) -> memoryview | None:
        """Returns None if the read has to wait for storage."""
        ledger = self._ledger()
        if ledger is None:
            return _NOTHING
        start = self._resting_place(ledger)
        if start is None:
            index = self._cursors.index_in_memory(ledger)
            if index is None:
                return None
            start = index.find_offset(self.offset)
        size = _read_size(ledger, start, self.offset, max_bytes)
        frames = self._from_tail(ledger, start.position, size)
        if frames is None:
            frames = self._log.context.store.read_nowait(ledger.ledger_id, start.position, size)
        if frames is None:
            return None
        try:
            entries, following = self._select(ledger, start, frames, max_bytes, at_least_one)
        except DamageError:
            return None  # A full read finds out whether the index or the ledger is at fault.
        return entries if entries or following.position < start.position + len(frames) else None

    async def read(self, max_bytes: int, at_least_one: bool = True) -> memoryview:
        while (ledger := self._ledger()) is not None:
            try:
                return await self._read(ledger, max_bytes, at_least_one)
            except LedgerGoneError:
                if self._ledger() is ledger:
                    raise
        return _NOTHING

    async def _read(self, ledger: LedgerInfo, max_bytes: int, at_least_one: bool) -> memoryview:
        if start := self._resting_place(ledger):
            return await self._read_from(ledger, start, max_bytes, at_least_one)
        start = (await self._cursors.index(ledger)).find_offset(self.offset)
        try:
            return await self._read_from(ledger, start, max_bytes, at_least_one)
        except DamageError:
            if not ledger.sealed or ledger.ledger_id in self._cursors.reindexed:
                raise
            self._cursors.reindexed.add(ledger.ledger_id)
            start = (await self._log.context.indexes.load(ledger, rebuild=True)).find_offset(self.offset)
            return await self._read_from(ledger, start, max_bytes, at_least_one)

    async def _read_from(self, ledger: LedgerInfo, start: Point, max_bytes: int, at_least_one: bool) -> memoryview:
        while True:
            size = _read_size(ledger, start, self.offset, max_bytes)
            whole_first = at_least_one or start.offset < self.offset
            frames = await self._log.context.store.read(ledger.ledger_id, start.position, size, whole_first)
            entries, following = self._select(ledger, start, frames, max_bytes, at_least_one)
            if entries or following == start:
                return entries
            start = following

    def _ledger(self) -> LedgerInfo | None:
        log = self._log
        if not log.start_offset <= self.offset <= log.end_offset:
            raise OffsetOutOfRangeError(
                f"Offset {self.offset} is outside the log, from {log.start_offset} to {log.end_offset}."
            )
        if self.offset < log.end_offset:
            return ledger_holding(log.chain.ledgers, self.offset) if self.offset < self._stop_at else None
        self._cursors.wait_at_end()
        return None

    def _resting_place(self, ledger: LedgerInfo) -> Point | None:
        if self.offset == ledger.first_offset:
            return Point(self.offset, 0)
        place = self._cursors.resting_places.get(self.offset)
        return Point(self.offset, place[1]) if place and place[0] == ledger.ledger_id else None

    def _from_tail(self, ledger: LedgerInfo, position: int, size: int) -> memoryview | None:
        open_ledger = self._log.open_ledger
        if open_ledger is None or open_ledger.info is not ledger or position + size < ledger.length:
            return None
        return open_ledger.tail.read(position, ledger.length)

    def _select(
        self, ledger: LedgerInfo, start: Point, frames: memoryview, max_bytes: int, at_least_one: bool
    ) -> tuple[memoryview, Point]:
        try:
            first, end, next_offset = select_entries(
                frames, start.offset, self.offset, self._stop_at, max_bytes, at_least_one
            )
        except MalformedError as error:
            raise DamageError(
                f"Ledger {ledger.ledger_id} is damaged after position {start.position}: {error}."
            ) from error
        if end > first:
            self.offset = next_offset
            self._cursors.rest(next_offset, ledger.ledger_id, start.position + end)
        return frames[first:end], Point(next_offset, start.position + end)


def _read_size(ledger: LedgerInfo, start: Point, offset: int, max_bytes: int) -> int:
    """How much to read for about `max_bytes` of payload. Entry headers come on top, and more so for small entries."""
    wanted = max_bytes + min(max_bytes, INDEX_INTERVAL) + 256
    if start.offset < offset:
        wanted += INDEX_INTERVAL
    return min(wanted, ledger.length - start.position)
