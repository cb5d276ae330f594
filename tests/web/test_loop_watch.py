import pytest

from kop.web.metrics.loop_watch import INTERVAL_MS, WINDOW_MS, LoopWatch


class HandClock:
    """Holds one timer, which runs when the test lets the loop run."""

    def __init__(self):
        self.now = 5_000_000
        self.timer = None

    def monotonic_ms(self):
        return self.now

    def call_later(self, delay_ms, callback):
        assert self.timer is None
        self.timer = self.now + delay_ms, callback
        return self

    def cancel(self):
        self.timer = None

    def run_for(self, duration_ms):
        end = self.now + duration_ms
        while self.timer[0] <= end:
            (due, callback), self.timer = self.timer, None
            self.now = max(self.now, due)
            callback()
        self.now = end


def started():
    clock = HandClock()
    watch = LoopWatch(clock)
    watch.start()
    return clock, watch


@pytest.mark.parametrize("begins_ms", range(1000, 1000 + INTERVAL_MS, 3))
def test_a_stall_is_never_understated_whenever_it_begins(begins_ms):
    clock, watch = started()
    clock.run_for(begins_ms)
    assert watch.longest_stall_seconds == INTERVAL_MS / 1000
    clock.now += 101
    clock.run_for(1000)
    assert 0.101 <= watch.longest_stall_seconds <= 0.101 + INTERVAL_MS / 1000


@pytest.mark.parametrize("begins_ms", [0, WINDOW_MS - 600, WINDOW_MS - 100])
def test_a_stall_shows_for_at_least_one_window_and_at_most_two(begins_ms):
    clock, watch = started()
    clock.run_for(begins_ms)
    clock.now += 500
    clock.run_for(WINDOW_MS - 1)
    assert watch.longest_stall_seconds == 0.5
    clock.run_for(WINDOW_MS + 1)
    assert watch.longest_stall_seconds == INTERVAL_MS / 1000


def test_there_is_one_timer_from_the_first_start_until_the_stop():
    clock = HandClock()
    watch = LoopWatch(clock)
    assert clock.timer is None
    watch.start()
    watch.start()
    clock.run_for(100)
    assert sum(watch.delays.counts) == 100 // INTERVAL_MS
    watch.stop()
    assert clock.timer is None
