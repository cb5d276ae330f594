"""An event loop, a clock and workers that run on virtual time."""

import asyncio
import itertools
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from heapq import heappop, heappush

from kop.system.clock import Clock
from kop.system.worker import Worker
from tests.support.simulation.faults import Crash

_EPOCH_MS = 1_700_000_000_000
_MAX_TURNS_AT_ONE_MOMENT = 100_000


class _Call:
    """Stands in for asyncio's handles, which cost several times as much."""

    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback, arguments, context):
        self.callback = callback
        self.arguments = arguments
        self.context = copy_context() if context is None else context

    def cancel(self):
        self.callback = self.arguments = None


class VirtualLoop(asyncio.BaseEventLoop):
    """Where a real loop would wait for its next timer, this one jumps to it."""

    def __init__(self, now_s):
        super().__init__()
        self._now_s = now_s
        self._turns_at_this_moment = 0
        self._timers = []
        self._timer_numbers = itertools.count()  # Timers of one moment fire in the order of their making.

    def time(self):
        return self._now_s

    def call_soon(self, callback, *arguments, context=None):
        self._ready.append(call := _Call(callback, arguments, context))
        return call

    call_soon_threadsafe = call_soon  # An abandoned generator's finalizer comes this way.

    def call_later(self, delay, callback, *arguments, context=None):
        self._now_s += 1e-7  # So that even a loop of timers without delays lets time pass.
        call = _Call(callback, arguments, context)
        heappush(self._timers, (self._now_s + delay, next(self._timer_numbers), call))
        return call

    def call_at(self, when, callback, *arguments, context=None):
        return self.call_later(when - self._now_s, callback, *arguments, context=context)

    def _run_once(self):
        ready, timers = self._ready, self._timers
        if not ready and not self._stopping:
            assert timers, "deadlock: every task waits, and no timer is set"
            self._now_s = max(self._now_s, timers[0][0])
            self._turns_at_this_moment = 0
        self._turns_at_this_moment += 1
        assert self._turns_at_this_moment != _MAX_TURNS_AT_ONE_MOMENT, "livelock: the loop never comes to rest"
        while timers and timers[0][0] <= self._now_s:
            ready.append(heappop(timers)[2])
        for _ in range(len(ready)):
            call = ready.popleft()
            if call.callback is not None:
                try:
                    call.context.run(call.callback, *call.arguments)
                except (Exception, asyncio.CancelledError) as error:
                    self.call_exception_handler({"message": f"{call.callback} failed", "exception": error})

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
        self._all_reported = None
        self._is_closed = False

    def submit(self, job, done):
        assert not self._is_closed, "a closed worker would never run this job"
        self._unreported += 1
        self._jobs.append((job, done))
        self._dispatch()

    async def close(self):
        if self._unreported:
            self._all_reported = self._all_reported or asyncio.Event()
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
            if not self._unreported and self._all_reported:
                self._all_reported.set()
            done(result, error)
