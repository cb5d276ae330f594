"""One instant of a data directory, which stays readable whatever its broker does afterwards."""

import errno
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from kop.backup.description import SavedLedger
from kop.backup.pins import Pins, pinning
from kop.config import Settings
from kop.errors import DamageError, StorageError
from kop.ledger.chain import Chain, LedgerInfo
from kop.ledger.local.cuts import Cut, refuse_unfinished_restore
from kop.ledger.local.files import LEDGER_HEADER_SIZE, LedgerFiles
from kop.ledger.local.state import RECORDS, LedgerState
from kop.ledger.offload.direct import OffloadedLedgers
from kop.metadata.keys import CHAINS
from kop.offline.database import read_table
from kop.offline.directory import DataDirectory, require_data_directory
from kop.offline.journal_scan import JournalScan
from kop.offline.salvage import READ_SIZE
from kop.system.disk import Disk, as_storage_error

_POLL_S = 0.02
CUT_ATTEMPTS = 50

Patches = dict[tuple[int, int], memoryview]
"""By ledger id and position, the frames that a power loss has left in the journal only."""


class Source:
    def __init__(self, settings: Settings, cut: Cut, pins: Pins | None, patches: Patches) -> None:
        self.cut = cut
        self.ledgers = list(_listed_ledgers(cut))
        self._pins = pins
        self._patches = patches
        self._originals = LedgerFiles(settings.data_directory, Disk())
        self._files = pins.files if pins else self._originals
        self._offloaded = OffloadedLedgers(settings)

    def missing_file(self) -> Path | None:
        for _, info, _ in self.ledgers:
            is_needed = info.length and info.offloaded is None and (info.ledger_id, 0) not in self._patches
            if is_needed and not self._files.path(info.ledger_id).exists():
                return self._originals.path(info.ledger_id)
        return None

    def read(self, info: LedgerInfo, position: int, size: int) -> memoryview:
        """At least one verified frame. Raises LedgerGoneError if the broker has deleted the ledger from S3."""
        if patch := self._patches.get((info.ledger_id, position)):
            return patch
        path = self._files.path(info.ledger_id)
        if info.offloaded is not None and not path.exists():
            return self._offloaded.read(info, position, size)
        try:
            return self._files.read(info.ledger_id, info.length, position, size, True)
        except DamageError as error:
            problem = str(error).replace(repr(str(path)), repr(str(self._originals.path(info.ledger_id))))
            raise type(error)(f"{problem} `kop ledger verify` finds all damage.") from error

    def release(self, info: LedgerInfo) -> None:
        """Lets a ledger that the broker has deleted leave the disk."""
        if self._pins is not None:
            with suppress(OSError):
                self._pins.release(info.ledger_id)


@contextmanager
def take_cut(settings: Settings, timeout_s: float) -> Iterator[Source]:
    """A broker can start or stop meanwhile, unless the directory cannot be written and so has to stay locked."""
    directory = settings.data_directory
    require_data_directory(directory)
    refuse_unfinished_restore(directory, Disk())
    with ExitStack() as held:
        with as_storage_error("take a cut of", directory):
            try:
                pins = held.enter_context(pinning(directory))
            except OSError as error:
                cannot_write = error.errno in (errno.EROFS, errno.EACCES, errno.ENOSPC)
                if not (cannot_write and held.enter_context(_locked_if_free(directory))):
                    raise
                source = _stopped_source(settings, None)
            else:
                source = _pinned_source(settings, pins, timeout_s)
        yield source


def _pinned_source(settings: Settings, pins: Pins, timeout_s: float) -> Source:
    """A ledger that is both made and deleted between two rounds of pinning is missed, and the cut is taken again."""
    missed = set()
    for _ in range(CUT_ATTEMPTS):
        source = _next_source(settings, pins, timeout_s)
        if (missing := source.missing_file()) is None:
            pins.keep_only({ledger.info.ledger_id for ledger in source.ledgers})
            return source
        if missing in missed:
            raise DamageError(f"The ledger file {str(missing)!r} is missing. `kop ledger verify` finds all damage.")
        missed.add(missing)
    raise StorageError("The broker deletes ledgers too fast for a backup; try again.")


def _next_source(settings: Settings, pins: Pins, timeout_s: float) -> Source:
    deadline = time.monotonic() + timeout_s
    pins.ask()
    while (cut := pins.answer()) is None:
        pins.pin_all()
        with _locked_if_free(settings.data_directory) as is_stopped:
            if is_stopped:
                pins.pin_all()
                return _stopped_source(settings, pins)
        if time.monotonic() > deadline:
            raise StorageError(
                f"Whatever has locked {str(settings.data_directory)!r} gave no cut within {timeout_s:g} s; "
                "check that the broker has started, and run this as its user."
            )
        time.sleep(_POLL_S)
    pins.pin_all()
    return Source(settings, cut, pins, {})


@contextmanager
def _locked_if_free(directory: Path) -> Iterator[bool]:
    disk, path = Disk(), directory / "lock"
    with disk.opened(path, create=not path.exists()) as lock:
        yield disk.try_lock(lock)


def _stopped_source(settings: Settings, pins: Pins | None) -> Source:
    """Has what the next start would recover."""
    directory = DataDirectory(settings.data_directory)
    if not directory.metadata_is_whole:
        raise DamageError(f"The metadata in {str(directory.database)!r} is damaged; `kop ledger verify` says how.")
    lengths: dict[int, int] = {}
    patches: Patches = {}
    if unsealed := [record for record in directory.records.values() if not record.sealed]:
        journal = JournalScan(directory)
        if journal.has_blind_spot:
            raise DamageError(f"The journal in {str(directory.path)!r} is damaged; `kop ledger verify` says how.")
        lengths = {record.ledger_id: _end_of_tail(directory, journal, record, patches) for record in unsealed}
    return Source(settings, Cut(time.time_ns() // 1_000_000, read_table(directory.database), lengths), pins, patches)


def _end_of_tail(directory: DataDirectory, journal: JournalScan, record: LedgerState, patches: Patches) -> int:
    ledger_id, position = record.ledger_id, record.synced_length
    while True:
        frames = None
        with suppress(FileNotFoundError, DamageError), directory.disk.opened(directory.files.path(ledger_id)) as file:
            if (length := directory.disk.size(file) - LEDGER_HEADER_SIZE) > position:
                directory.files.check_header(file, ledger_id)
                frames = directory.files.read_frames(file, ledger_id, length, position, READ_SIZE, True)
        if not frames and (frames := journal.frames_at(ledger_id, position)):
            patches[ledger_id, position] = frames
        if not frames:
            return max(position, journal.end_of(ledger_id))  # If there is a gap, the copy reports it as damage.
        position += len(frames)


def _listed_ledgers(cut: Cut) -> Iterator[SavedLedger]:
    """Any other ledger is a leftover, or a compaction's unfinished work."""
    records = {int(row.name): row for row in cut.rows if row.parent == RECORDS}
    for parent, log_name, _, value in cut.rows:
        if parent == CHAINS:
            for info in Chain.unpack(value, f"{CHAINS}/{log_name}").ledgers:
                if info.sealed:
                    length = info.length
                elif info.ledger_id in cut.open_lengths:
                    length = cut.open_lengths[info.ledger_id]
                elif row := records.get(info.ledger_id):
                    length = LedgerState.unpack(row.name, row.value).length
                else:
                    raise DamageError(f"The metadata has no record of ledger {info.ledger_id}.")
                yield SavedLedger(log_name, replace(info, length=length))
