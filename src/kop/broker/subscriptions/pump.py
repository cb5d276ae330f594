"""Runs a dispatcher: reads what it wants, and passes on what it deals. A subscription without consumers has none."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

from kop.broker.subscriptions import reading
from kop.broker.subscriptions.context import SubscriptionContext
from kop.broker.subscriptions.dispatcher import Dealt, Dispatcher
from kop.broker.subscriptions.reading import READ_SIZE, LogEntry, index_of
from kop.errors import DamageError, KopError, StorageError
from kop.partition.partition import Partition
from kop.system.clock import Timer
from kop.system.heavy_work import run_heavy

log = logging.getLogger(__name__)

RETRY_MS = 1000
_KEEP_WINDOW_MS = 1000
_LONGEST_TIMER_MS = 60_000  # Delivery times are wall time, which can jump.
_STEP_SIZE = 16 * 1024  # Once inflated, for entries that have to be.
_TURN_MS = 2
_TURN_SIZE = 256 * 1024


class Pump:
    def __init__(
        self,
        context: SubscriptionContext,
        partition: Partition,
        dispatcher: Dispatcher,
        cut_offset: int,
        before_turn: Callable[[], None],
        after_turn: Callable[[Dealt], None],
    ) -> None:
        self.dispatcher = dispatcher
        self.cut_offset = cut_offset
        """See `LogEntry.cut_at`. It is never past the position, so only the first entry of a step can hold it."""
        self.problem: str | None = None
        self._context = context
        self._clock = context.clock
        self._partition = partition
        self._before_turn = before_turn
        self._after_turn = after_turn
        self._window: list[LogEntry] = []  # The last read, so that a consumer with few permits costs no more reads.
        self._window_used_ms = 0
        self._read_size = READ_SIZE
        self._max_payload = context.settings.max_message_size
        self._reads = 0
        self._is_reading = False
        self._retry_at_ms = 0
        self._timer: tuple[int, Timer] | None = None
        self._is_stopped = False
        partition.watchers.add(self.wake)

    def wake(self, _size: int = 0) -> None:
        self._context.turns.ask(self._turn)

    def wake_after(self, delay_ms: int) -> None:
        """It may wake sooner, and then whoever still needs to asks again."""
        delay_ms = min(max(delay_ms, 0), _LONGEST_TIMER_MS)
        at_ms = self._clock.monotonic_ms() + delay_ms
        if self._timer is None or at_ms < self._timer[0]:
            self._cancel_timer()
            self._timer = (at_ms, self._clock.call_later(delay_ms, self._ring))

    def stop(self) -> None:
        self._is_stopped = True
        self._window = []  # Its closed consumers keep the pump until the garbage collector comes.
        self._partition.watchers.discard(self.wake)
        self._cancel_timer()

    def _ring(self) -> None:
        self._timer = None
        self.wake()

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer[1].cancel()
            self._timer = None

    def _turn(self) -> None:
        if self._is_stopped:
            return
        dealt: Dealt = {}
        try:
            self._before_turn()
            self._deal(dealt)
        except KopError as error:
            self._fail(error)
        finally:
            self._after_turn(dealt)
        if (due_ms := self.dispatcher.next_due_ms) is not None:
            self.wake_after(due_ms - self._clock.now_ms())
        if self._window:  # Consumers that take nothing must not hold memory.
            if (left_ms := self._window_used_ms + _KEEP_WINDOW_MS - self._clock.monotonic_ms()) > 0:
                self.wake_after(left_ms)
            else:
                self._window = []

    def _deal(self, dealt: Dealt) -> None:
        started_ms, now_ms, size = self._clock.monotonic_ms(), self._clock.now_ms(), 0
        while wanted := self._readable(self.dispatcher.wanted(now_ms)):
            if started_ms < self._retry_at_ms:
                self.wake_after(self._retry_at_ms - started_ms)
                return
            step, step_size = self._next_step(wanted)
            if not step:
                return
            try:
                self.dispatcher.deal(step, now_ms, dealt)
            finally:
                for entry in step:
                    entry.stored.release()
            self.problem, self._window_used_ms = None, self._clock.monotonic_ms()
            size += step_size
            if size >= _TURN_SIZE or self._clock.monotonic_ms() - started_ms >= _TURN_MS:
                self.wake()
                return

    def _readable(self, offsets: list[int]) -> list[int]:
        stable_offset = self._partition.stable_offset
        readable = [offset for offset in offsets if offset < stable_offset]
        if len(readable) < len(offsets):
            self._partition.cursors.wait_at_end()
            if not readable:
                self._window, self.problem = [], None
        return readable

    def _next_step(self, wanted: list[int]) -> tuple[list[LogEntry], int]:
        """Some entries from a wanted offset on, and their size. None at all if they have to be waited for."""
        places = [at for offset in wanted if (at := index_of(self._window, offset)) is not None]
        if not places and (self._is_reading or not self._read(wanted)):
            return [], 0
        first = end = min(places, default=0)
        window, size = self._window, 0
        window[first : first + 1] = [entry.cut_at(self.cut_offset) for entry in window[first : first + 1]]
        while end < len(window) and size < _STEP_SIZE:
            if (cost := window[end].cost()) is None:
                if end == first and not self._is_reading:
                    self._is_reading = True
                    self._context.tasks.start(self._keep_when_ready(partial(_prepared, window, first)))
                break
            size += cost
            end += 1
        return window[first:end], size

    def _read(self, wanted: list[int]) -> bool:
        """Every other read is for the hindmost, so that consumers meet and share reads, and none is starved."""
        self._reads += 1
        offset = min(wanted) if self._reads % 2 else wanted[self._reads // 2 % len(wanted)]
        entries = reading.read_nowait(self._partition, offset, self._read_size, self._max_payload)
        if entries is None:
            self._is_reading = True
            read = partial(reading.read, self._partition, offset, self._read_size, self._max_payload)
            self._context.tasks.start(self._keep_when_ready(read))
            return False
        self._keep(entries)
        return True

    async def _keep_when_ready(self, get_window: Callable[[], Awaitable[list[LogEntry]]]) -> None:
        try:
            window = await get_window()
            if not self._is_stopped:
                self._keep(window)
        except KopError as error:
            if not self._is_stopped:
                self._fail(error)
        finally:
            self._is_reading = False
            self.wake()

    def _keep(self, entries: list[LogEntry]) -> None:
        self._window, self._read_size = entries, min(2 * self._read_size, READ_SIZE)
        self._window_used_ms = self._clock.monotonic_ms()

    def _fail(self, error: KopError) -> None:
        """Nothing is skipped. The dispatcher goes on wanting the same offset, until a seek or a skip moves it."""
        self._window = []
        if isinstance(error, DamageError) and self._read_size > 1:
            self._read_size = 1  # The entries before the damaged one can still be delivered.
            self.wake()
            return
        if isinstance(error, DamageError):
            self._partition.report(error)
        elif str(error) != self.problem:
            level = logging.WARNING if isinstance(error, StorageError) else logging.ERROR
            log.log(level, "A subscription cannot read partition %r: %s", self._partition.label, error)
        self.problem = str(error)
        self._retry_at_ms = self._clock.monotonic_ms() + RETRY_MS
        self.wake_after(RETRY_MS)


async def _prepared(window: list[LogEntry], index: int) -> list[LogEntry]:
    await run_heavy(window[index].prepare)
    return window
