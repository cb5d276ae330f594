"""Sees every stall of the event loop, by a timer that is due too often for one to pass between two of its runs."""

from kop.histogram import Histogram
from kop.system.clock import Clock, Timer

INTERVAL_MS = 10
WINDOW_MS = 60_000


class LoopWatch:
    """The first scrape starts it, so that a broker which nobody monitors is not woken for it."""

    def __init__(self, clock: Clock) -> None:
        self.delays = Histogram()
        """How late the timer ran. Requests that arrived meanwhile waited as long."""
        self._clock = clock
        self._timer: Timer | None = None
        self._last_run_ms = self._window_began_ms = 0
        self._longest_ms = self._longest_before_ms = 0

    @property
    def longest_stall_seconds(self) -> float:
        """The longest time between two runs, in this window and the one before. No stall was longer."""
        return max(self._longest_ms, self._longest_before_ms) / 1000

    def start(self) -> None:
        """It may be called again."""
        if self._timer is None:
            self._last_run_ms = self._window_began_ms = self._clock.monotonic_ms()
            self._timer = self._clock.call_later(INTERVAL_MS, self._run)

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _run(self) -> None:
        now_ms = self._clock.monotonic_ms()
        gap_ms, self._last_run_ms = now_ms - self._last_run_ms, now_ms
        self.delays.observe(max(0, gap_ms - INTERVAL_MS) / 1000)
        if now_ms - self._window_began_ms >= WINDOW_MS:
            self._window_began_ms, self._longest_before_ms, self._longest_ms = now_ms, self._longest_ms, 0
        self._longest_ms = max(self._longest_ms, gap_ms)
        self._timer = self._clock.call_later(INTERVAL_MS, self._run)
