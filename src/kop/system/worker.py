"""Threads for blocking calls, so that the event loop never waits for the disk."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Job = Callable[[], Any]
Done = Callable[[Any, Exception | None], None]


class Worker(ABC):
    """Runs jobs off the loop. With one thread, jobs run and report in the order of submission."""

    @abstractmethod
    def submit(self, job: Job, done: Done) -> None:
        """Calls `done(result, error)` on the loop once the job has run."""

    @abstractmethod
    async def close(self) -> None:
        """Finishes the jobs submitted so far, then stops."""

    def run(self, job: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.submit(job, lambda result, error: settle(future, result, error))
        return future


def settle(future: asyncio.Future[T], result: T, error: BaseException | None) -> None:
    """Completes a future, unless whoever awaited it has been cancelled."""
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


class SharedJob:
    """A job of which one run serves all who asked before it began, such as the sync of a directory."""

    def __init__(self, worker: Worker, job: Job) -> None:
        self._worker = worker
        self._job = job
        self._asking: list[asyncio.Future[None]] = []
        self._is_busy = False

    def run(self) -> asyncio.Future[None]:
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._asking.append(future)
        if not self._is_busy:
            self._submit()
        return future

    def _submit(self) -> None:
        served, self._asking = self._asking, []
        self._is_busy = bool(served)

        def done(_result: Any, error: Exception | None) -> None:
            for future in served:
                settle(future, None, error)
            self._submit()

        if served:
            self._worker.submit(self._job, done)


class ThreadWorker(Worker):
    def __init__(self, name: str, threads: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Job | None, Done]] = SimpleQueue()
        # The loop thread's name leads, so that a log line can be traced to one of several brokers in a process.
        name = f"{threading.current_thread().name}-{name}"
        self._threads = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Job, done: Done) -> None:
        self._jobs.put((job, done))

    async def close(self) -> None:
        threads, self._threads = self._threads, []
        stopped = asyncio.Semaphore(0)
        for _ in threads:
            self._jobs.put((None, lambda _result, _error: stopped.release()))
        for _ in threads:
            await stopped.acquire()
        for thread in threads:
            thread.join()

    def _work(self) -> None:
        while self._run_one(*self._jobs.get()):
            pass

    def _run_one(self, job: Job | None, done: Done) -> bool:
        try:
            outcome = (job() if job else None, None)
        except Exception as error:
            self._loop.call_soon_threadsafe(done, None, error)
        else:
            self._loop.call_soon_threadsafe(done, *outcome)
        return job is not None
