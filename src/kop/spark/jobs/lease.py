"""Lets one run at a time work on a directory, on a file system that has neither locks nor an atomic create.

Each run has a name that sorts after those of all runs before it, and starts its files' names with it. A run that sees a
later name has been fenced. That is what makes a takeover safe: the heartbeat only decides whether there is one.
"""

import json
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from time import monotonic, sleep
from typing import TYPE_CHECKING

from kop import formats
from kop.errors import FencedError

if TYPE_CHECKING:
    from kop.spark.jobs.files import Directory

STATE = "_kop/state"
SILENCE_LIMIT_S = 30.0

_SUFFIX = ".lease"
_BEATS_PER_LIMIT = 15
_log = logging.getLogger(__name__)


class Lease:
    def __init__(self, directory: "Directory", run: str) -> None:
        self.run = run
        self._directory = directory

    def check(self) -> None:
        """Whatever this run wrote before a check that passes, every later run will see."""
        if any(run_of(name) > self.run for name in state_files(self._directory)):
            raise FencedError(f"Another export has taken {self._directory.location!r} over, so this one stops.")


def run_of(name: str) -> str:
    return name.partition(".")[0]


def state_files(directory: "Directory") -> list[str]:
    return sorted(name for name in directory.names(STATE) if name[:10].isdecimal())


@contextmanager
def leased(directory: "Directory", silence_limit_s: float = SILENCE_LIMIT_S) -> Iterator[Lease]:
    """Raises FencedError if another run is alive."""
    latest = max(map(run_of, state_files(directory)), default="0")
    _outwait(directory, f"{STATE}/{latest}{_SUFFIX}", silence_limit_s)
    lease = Lease(directory, f"{int(latest[:10]) + 1:010d}-{secrets.token_hex(8)}")
    path = f"{STATE}/{lease.run}{_SUFFIX}"
    beats, done = count(), threading.Event()

    def beat() -> None:
        directory.write(path, formats.EXPORT_LEASE.pack(host=socket.gethostname(), pid=os.getpid(), beat=next(beats)))

    def keep_beating() -> None:
        while not done.wait(silence_limit_s / _BEATS_PER_LIMIT):
            with suppress(Exception):  # If the store stays away, the run's own next call finds out.
                beat()

    beat()
    heart = threading.Thread(target=keep_beating, name="kop-lease", daemon=True)
    heart.start()
    try:
        lease.check()
        yield lease
    finally:
        done.set()
        heart.join()
        with suppress(Exception):  # It then lapses, and the reason why the run ended is not hidden.
            directory.delete(path)


def _outwait(directory: "Directory", path: str, silence_limit_s: float) -> None:
    """A live run shows itself by changing its lease, so no two clocks are compared."""
    if (first := directory.read(path)) is None:
        return
    host, pid = _holder(first)
    if host == socket.gethostname() and not _is_running(pid):
        return
    started, said = monotonic(), False
    while (waited := monotonic() - started) < silence_limit_s:
        sleep(silence_limit_s / _BEATS_PER_LIMIT / 10)
        if (now := directory.read(path)) is None:
            return
        if now != first:
            host, pid = (host, pid) if host else _holder(now)
            who = f" (process {pid} on {host})" if host else ""
            raise FencedError(f"Another export to {directory.location!r} is running{who}: let it finish, or stop it.")
        if not said and waited > 2 * silence_limit_s / _BEATS_PER_LIMIT:
            _log.warning("The last export did not end cleanly. Waiting up to %g s for a sign of it.", silence_limit_s)
            said = True


def _holder(lease: bytes) -> tuple[str | None, int]:
    try:
        fields = json.loads(lease)
        return fields["host"], int(fields["pid"])
    except (ValueError, KeyError, TypeError):
        return None, 0  # It was caught in the middle of a beat.


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
