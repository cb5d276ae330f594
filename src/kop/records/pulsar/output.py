# cython: wraparound=False, initializedcheck=False
"""A growing buffer that takes long runs of bytes from a Reader."""

from kop.records.copying import copy_bytes, uncleared
from kop.records.reader import Reader
from kop.records.threads import let_other_threads_run

_MAX_FIRST_CAPACITY = 64 * 1024 * 1024  # The expected size may be no more than a stored entry's claim.
_TURN = 64 * 1024  # A large conversion runs beside the event loop, so it lets that run after so many bytes.
_LONGEST_VARINT = 10


class Output:
    def __init__(self, capacity: int) -> None:
        self._allocate(min(capacity, _MAX_FIRST_CAPACITY) + _LONGEST_VARINT)
        self.size = 0
        self._free_until = min(len(self.data), _TURN)

    def reserve(self, size: int) -> int:
        """Adds bytes that must be filled in, and returns where they start."""
        at = self.size
        if size > self._free_until - at:
            self._make_room(size)
        self.size = at + size
        return at

    def byte(self, value: int) -> None:
        at = self.reserve(1)
        self.data[at] = value

    def integer(self, value: int, size: int) -> None:
        self.integer_at(self.reserve(size), value, size)

    def integer_at(self, at: int, value: int, size: int) -> None:
        for index in range(size):
            self.data[at + index] = value >> (8 * (size - 1 - index)) & 255

    def uvarint(self, value: int) -> None:
        at = self.reserve(_LONGEST_VARINT)
        while value > 127:
            self.data[at] = value & 127 | 128
            value >>= 7
            at += 1
        self.data[at] = value
        self.size = at + 1

    def varint(self, value: int) -> None:
        self.uvarint(_zigzag(value))

    def field(self, key: int, value: int) -> None:
        """A protobuf varint, or the key and size of what is to follow."""
        self.uvarint(key)
        self.uvarint(value)

    def copy(self, source: Reader, start: int, size: int) -> None:
        at = self.reserve(size)
        copy_bytes(self.data, at, source.data, start, size)

    def raw(self, data: bytes) -> None:
        at = self.reserve(len(data))
        for index in range(len(data)):
            self.data[at + index] = data[index]

    def written(self, start: int) -> memoryview:
        return self.view[start : self.size]

    def _make_room(self, size: int) -> None:
        if size > len(self.data) - self.size:
            written = self.written(0)
            self._allocate(max(self.size + size, 2 * self.size))
            self.view[: self.size] = written
        self._free_until = min(len(self.data), self.size + _TURN)
        let_other_threads_run()

    def _allocate(self, capacity: int) -> None:
        self.view = memoryview(uncleared(capacity))
        self.data = self.view  # The same bytes, as a C array when compiled.


def uvarint_size(value: int) -> int:
    size = 1
    while value > 127:
        value >>= 7
        size += 1
    return size


def varint_size(value: int) -> int:
    return uvarint_size(_zigzag(value))


def sized(size: int) -> int:
    """What a key, value or record of a Kafka batch takes together with its length. Size -1 is null."""
    return uvarint_size(_zigzag(size)) + max(size, 0)


def _zigzag(value: int) -> int:
    magnitude = -(value + 1) if value < 0 else value
    return magnitude * 2 + (value < 0)
