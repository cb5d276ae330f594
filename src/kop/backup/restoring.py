"""Makes a data directory from a backup.

The directory is locked and marked from the first step to the last, and no broker starts on a marked directory.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from kop import formats
from kop.backup import Progress
from kop.backup.archive import Archive
from kop.backup.checking import LedgerReading, read_cut
from kop.backup.description import Description, SavedLedger
from kop.backup.shelves import make_private_directory
from kop.backup.threads import Crew
from kop.errors import InUseError, StorageError
from kop.ledger.chain import Chain
from kop.ledger.local.cuts import RESTORING, Cut
from kop.ledger.local.files import LEDGER_HEADER_SIZE, LedgerFiles
from kop.ledger.local.state import RECORDS
from kop.ledger.offload.pending import PENDING
from kop.metadata.keys import CHAINS
from kop.metadata.sqlite import Row
from kop.offline.database import create_database
from kop.offline.directory import LOCAL_STORE
from kop.system.disk import Disk, as_storage_error

_NOT_DATA = {"lock", "lost+found"}
_METADATA_FILES = ("metadata.db", "metadata.db-journal")
_COUNTERS = ("/next-producer-id", f"{LOCAL_STORE}/next-ledger-id")
_ID_JUMP = 2**28


class _PrivateDisk(Disk):
    def open(self, path: Path, *, write: bool = False, create: bool = False) -> int:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600) if create else super().open(path, write=write)


def restore(archive: Archive, description: Description, directory: Path, progress: Progress) -> None:
    disk, crew = _PrivateDisk(), Crew()
    files = LedgerFiles(directory, disk)

    def write_ledger(ledger: SavedLedger) -> None:
        ledger_id, reading = ledger.info.ledger_id, LedgerReading(archive, ledger)
        with disk.opened(files.path(ledger_id), create=True) as file:
            files.write_header(file, ledger_id)
            at = LEDGER_HEADER_SIZE
            for frames in reading:
                crew.carry_on()
                at += disk.write(file, at, [frames])
                progress(len(frames))
            disk.sync(file)
        files.write_index(ledger_id, reading.index.pack())

    cut = read_cut(archive, description)
    with as_storage_error("restore into", directory), _under_construction(directory, disk):
        if (free := disk.free_bytes(directory)) < description.size:
            raise StorageError(f"The backup takes {description.size:,} bytes, and {str(directory)!r} has {free:,}.")
        files.directory.mkdir(0o700)
        crew.map(write_ledger, description.ledgers)
        disk.sync_directory(files.directory)
        disk.close(disk.open(directory / "metadata.db", create=True))
        create_database(directory / "metadata.db", list(_restored_rows(cut, description)))


@contextmanager
def _under_construction(directory: Path, disk: Disk) -> Iterator[None]:
    """Starts afresh after a restore that was killed, and leaves no data after one that fails."""
    make_private_directory(directory)
    _require_empty(directory)
    with disk.opened(directory / "lock", create=True) as lock:
        if not disk.try_lock(lock):
            raise InUseError(f"The data directory {str(directory)!r} is in use.")
        _require_empty(directory)
        disk.close(disk.open(directory / RESTORING, create=True))
        disk.sync_directory(directory)
        try:
            _remove_data(directory, disk)
            yield
        except BaseException:
            # The mark stays, so that a supervisor does not start an empty broker in place of the restored one.
            with suppress(OSError):
                _remove_data(directory, disk)
            raise
        disk.sync_directory(directory)
        disk.remove(directory / RESTORING)
        disk.sync_directory(directory)


def _require_empty(directory: Path) -> None:
    names = set(os.listdir(directory)) - _NOT_DATA
    if RESTORING in names:
        names -= {RESTORING, "ledgers", *_METADATA_FILES}
    if names:
        raise InUseError(f"{str(directory)!r} is not empty: it has {min(names)!r}. Restore into an empty directory.")


def _remove_data(directory: Path, disk: Disk) -> None:
    for name in _METADATA_FILES:
        disk.remove(directory / name)
    with suppress(FileNotFoundError):
        shutil.rmtree(directory / "ledgers")


def _restored_rows(cut: Cut, description: Description) -> Iterator[Row]:
    """The store has exactly the saved ledgers, all of them sealed and on its own disk, and needs no journal.

    Nothing that names an object in S3 is kept, so the copy can neither need nor delete one of the original's.
    """
    yield Row(LOCAL_STORE, "checkpoint", 0, formats.CHECKPOINT.pack(first_journal_file=None))
    for log_name, info, _ in description.ledgers:
        yield Row(
            RECORDS, str(info.ledger_id), 0, formats.LEDGER_RECORD.pack(owner=log_name, length=info.length, sealed=True)
        )
    counters = dict.fromkeys(_COUNTERS, 0)
    for row in cut.rows:
        if row.key in counters:
            counters[row.key] = formats.ID_COUNTER.unpack(row.value, row.key)["next"]
        elif row.parent == CHAINS:
            chain = Chain.unpack(row.value, row.key)
            ledgers = tuple(replace(info, offloaded=None) for info in chain.ledgers)
            yield row._replace(value=replace(chain, ledgers=ledgers).pack())
        elif row.parent not in (RECORDS, LOCAL_STORE, PENDING):
            yield row
    # The original has gone on giving out ids since the cut, and so may another copy of this backup.
    for key, first_free in counters.items():
        parent, _, name = key.rpartition("/")
        yield Row(parent, name, 0, formats.ID_COUNTER.pack(next=first_free + _ID_JUMP + secrets.randbelow(_ID_JUMP)))
