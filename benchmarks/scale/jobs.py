"""The four jobs. Each step that reads checks what it gets against what was written."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.load_generator import BenchmarkError
from benchmarks.machine import drop_from_page_cache
from benchmarks.scale.trial import Trial

GROWTH = 10
LINEAR = 15.0
FLAT = 2.0
"""The most that a figure may grow, when the job grows tenfold. Both leave room for noise."""

_STORED_PARTITIONS = 100
_VALUE_BYTES = 1000


@dataclass(frozen=True)
class Job:
    name: str
    usual_size: int
    unit: str
    run: Callable[[Trial, float], None]
    """Its second argument is how many seconds to watch a broker that has nothing to do."""
    open_files: int | None = None
    flat_steps: tuple[str, ...] = ()
    has_flat_memory: bool = False


def _steps(trial: Trial, *steps: str) -> None:
    for step in steps:
        with trial.measuring(step.replace("-", " ")):
            trial.do(step)


def _restart_after_kill(trial: Trial) -> None:
    trial.kill()
    with trial.measuring("start after kill -9"):
        trial.start()


def _restart(trial: Trial) -> None:
    with trial.measuring("stop"):
        trial.stop()
    with trial.measuring("start"):
        trial.start()


def _partitions(trial: Trial, idle_s: float) -> None:
    _steps(trial, "create-topics", "write", "read", "metadata")
    with trial.measuring("idle"):
        time.sleep(idle_s)
    _restart_after_kill(trial)
    trial.do("write")
    _restart(trial)
    with trial.measuring("read from disk"):
        trial.do("read")
    _steps(trial, "delete-topics")
    if left := os.listdir(trial.broker.data_directory / "ledgers"):
        raise BenchmarkError(f"{len(left)} files have outlived their topics")


def _connections(trial: Trial, idle_s: float) -> None:
    trial.load("create", 1)
    _steps(trial, "connect", "produce", "hold-fetches")
    with trial.measuring("idle"):
        time.sleep(idle_s)
    _steps(trial, "wake-fetches")


def _groups(trial: Trial, idle_s: float) -> None:
    trial.load("create", 1)
    _steps(trial, "join", "commit", "list")
    with trial.measuring("heartbeat"):
        time.sleep(idle_s)
    trial.do("hang-up")
    _restart_after_kill(trial)
    _steps(trial, "resume")
    trial.do("list")
    _steps(trial, "delete-groups")


def _stored(trial: Trial, _idle_s: float) -> None:
    records = trial.size * 10**6 // _VALUE_BYTES
    flags = f"-records={records}", f"-value-bytes={_VALUE_BYTES}"
    trial.load("create", _STORED_PARTITIONS, *flags)
    with trial.measuring("write"):
        trial.load("produce", _STORED_PARTITIONS, *flags, "-batch-bytes=65536")
    _restart_after_kill(trial)
    _restart(trial)
    # Or the usual size would be read from memory, and ten times that from wherever the machine has left it.
    for path in trial.broker.data_directory.glob("ledgers/*"):
        drop_from_page_cache(path)
    with trial.measuring("read from disk"):
        trial.load("consume", _STORED_PARTITIONS, *flags)


JOBS = (
    Job("partitions", 1000, "partitions", _partitions, open_files=1024),
    Job("connections", 500, "connections", _connections),
    Job("groups", 500, "groups", _groups),
    Job("stored", 1000, "MB stored", _stored, flat_steps=("start after kill -9", "start"), has_flat_memory=True),
)
