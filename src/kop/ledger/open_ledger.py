"""The one ledger of a log that takes writes."""

from kop.ledger.chain import LedgerInfo
from kop.ledger.context import LedgerContext, Rollover
from kop.ledger.frames import FRAME_HEADER_SIZE
from kop.ledger.index import LedgerIndex
from kop.ledger.store import LedgerWriter
from kop.ledger.tail_cache import TailCache

_QUICK_TO_SEAL_BYTES = 8 * 1024 * 1024


class _Mark:
    """What the ledger will be once an entry is confirmed."""

    length: int
    end_offset: int
    max_timestamp: int
    append_ms: int


class OpenLedger:
    def __init__(self, writer: LedgerWriter, info: LedgerInfo, rollover: Rollover, context: LedgerContext) -> None:
        self.writer = writer
        self._write = writer.append
        self.info = info
        self.index = LedgerIndex(info.first_offset)
        self.tail = TailCache(context.tail_caches)
        self.set_rollover(rollover)
        self._created_ms = info.created_ms
        self._length = 0
        self._entries = 0
        self._full = False
        self._max_timestamp = -1
        self._unconfirmed: list[_Mark] = []
        self._next_point_at = self.index.next_point_at
        self.end_offset, self.confirmed_length = info.end_offset, info.length
        """As in `info`."""

    def set_rollover(self, rollover: Rollover) -> None:
        self._max_bytes, self._max_entries = rollover.max_bytes, rollover.max_entries
        self._min_age_ms, self._max_age_ms = rollover.min_age_ms, rollover.max_age_ms

    def append(
        self, head: bytes, payload: memoryview, checksum: int, offset: int, span: int, timestamp: int, now_ms: int
    ) -> None:
        position = self._length
        if position >= self._next_point_at:
            self.index.add_point(offset, position, self._max_timestamp)
            self._next_point_at = self.index.next_point_at
        frame = self._write(head, payload, checksum)
        if self.tail.filling:
            self.tail.add(position, frame)
        if timestamp > self._max_timestamp:
            self._max_timestamp = timestamp
        self._entries += 1
        self._length = position + FRAME_HEADER_SIZE + len(head) + len(payload)
        mark = _Mark.__new__(_Mark)
        mark.length, mark.end_offset = self._length, offset + span
        mark.max_timestamp, mark.append_ms = self._max_timestamp, now_ms
        self._unconfirmed.append(mark)

    def confirm(self, length: int) -> int:
        """Returns how many more bytes that confirms."""
        before, count = self.confirmed_length, 0
        while self.confirmed_length < length:
            mark = self._unconfirmed[count]
            self.confirmed_length, self.end_offset = mark.length, mark.end_offset
            count += 1
        if count:
            info = self.info
            info.length, info.end_offset = mark.length, mark.end_offset
            info.max_timestamp, info.last_append_ms = mark.max_timestamp, mark.append_ms
            del self._unconfirmed[:count]
        return length - before

    @property
    def is_quick_to_seal(self) -> bool:
        """If not, the ledger takes appends past its limit while most of it is synced, so that producers never stall."""
        return self._length < _QUICK_TO_SEAL_BYTES

    def is_full(self, now_ms: int) -> bool:
        """Once true, it stays true, even if the clock is set back."""
        age_ms = now_ms - self._created_ms
        self._full = self._full or (
            self._length >= self._max_bytes
            or age_ms >= self._max_age_ms
            or (self._entries >= self._max_entries and age_ms >= self._min_age_ms)
        )
        return self._full
