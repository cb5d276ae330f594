"""A ledger's sparse index, by offset and by time. It can be rebuilt from the entries and is never trusted over them."""

from array import array
from bisect import bisect_left, bisect_right
from typing import NamedTuple, Self

from kop import formats
from kop.errors import MalformedError
from kop.formats import pack_int64s, unpack_int64s
from kop.ledger.entry import EntryScanner

INDEX_INTERVAL = 32 * 1024
"""Every entry starts less than this many bytes after a point, except where a sketch has stood in for the points."""
_SKETCHED = (0, 1, 2, 4, 8, 16, 32, *range(64, 5000, 64))  # Counted back from the last point, over 150 MB or more.


class Point(NamedTuple):
    """Where an entry starts."""

    offset: int
    position: int


class LedgerIndex:
    def __init__(self, first_offset: int) -> None:
        self._offsets = array("q", [first_offset])
        self._positions = array("q", [0])
        self._earlier_timestamps = array("q", [-1])  # The latest timestamp before each point, so it never falls.
        self.next_point_at = INDEX_INTERVAL

    @property
    def size(self) -> int:
        return 24 * len(self._offsets)

    def add_point(self, offset: int, position: int, earlier_timestamp: int) -> None:
        self._offsets.append(offset)
        self._positions.append(position)
        self._earlier_timestamps.append(earlier_timestamp)
        self.next_point_at = position + INDEX_INTERVAL

    def find_offset(self, offset: int) -> Point:
        """The last point at or before the offset."""
        return self._point(bisect_right(self._offsets, offset) - 1)

    def find_time(self, timestamp: int) -> Point:
        """The last point before which every record is earlier than the timestamp."""
        return self._point(bisect_left(self._earlier_timestamps, timestamp) - 1)

    def sketch(self) -> "LedgerIndex":
        """A few of the later points, closest together at the end, where most readers are."""
        numbers = sorted({max(len(self._offsets) - 1 - back, 0) for back in _SKETCHED})
        sketch = LedgerIndex(0)
        sketch._offsets, sketch._positions, sketch._earlier_timestamps = (
            array("q", [column[number] for number in numbers])
            for column in (self._offsets, self._positions, self._earlier_timestamps)
        )
        return sketch

    def extend(self, sketch: "LedgerIndex") -> None:
        """Takes the later points of a sketch, unless it starts after this index ends: the gap could be of any size."""
        if sketch._positions[0] <= self._positions[-1]:
            for number in range(bisect_right(sketch._positions, self._positions[-1]), len(sketch._positions)):
                self.add_point(sketch._offsets[number], sketch._positions[number], sketch._earlier_timestamps[number])

    def _point(self, number: int) -> Point:
        number = max(number, 0)
        return Point(self._offsets[number], self._positions[number])

    def pack(self) -> bytes:
        return formats.LEDGER_INDEX.pack(pack_int64s((self._offsets, self._positions, self._earlier_timestamps)))

    @classmethod
    def unpack(cls, data: bytes, length: int, where: str) -> Self:
        """Keeps the points that lie within the ledger's `length`. Raises DamageError."""
        with formats.LEDGER_INDEX.reading(data, where) as body:
            offsets, positions, timestamps = unpack_int64s(body, 3)
            if not offsets or not 0 <= min(positions) <= max(positions) < 2**62:
                raise ValueError("it has no point, or one that no ledger has")
        kept = max(bisect_left(positions, length), 1)
        index = cls(0)
        index._offsets, index._positions, index._earlier_timestamps = (
            offsets[:kept],
            positions[:kept],
            timestamps[:kept],
        )
        index.next_point_at = index._positions[-1] + INDEX_INTERVAL
        return index


class IndexBuilder:
    """Extends an index from its last point on, and learns from the entries how the ledger ends."""

    def __init__(self, index: LedgerIndex) -> None:
        self.index = index
        self.end_offset = index._offsets[-1]
        self.position = index._positions[-1]
        self.max_timestamp = index._earlier_timestamps[-1]
        self.last_append_ms = 0

    def add_frames(self, frames: memoryview) -> None:
        entries = EntryScanner(frames)
        while entries.next_entry():
            if entries.first_offset != self.end_offset:
                raise MalformedError(
                    f"an entry starts at offset {entries.first_offset}, where {self.end_offset} belongs"
                )
            if self.position >= self.index.next_point_at:
                self.index.add_point(self.end_offset, self.position, self.max_timestamp)
            self.position += entries.frame_end - entries.frame_start
            self.end_offset = entries.last_offset + 1
            self.max_timestamp = max(self.max_timestamp, entries.max_timestamp)
            self.last_append_ms = entries.publish_time
