"""An event loop, a clock and workers that run on virtual time."""

import asyncio
from collections import deque
from contextlib import suppress

from kop.system.clock import Clock
from kop.system.worker import Worker
from tests.support.simulation.faults import Crash

_EPOCH_MS = 1_700_000_000_000


class VirtualLoop(asyncio.BaseEventLoop):
    """Where a real loop would wait for its next timer, this one jumps to it."""

    def __init__(self, now_s):
        super().__init__()
        self._now_s = now_s
        self._selector = self

    def time(self):
        return self._now_s

    def call_at(self, when, callback, *arguments, context=None):
        self._now_s += 1e-7  # Timers with equal delays fire in the order of their making, as on a real loop.
        return super().call_at(when, callback, *arguments, context=context)

    def select(self, timeout):
        assert timeout is not None, "deadlock: every task waits, and no timer is set"
        self._now_s += timeout

    def _process_events(self, _events):
        """There are no sockets."""

    def _write_to_self(self):
        """There is no other thread to be woken by. An abandoned generator's finalizer comes this way."""

    def discard(self):
        """Unwinds every task now. Left to the garbage collector, their `finally` blocks would run in a later life."""
        self.set_exception_handler(lambda _loop, _context: None)
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self._turn()
        self._turn()
        self.close()

    def _turn(self):
        self.stop()
        with suppress(Crash):
            self.run_forever()


class VirtualClock(Clock):
    def __init__(self, loop):
        self._loop = loop

    def now_ms(self):
        return _EPOCH_MS + self.monotonic_ms()

    def monotonic_ms(self):
        return int(self._loop.time() * 1000)


class SteppedWorker(Worker):
    """A job runs whole, at a seeded moment, and reports at a later one. Jobs of several threads overtake each other."""

    def __init__(self, faults, threads):
        self._faults = faults
        self._loop = asyncio.get_running_loop()
        self._idle_threads = threads
        self._typical_delay_s = faults.random.choice([0.0002, 0.002, 0.01])
        self._jobs = deque()
        self._reports = deque()
        self._unreported = 0
        self._all_reported = asyncio.Event()
        self._all_reported.set()
        self._is_closed = False

    def submit(self, job, done):
        assert not self._is_closed, "a closed worker would never run this job"
        self._unreported += 1
        self._all_reported.clear()
        self._jobs.append((job, done))
        self._dispatch()

    async def close(self):
        await self._all_reported.wait()
        self._is_closed = True

    def _dispatch(self):
        if self._jobs and self._idle_threads:
            self._idle_threads -= 1
            self._later(self._run, *self._jobs.popleft())

    def _later(self, step, *arguments):
        random = self._faults.random
        stall = 20 if random.random() < 0.02 else 1
        self._loop.call_later(random.random() * self._typical_delay_s * stall, step, *arguments)

    def _run(self, job, done):
        if self._faults.has_crashed:
            return
        try:
            self._reports.append((done, job(), None))
        except Exception as error:
            self._reports.append((done, None, error))
        self._later(self._report)
        self._idle_threads += 1
        self._dispatch()

    def _report(self):
        if not self._faults.has_crashed:
            done, result, error = self._reports.popleft()
            self._unreported -= 1
            if not self._unreported:
                self._all_reported.set()
            done(result, error)
