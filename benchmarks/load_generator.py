"""Builds and runs the Go program in load/."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rows import PARTITIONS
from tests.support.peers import PEERS_DIRECTORY

REPOSITORY = Path(__file__).resolve().parent.parent
PROGRAM = PEERS_DIRECTORY / "kop-load"


class BenchmarkError(Exception):
    """The benchmark could not measure; the message says why."""


@dataclass(frozen=True)
class LoadResult:
    records: int
    seconds: float
    client_cpu_seconds: float
    broker_cpu_seconds: float = 0
    batches: int = 0
    p50_seconds: float = 0
    p99_seconds: float = 0


def build() -> None:
    if shutil.which("go") is None:
        raise BenchmarkError("the load generator is written in Go, and `go` is not on the PATH")
    _output_of(["go", "build", "-C", str(REPOSITORY / "benchmarks" / "load"), "-o", str(PROGRAM), "."])


@dataclass(frozen=True)
class LoadGenerator:
    """The load generator, aimed at one topic."""

    bootstrap_servers: str
    broker_pid: int
    topic: str
    partitions: int = PARTITIONS

    def run(self, command: str, *flags: str) -> str:
        target = [f"-broker={self.bootstrap_servers}", f"-topic={self.topic}", f"-partitions={self.partitions}"]
        return _output_of([str(PROGRAM), command, *target, *flags])

    def measure(self, command: str, *flags: str) -> LoadResult:
        return LoadResult(**json.loads(self.run(command, f"-broker-pid={self.broker_pid}", *flags)))


def _output_of(command: list[str]) -> str:
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode != 0:
        raise BenchmarkError(f"`{' '.join(command)}` exited with {finished.returncode}: {finished.stderr.strip()}")
    return finished.stdout
