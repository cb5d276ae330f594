"""Compares a job's costs at its two sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from benchmarks.scale.jobs import FLAT, GROWTH, LINEAR, Job
from benchmarks.scale.trial import Cost

# A smaller figure counts as this much, since its ratio to anything would be noise.
LEAST_SECONDS = 0.1
LEAST_BYTES = 16e6

_HEADINGS = ("Job", "Step", "Time, s", "Broker CPU, s", "Memory, MB", "Longest stall, ms")


@dataclass(frozen=True)
class Growth:
    figure: str
    usual: float
    tenfold: float
    least: float
    bound: float

    @property
    def ratio(self) -> float:
        return max(self.tenfold, self.least) / max(self.usual, self.least)

    @property
    def is_excessive(self) -> bool:
        return self.ratio > self.bound

    def __str__(self) -> str:
        scale, digits = (1e6, 0) if self.figure == "memory" else (1, 2)
        text = f"{self.usual / scale:.{digits}f} → {self.tenfold / scale:.{digits}f} ({self.ratio:.1f}x)"
        return f"**{text}**" if self.is_excessive else text


@dataclass(frozen=True)
class Outcome:
    job: Job
    size: int
    usual: Mapping[str, Cost]
    tenfold: Mapping[str, Cost]

    def growths(self, step: str) -> Iterator[Growth]:
        usual, tenfold = self.usual[step], self.tenfold[step]
        bound = FLAT if step in self.job.flat_steps else LINEAR
        yield Growth("time", usual.seconds, tenfold.seconds, LEAST_SECONDS, bound)
        yield Growth("CPU", usual.cpu_seconds, tenfold.cpu_seconds, LEAST_SECONDS, bound)
        if usual.memory_bytes is not None and tenfold.memory_bytes is not None:
            bound = FLAT if self.job.has_flat_memory else LINEAR
            yield Growth("memory", usual.memory_bytes, tenfold.memory_bytes, LEAST_BYTES, bound)

    def excesses(self) -> list[str]:
        return [
            f"{self.job.name}, {step}: {each.figure} grew {each.ratio:.1f} times, and may grow {each.bound:g} times"
            for step in self.usual
            for each in self.growths(step)
            if each.is_excessive
        ]

    def rows(self) -> Iterator[tuple[str, ...]]:
        title = f"{self.size:,} → {GROWTH * self.size:,} {self.job.unit}"
        for step, usual in self.usual.items():
            time, cpu, *memory = map(str, self.growths(step))
            stalls = f"{usual.stall_seconds * 1e3:.0f} → {self.tenfold[step].stall_seconds * 1e3:.0f}"
            yield title, step, time, cpu, "".join(memory), stalls if memory else ""
            title = ""


def table(outcomes: list[Outcome]) -> str:
    rows = [_HEADINGS, ("---",) * len(_HEADINGS), *(row for outcome in outcomes for row in outcome.rows())]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
