"""Background work that has an owner: it is logged when it fails, and ended when the owner closes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from kop.errors import StorageError
from kop.system.clock import Clock

T = TypeVar("T")
log = logging.getLogger(__name__)


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._sleepers: set[asyncio.Event] = set()
        self.stopping = False

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.get_running_loop().create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def repeat(self, what: str, clock: Clock, interval_ms: float, work: Callable[[], Awaitable[None]]) -> None:
        """Runs `work` after every interval. A storage failure is logged when it begins, not at each attempt."""

        async def run() -> None:
            failing = False
            while await self.pause(clock, interval_ms):
                try:
                    await work()
                    failing = False
                except Exception as error:
                    if not failing:
                        unexpected = not isinstance(error, StorageError)
                        log.error("%s failed and will be tried again: %s", what, error, exc_info=unexpected)
                    failing = True

        self.start(run())

    async def pause(self, clock: Clock, delay_ms: float) -> bool:
        """Waits, and returns whether to go on. Stopping cuts the wait short."""
        if not self.stopping:
            woken = asyncio.Event()
            timer = clock.call_later(delay_ms, woken.set)
            self._sleepers.add(woken)
            await woken.wait()
            self._sleepers.discard(woken)
            timer.cancel()
        return not self.stopping

    async def stop(self) -> None:
        """Lets running work finish. Cancelling it could lose the outcome of a write that a thread is still making."""
        self.stopping = True
        for sleeper in self._sleepers:
            sleeper.set()
        while self._running:
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and task.exception() is not None:
            log.error("Background work failed", exc_info=task.exception())


class Pace:
    """Lets the loop run during long work that never waits. It counts steps, not time, so a simulation repeats."""

    STEPS_PER_TURN = 500

    def __init__(self) -> None:
        self._steps = 0

    async def step(self) -> None:
        self._steps += 1
        if self._steps >= self.STEPS_PER_TURN:
            self._steps = 0
            await asyncio.sleep(0)


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int = 64) -> None:
    """Does all the work, a few items at a time, and then raises the first error, if any."""
    queued = list(items)
    remaining = iter(queued)
    errors: list[Exception] = []

    async def drain() -> None:
        for count, item in enumerate(remaining, 1):
            try:
                await work(item)
            except Exception as error:
                errors.append(error)
            if count % 16 == 0:
                await asyncio.sleep(0)  # Work that never waits must still let the loop run.

    await asyncio.gather(*(drain() for _ in range(min(at_once, len(queued)))))
    if errors:
        raise errors[0]
