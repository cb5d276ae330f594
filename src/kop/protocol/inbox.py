"""A connection's received bytes, cut into frames without copying."""

from typing import NamedTuple

from kop.errors import MalformedError

_SMALLEST_BUFFER = 4096
_BUSY_BUFFER = 64 * 1024
_STREAMING_BUFFER = 1024 * 1024
_STREAMING_PLACES = 16

MAX_LOGIN_FRAME = 64 * 1024


class Framing(NamedTuple):
    """How one protocol's size-prefixed frames differ from another's, and its words for what is wrong with one."""

    protocol: str
    smallest_frame: int
    limit: str
    """What bounds a frame, with {} for the number."""
    tls_advice: str


class StreamingPlaces:
    """Only a few of a protocol's inboxes may grow far beyond their frames, which saves calls to the kernel."""

    def __init__(self) -> None:
        self.free = _STREAMING_PLACES


class Inbox:
    """The buffer grows with the bytes that arrive, never with the size that a frame claims."""

    def __init__(self, framing: Framing, max_frame_size: int, places: StreamingPlaces) -> None:
        self._framing = framing
        self._places = places
        self._has_place = False
        self._max_request_size = self._max_frame_size = max_frame_size
        self._min_frame_size = self._framing.smallest_frame
        self._buffer = memoryview(bytearray(_SMALLEST_BUFFER))
        self._data = self._buffer  # The same bytes, as a C array when compiled.
        self._start = 0
        self._end = 0
        self._awaited = 0  # The size of the incomplete frame at the start, prefix included.
        self._was_filled = False

    def __len__(self) -> int:
        return self._end - self._start

    def expect_login(self, *, bare: bool = False) -> None:
        """A bare SASL message has no request header."""
        self._min_frame_size, self._max_frame_size = 0 if bare else self._framing.smallest_frame, MAX_LOGIN_FRAME

    def expect_requests(self) -> None:
        self._min_frame_size, self._max_frame_size = self._framing.smallest_frame, self._max_request_size

    def space(self, frame_in_use: bool) -> memoryview:
        """Where to receive. While a frame is in use, no byte that has been handed out is overwritten."""
        held, capacity = self._end - self._start, len(self._buffer)
        if held == capacity:
            self._move(min(4 * capacity, max(self._awaited + _SMALLEST_BUFFER, 2 * capacity)))
        elif self._was_filled and capacity < _STREAMING_BUFFER and (capacity < _BUSY_BUFFER or self._take_place()):
            self._move(4 * capacity)
        elif frame_in_use:
            if self._end == capacity:
                self._move(capacity)
        elif not held:
            self._start = self._end = 0
        elif self._start and (held <= capacity // 16 or self._start + max(self._awaited, held + 1) > capacity):
            self._buffer[:held] = self._buffer[self._start : self._end]
            self._start, self._end = 0, held
        return self._buffer[self._end :] if self._end else self._buffer

    def received(self, size: int) -> None:
        self._end += size
        self._was_filled = self._end == len(self._buffer) and 2 * size > len(self._buffer)

    def next_frame(self) -> memoryview | None:
        """Raises MalformedError as soon as a size prefix is impossible."""
        start = self._start + 4
        if start > self._end:
            return None
        size = (self._data[self._start] ^ 128) - 128  # It is signed.
        for at in range(self._start + 1, start):
            size = size * 256 + self._data[at]
        if not self._min_frame_size <= size <= self._max_frame_size:
            raise MalformedError(self._explain(size))
        if start + size > self._end:
            self._awaited = 4 + size
            return None
        self._start, self._awaited = start + size, 0
        return self._buffer[start : start + size]

    def shrink(self) -> None:
        """Gives back the memory of a connection that has gone quiet."""
        if len(self) <= _SMALLEST_BUFFER // 2 and len(self._buffer) > _SMALLEST_BUFFER:
            self._move(_SMALLEST_BUFFER)
            self._places.free += self._has_place
            self._has_place = False

    def discard(self) -> None:
        """A closed connection waits for the garbage collector, which counts objects and not their bytes."""
        self._start = self._end
        self.shrink()

    def _take_place(self) -> bool:
        if not self._has_place and self._places.free:
            self._places.free -= 1
            self._has_place = True
        return self._has_place

    def _move(self, capacity: int) -> None:
        held = self._buffer[self._start : self._end]
        self._buffer = memoryview(bytearray(capacity))
        self._buffer[: len(held)] = held
        self._data = self._buffer
        self._start, self._end, self._was_filled = 0, len(held), False

    def _explain(self, size: int) -> str:
        prefix = bytes(self._buffer[self._start : self._start + 4])
        if prefix.startswith(b"\x16\x03"):
            return f"it sent a TLS hello, but {self._framing.tls_advice}"
        if prefix in (b"GET ", b"POST", b"PUT ", b"HEAD", b"DELE", b"OPTI", b"PATC", b"CONN", b"PRI "):
            return f"it sent an HTTP request, but this port speaks the {self._framing.protocol} protocol"
        if size > self._max_request_size:
            return f"a request of {size} bytes is more than {self._framing.limit.format(self._max_request_size)}"
        if size > self._max_frame_size:
            return f"a request of {size} bytes is more than the {self._max_frame_size} allowed during a login"
        return f"a request cannot have {size} bytes"
