"""What the soak's activities share: their pace, their counts, and the way they end."""

import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.soak.records import SoakError
from tests.support.kop_process import KopProcess

FULL_MINUTES = 20
FULL_MEGABYTES_PER_SECOND = 30
PATIENCE_S = 120
"""For one request."""
_CATCH_UP_S = 120
_PACE_S = 0.005


@dataclass(frozen=True)
class Plan:
    minutes: float = FULL_MINUTES
    megabytes_per_second: float = FULL_MEGABYTES_PER_SECOND
    """Into the largest topic. The other activities keep in proportion."""

    @property
    def seconds(self) -> float:
        return self.minutes * 60

    @property
    def horizon_s(self) -> float:
        """How long records and idle clients are kept: short, so that all that is kept is replaced many times."""
        return self.seconds / 12

    @property
    def share(self) -> float:
        return self.megabytes_per_second / FULL_MEGABYTES_PER_SECOND


class Run:
    """Writers go on until the time is up. Readers then go on until they have read all that was written."""

    def __init__(self, plan: Plan, broker: KopProcess) -> None:
        self.plan = plan
        self.broker = broker
        self.failures: list[str] = []
        self.counts: Counter[str] = Counter()
        self.time_is_up = threading.Event()
        self._counting = threading.Lock()
        self._writers: list[threading.Thread] = []
        self._readers: list[threading.Thread] = []
        self._written_at: float | None = None

    def count(self, what: str, amount: int = 1) -> None:
        with self._counting:
            self.counts[what] += amount

    def start_writer(self, name: str, work: Callable[[], None]) -> None:
        self._writers.append(self._start(name, work))

    def start_reader(self, name: str, work: Callable[[], None]) -> None:
        self._readers.append(self._start(name, work))

    def paced(self, per_second: float) -> Iterator[range]:
        """The numbers that have fallen due, a few at a time, until the time is up."""
        began, done = time.monotonic(), 0
        while not self.time_is_up.wait(max(_PACE_S, 1 / per_second / 4)):
            # After a pause it catches up at twice the rate or so, and not in one burst.
            due = min(int((time.monotonic() - began) * per_second), done + int(per_second * _PACE_S * 4) + 1)
            yield range(done, due)
            done = due

    def goes_on(self, has_read_all: Callable[[], bool]) -> bool:
        """For a reader. Raises if it cannot get all that was written."""
        if self._written_at is None or self.failures:
            return not self.failures
        if time.monotonic() - self._written_at > _CATCH_UP_S:
            raise SoakError(f"records were still missing {_CATCH_UP_S} s after the last was written")
        return not has_read_all()

    def visits(self) -> Iterator[Callable[[], bool]]:
        """For a reader that comes and goes. Each tells whether the visit goes on."""
        while not self.time_is_up.wait(self.plan.horizon_s / 10):
            leaves_at = time.monotonic() + self.plan.horizon_s / 4
            yield lambda leaves_at=leaves_at: time.monotonic() < leaves_at and not self.time_is_up.is_set()

    def finish(self) -> None:
        self.time_is_up.set()
        self._join(self._writers)
        self._written_at = time.monotonic()
        self._join(self._readers)

    def fail(self, reason: str) -> None:
        self.failures.append(reason)
        self.time_is_up.set()

    def _join(self, threads: list[threading.Thread]) -> None:
        deadline = time.monotonic() + _CATCH_UP_S + PATIENCE_S
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self.fail(f"{thread.name}: it does not end")

    def _start(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except SoakError as error:
                self.fail(f"{name}: {error}")
            except Exception:
                self.fail(f"{name}: {traceback.format_exc()}")

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread
