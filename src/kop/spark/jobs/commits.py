"""Adds files to a directory together with a state that describes them, exactly once, wherever a run is killed.

1. The files are written under `_kop/staging/<step>/`, where no reader looks.
2. The state is written to `_kop/state/<step>.json`.
3. The empty file `<step>.done` commits the step. It cannot be torn, so a torn state is never taken for a damaged one.
4. The lease is checked, and the files are moved into place. The next run moves any that are left.

A run first commits the state that it found under its own name. A fenced run's late commit then sorts before that.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from kop import formats
from kop.errors import DamageError, StorageError
from kop.spark.jobs.lease import STATE, Lease, run_of, state_files

if TYPE_CHECKING:
    from kop.spark.jobs.files import Directory

SCHEMA_FILE = "_common_metadata"
"""Spark takes a table's columns from this file where there is one, and otherwise from any one data file."""
REJECTED = "_kop/rejected"

_STAGING = "_kop/staging"
_DONE = ".done"


class CommitLog:
    def __init__(self, directory: "Directory", lease: Lease) -> None:
        """Finishes what the last run had committed, and discards the rest."""
        self._directory = directory
        self._lease = lease
        self._steps = 0
        found = self._latest()
        self.state: dict[str, Any] = found["state"]
        self._commit(found["state"], found["moves"])

    def staged(self, target: str) -> str:
        """Where the next step's files for the directory `target` are to be written."""
        return f"{_STAGING}/{self._step}/{target}"

    def commit(self, state: dict[str, Any], targets: list[str]) -> None:
        self._commit(state, [(self.staged(target), target) for target in targets])

    def abandon(self) -> None:
        """Gives up what has been staged. The next commit deletes it."""
        self._steps += 1

    @property
    def _step(self) -> str:
        return f"{self._lease.run}.{self._steps:010d}"

    def _latest(self) -> dict[str, Any]:
        committed = [name for name in state_files(self._directory) if name.endswith(_DONE)]
        if not committed:
            return {"state": {}, "moves": []}
        path = f"{STATE}/{committed[-1].removesuffix(_DONE)}.json"
        if (data := self._directory.read(path)) is None:
            self._lease.check()
            raise DamageError(f"The export's state, {self._directory.uri(path)!r}, is missing: restore it.")
        return formats.EXPORT_STATE.unpack(data, repr(self._directory.uri(path)))

    def _commit(self, state: dict[str, Any], moves: list[tuple[str, str]]) -> None:
        step = self._step
        self._directory.write(f"{STATE}/{step}.json", formats.EXPORT_STATE.pack(state=state, moves=moves))
        self._directory.write(f"{STATE}/{step}{_DONE}", b"")
        self._lease.check()
        self.state = state
        self._steps += 1
        for source, target in moves:
            self._publish(source, target)
        self._tidy(step)

    def _publish(self, source: str, target: str) -> None:
        directory = self._directory
        if directory.size(f"{source}/{SCHEMA_FILE}") is not None:
            directory.delete(f"{target}/{SCHEMA_FILE}")
            directory.rename(f"{source}/{SCHEMA_FILE}", f"{target}/{SCHEMA_FILE}")
        for name in list(directory.files_under(source)):
            # A rename that was cut short may have left a copy, whole or not. A whole one is never deleted.
            size, copied = directory.size(f"{source}/{name}"), directory.size(f"{target}/{name}")
            if size is not None and size != copied:
                if copied is not None:
                    directory.delete(f"{target}/{name}")
                directory.rename(f"{source}/{name}", f"{target}/{name}")

    def _tidy(self, step: str) -> None:
        """Only what sorts before this step goes, so that a fenced run cannot harm its successor."""
        for name in self._directory.names(_STAGING):
            if name <= step:
                with suppress(StorageError):  # A killed run's executors may still be writing there.
                    self._directory.delete(f"{_STAGING}/{name}")
        for name in state_files(self._directory):
            if name < step or run_of(name) < self._lease.run:
                self._directory.delete(f"{STATE}/{name}")
