# cython: wraparound=False, initializedcheck=False
"""Big-endian integers and varints, read from untrusted bytes and written back."""

from kop.errors import MalformedError
from kop.records.copying import bytes_between, put_bytes

_EMPTY_BUFFER = bytearray(256)


class Reader:
    """A position in a buffer. Reading past `end` raises MalformedError, before anything is allocated."""

    def __init__(self, view: memoryview) -> None:
        self.view = view
        self.data = view  # The same bytes, as a C array when compiled.
        self.position = 0
        self.end = len(view)

    def skip(self, size: int) -> int:
        """Moves past `size` bytes and returns where they start."""
        return self._skip(size)

    def _skip(self, size: int) -> int:
        """The C compiler inlines this, which is why the raise stands apart."""
        start = self.position
        if size < 0 or size > self.end - start:
            self._refuse(size)
        self.position = start + size
        return start

    def _refuse(self, size: int) -> None:
        raise MalformedError(f"a length of {size} does not fit the {self.end - self.position} bytes that follow it")

    def take(self, size: int) -> memoryview:
        start = self.skip(size)
        return self.view[start : start + size]

    def uint8(self) -> int:
        at = self.position
        if at >= self.end:
            raise MalformedError("the bytes end in the middle of a field")
        self.position = at + 1
        return self.data[at]

    def int8(self) -> int:
        value = self.uint8()
        return value - 256 if value > 127 else value

    def int16(self) -> int:
        at = self._skip(2)
        value = self.data[at] * 256 + self.data[at + 1]
        return value - 65536 if value > 32767 else value

    def uint32(self) -> int:
        return self._uint32_at(self._skip(4))

    def int32(self) -> int:
        return self._int32_at(self._skip(4))

    def int64(self) -> int:
        at = self._skip(8)
        return self._int32_at(at) * 65536 * 65536 + self._uint32_at(at + 4)

    def _uint32_at(self, at: int) -> int:
        value = self.data[at] * 256 + self.data[at + 1]
        return (value * 256 + self.data[at + 2]) * 256 + self.data[at + 3]

    def _int32_at(self, at: int) -> int:
        value = self._uint32_at(at)
        return value - (value >> 31 << 32)

    def uvarlong(self) -> int:
        start = self.position
        value = 0
        for group in range(min(self.end - start, 10)):
            byte = self.data[start + group]
            if group == 9 and byte > 1:
                break
            value |= (byte & 127) << (7 * group)
            if byte < 128:
                self.position = start + group + 1
                return value
        raise MalformedError("a varint is cut short, or is longer than 64 bits")

    def uvarint(self) -> int:
        start = self.position
        if self.end - start >= 2:  # Nearly every varint has one or two bytes.
            value = self.data[start]
            if value < 128:
                self.position = start + 1
                return value
            if self.data[start + 1] < 128:
                self.position = start + 2
                return value - 128 + self.data[start + 1] * 128
        value = self.uvarlong()
        if value >> 32 or self.position - start > 5:
            raise MalformedError("a varint is longer than 32 bits")
        return value

    def varint(self) -> int:
        value = self.uvarint()
        return -(value >> 1) - 1 if value & 1 else value >> 1

    def varlong(self) -> int:
        value = self.uvarlong()
        half = value >> 1
        return -half - 1 if value & 1 else half


class Writer:
    """Like the functions below, but into a buffer with room to spare, which is what the hot paths need.

    Compiled, `_memory` is a pointer. Each write is checked against the capacity by `reserve`, once for all its bytes.
    """

    def __init__(self) -> None:
        self._use(_EMPTY_BUFFER + b"")  # A copy, for half the cost of `bytearray()`.
        self.size = 0

    def integer(self, value: int, size: int) -> None:
        self._put(self._reserve(size), value, size)

    def integer_at(self, at: int, value: int, size: int) -> None:
        if not 0 <= at <= self._capacity - size:
            raise IndexError("an integer does not fit its buffer")
        self._put(at, value, size)

    def uvarint(self, value: int) -> None:
        at = self._reserve(10)
        memory = self._memory
        while value > 127:
            memory[at] = value & 127 | 128
            value >>= 7
            at += 1
        memory[at] = value
        self.size = at + 1

    def raw(self, data: bytes) -> None:
        size = len(data)
        at = self._reserve(size)
        put_bytes(self._memory, at, data, size)

    def reserve(self, size: int) -> int:
        """Adds bytes that are to be filled in, and returns where they start."""
        return self._reserve(size)

    def _reserve(self, size: int) -> int:
        at = self.size
        if at < 0 or not 0 <= size <= self._capacity - at:
            self._grow(size)
        self.size = at + size
        return at

    def _grow(self, size: int) -> None:
        if size < 0 or self.size < 0:
            raise IndexError("a buffer cannot have a negative size")
        self._use(self._buffer + bytes(self.size + size))

    def _use(self, buffer: bytearray) -> None:
        self._buffer, self._capacity = buffer, len(buffer)
        self._memory = buffer

    def _put(self, at: int, value: int, size: int) -> None:
        memory = self._memory
        while size > 0:
            size -= 1
            memory[at + size] = value & 255
            value >>= 8

    def copy(self, start: int) -> bytes:
        end = min(max(self.size, 0), self._capacity)
        return bytes_between(self._memory, min(max(start, 0), end), end)

    def take(self) -> bytes:
        """Returns what has been written, and starts again."""
        written = self.copy(0)
        self.size = 0
        return written


def put_uvarint(out: bytearray, value: int) -> None:
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)


def put_varint(out: bytearray, value: int) -> None:
    magnitude = -(value + 1) if value < 0 else value
    put_uvarint(out, magnitude * 2 + (value < 0))
