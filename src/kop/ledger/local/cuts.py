"""Cuts: a running broker's whole state at one instant, which `kop backup` asks for through the data directory.

A cut is every ledger's confirmed length in one turn of the loop, and the metadata after exactly the writes that had
begun by that turn. Whatever is written waits until all that it depends on is durable, so nothing in a cut depends on
anything outside it. It is a state that a power loss could have left, and start-up recovers from it in the same way.

Each backup has a private directory in `cuts/`. It holds the lock on `claim` there for as long as it lives. An answer
is due whenever `request` is there and `cut` is not. Only those who can read the data can ask, so no login is needed.
"""

import asyncio
import shutil
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from kop import formats
from kop.errors import StorageError
from kop.ledger.local.files import LedgerFiles
from kop.ledger.local.store import LocalLedgerStore
from kop.metadata.sqlite import Row, SqliteMetadataStore
from kop.system import System
from kop.system.disk import Disk, as_storage_error
from kop.system.tasks import Tasks

CUTS, CLAIM, REQUEST, ANSWER = "cuts", "claim", "request", "cut"
RESTORING = "restoring"
"""In a data directory from the first step of a restore to its last."""

_POLL_MS = 250


def refuse_unfinished_restore(directory: Path, disk: Disk) -> None:
    with as_storage_error("list", directory):
        if RESTORING in disk.list(directory):
            raise StorageError(f"The restore into {str(directory)!r} has not finished; run `kop restore` again.")


def remove_claimed(home: Path) -> None:
    """Removes a backup's directory. The claim outlasts the links, so that the broker finishes what is cut short."""
    with suppress(FileNotFoundError):
        shutil.rmtree(LedgerFiles(home, Disk()).directory)
    shutil.rmtree(home)


class Cut(NamedTuple):
    taken_ms: int
    rows: list[Row]
    open_lengths: dict[int, int]
    """By id, the confirmed length of each ledger whose record does not give its final one."""

    def pack(self) -> bytes:
        rows = [(*row[:-1], b64encode(row.value).decode()) for row in self.rows]
        return formats.CUT.pack(taken_ms=self.taken_ms, rows=rows, open_lengths=list(self.open_lengths.items()))

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.CUT.reading(data, where) as fields:
            rows = [Row(parent, name, version, b64decode(value)) for parent, name, version, value in fields["rows"]]
            return cls(fields["taken_ms"], rows, dict(fields["open_lengths"]))


class Cutter:
    """The broker's side."""

    def __init__(self, directory: Path, store: LocalLedgerStore, metadata: SqliteMetadataStore, system: System) -> None:
        self._directory = directory / CUTS
        self._store = store
        self._metadata = metadata
        self._disk = system.disk
        self._clock = system.clock
        self._worker = system.start_worker("cuts", 1)
        self._tasks = Tasks()
        self._tasks.repeat("Answering a backup", system.clock, _POLL_MS, self._answer_requests)

    async def close(self) -> None:
        await self._tasks.stop()
        await self._worker.close()

    async def _answer_requests(self) -> None:
        # The requests are found first, so that the cut is later than each of them.
        if asking := await self._worker.run(self._find_requests):
            lengths = self._store.open_lengths()
            cut = Cut(self._clock.now_ms(), await self._metadata.dump(), lengths)
            await asyncio.gather(*(self._worker.run(partial(self._answer, each, cut)) for each in asking))

    def _find_requests(self) -> list[Path]:
        """Blocks. Also removes what killed backups have left, whose links keep deleted ledgers on the disk."""
        asking = []
        with suppress(FileNotFoundError, NotADirectoryError):
            for name in self._disk.list(self._directory):
                with suppress(OSError):  # It has just gone, or is another user's.
                    names = self._disk.list(path := self._directory / name)
                    with self._disk.opened(path / CLAIM, write=True) as claim:
                        if self._disk.try_lock(claim):
                            remove_claimed(path)
                        elif REQUEST in names and ANSWER not in names:
                            asking.append(path)
        return asking

    def _answer(self, directory: Path, cut: Cut) -> None:
        path = directory / ANSWER
        with (
            as_storage_error("write", path),
            suppress(FileNotFoundError),
            self._disk.replacing(path, durably=False) as file,
        ):
            self._disk.write(file, 0, [cut.pack()])
