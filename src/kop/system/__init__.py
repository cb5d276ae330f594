"""The seams through which time, files and threads reach the core, so that tests can advance time and lose writes."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from kop.system.clock import Clock
from kop.system.disk import Disk
from kop.system.worker import ThreadWorker, Worker


def _connect_database(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None)


@dataclass(frozen=True, slots=True)
class System:
    clock: Clock = field(default_factory=Clock)
    disk: Disk = field(default_factory=Disk)
    start_worker: Callable[[str, int], Worker] = ThreadWorker
    connect_database: Callable[[Path], sqlite3.Connection] = _connect_database
