"""Those who wait for a log's appends to be durable, oldest first."""

from collections.abc import Callable

from kop.errors import StorageError

Waiter = Callable[[StorageError | None], None]


class Waiters:
    """Lists, not a deque, because compiled code reaches into a list without a call."""

    def __init__(self) -> None:
        self._end_offsets: list[int] = []
        self._waiters: list[Waiter] = []
        self._called = 0

    def add(self, end_offset: int, waiter: Waiter) -> None:
        self._end_offsets.append(end_offset)
        self._waiters.append(waiter)

    def settle(self, end_offset: int, error: StorageError | None) -> None:
        """Calls each that waits for no more than the offset. A waiter may add others, or settle the rest."""
        while self._called < len(self._waiters):
            awaited = self._end_offsets[self._called]
            if awaited > end_offset:
                break
            self._called += 1
            self._waiters[self._called - 1](error)
        if self._called:
            del self._end_offsets[: self._called], self._waiters[: self._called]
            self._called = 0
