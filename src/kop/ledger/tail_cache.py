"""The newest bytes of a ledger, kept in memory while someone is reading at its end."""

_MAX_BYTES_PER_LEDGER = 1024 * 1024


class TailCaches:
    """The budget that all tail caches share."""

    def __init__(self, max_bytes: int) -> None:
        self.free_bytes = max_bytes
        self.in_use: set[TailCache] = set()

    def drop_unread(self) -> None:
        """Frees each cache that nobody has asked for since the last call."""
        for cache in list(self.in_use):
            if cache.wanted:
                cache.wanted = False
            else:
                cache.close()


class TailCache:
    def __init__(self, caches: TailCaches) -> None:
        self._caches = caches
        self._bytes = bytearray()
        self._start = 0
        self.filling = False
        self.wanted = False

    def want(self) -> None:
        self.wanted = True
        if not self.filling:
            self.filling = True
            self._caches.in_use.add(self)

    def add(self, position: int, frame: bytes | None) -> None:
        """What it holds has no gaps, so it starts again after a frame that it was not given."""
        if frame is None:
            self._drop(len(self._bytes))
            return
        excess = max(len(self._bytes) - _MAX_BYTES_PER_LEDGER, -self._caches.free_bytes) + len(frame)
        if excess > len(self._bytes):
            self._drop(len(self._bytes))
            return
        if excess > 0:
            self._drop(excess)
        self._start = position - len(self._bytes)
        self._bytes += frame
        self._caches.free_bytes -= len(frame)

    def read(self, position: int, end: int) -> memoryview | None:
        if position < self._start or end > self._start + len(self._bytes):
            return None
        return memoryview(self._bytes[position - self._start : end - self._start])

    def close(self) -> None:
        self._drop(len(self._bytes))
        self.filling = False
        self._caches.in_use.discard(self)

    def _drop(self, size: int) -> None:
        del self._bytes[:size]
        self._start += size
        self._caches.free_bytes += size
