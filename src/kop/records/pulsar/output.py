# cython: wraparound=False, initializedcheck=False
"""A growing buffer that takes long runs of bytes from a Reader."""

from mmap import MAP_PRIVATE, mmap

from kop.records.copying import copy_bytes
from kop.records.reader import Reader
from kop.records.threads import let_other_threads_run

_MAPPED_FROM = 8 * 1024 * 1024  # Zeroing a bytearray would touch every page at once, with the interpreter locked.
_MAX_FIRST_CAPACITY = 64 * 1024 * 1024  # The expected size may be no more than a stored entry's claim.


class Output:
    def __init__(self, capacity: int) -> None:
        self._allocate(min(capacity, _MAX_FIRST_CAPACITY))
        self.size = 0

    def reserve(self, size: int) -> int:
        """Adds bytes that are to be filled in, and returns where they start."""
        at = self.size
        if size > len(self.data) - at:
            self._grow(max(at + size, 2 * at))
        self.size = at + size
        if (at ^ self.size) >> 16:  # Every 64 KiB, since a large conversion runs beside the event loop.
            let_other_threads_run()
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
        at = self.reserve(uvarint_size(value))
        while value > 127:
            self.data[at] = value & 127 | 128
            value >>= 7
            at += 1
        self.data[at] = value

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

    def _grow(self, capacity: int) -> None:
        written = self.written(0)
        self._allocate(capacity)
        self.view[: self.size] = written

    def _allocate(self, capacity: int) -> None:
        self.view = memoryview(bytearray(capacity) if capacity < _MAPPED_FROM else mmap(-1, capacity, MAP_PRIVATE))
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
