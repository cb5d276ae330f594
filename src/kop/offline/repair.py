"""Replaces damaged ledgers and retires a damaged journal.

One metadata transaction makes a repair take effect. Before it, nothing that the directory relies on has changed; after
it, only leftovers are removed, which the broker also does. So a repair can be killed at any point and run again.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from kop import formats
from kop.errors import DamageError, StorageError
from kop.ledger.chain import LedgerInfo
from kop.ledger.local.manifest import Manifest, StoreState
from kop.ledger.local.state import RECORDS
from kop.metadata.keys import CHAINS
from kop.offline.damage import Remedy
from kop.offline.database import write_ahead_log, write_rows
from kop.offline.directory import LOCAL_STORE, StoredPartition, require_data_directory
from kop.offline.rewriting import complete_in_place, write_replacement
from kop.offline.salvage import READ_SIZE
from kop.offline.survey import Progress, Report, Survey
from kop.system.disk import Disk, as_storage_error

_COUNTER = "next-ledger-id"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds the lock that a broker takes."""
    require_data_directory(path)
    disk = Disk()
    with ExitStack() as stack:
        with as_storage_error("lock", path):
            if not disk.try_lock(stack.enter_context(disk.opened(path / "lock", create=True))):
                raise StorageError(f"The data directory {str(path)!r} is in use: stop the broker, and then repair it.")
        yield


class RepairPlan:
    """The directory must stay locked from before the survey until the plan has been carried out."""

    def __init__(self, survey: Survey, report: Report) -> None:
        self._survey = survey
        self._directory = survey.directory
        self._disk = survey.directory.disk
        self.obstacles = [each.damage for each in report.findings if each.damage.remedy is Remedy.RESTORE]
        damaged = {each.ledger.ledger_id for each in report.serious if each.ledger is not None}
        ledgers = [(each, ledger) for each in self._directory.partitions for ledger in each.chain.ledgers]
        self.replaced = [(partition, ledger) for partition, ledger in ledgers if ledger.ledger_id in damaged]
        self.retires_journal = bool(survey.journal.damage)
        self.completed = [
            (partition, ledger)
            for partition, ledger in ledgers
            if self.retires_journal and survey.is_open(ledger) and ledger.ledger_id not in damaged
        ]
        """Ledgers that must do without the journal from now on."""

    @property
    def size(self) -> int:
        return sum(self._survey.size_of(ledger) for _, ledger in (*self.replaced, *self.completed))

    def carry_out(self, account: bytes, progress: Progress) -> Path:
        """Returns the directory that keeps the account, and a copy of every file that was removed or changed."""
        directory = self._directory
        if self.obstacles:
            raise DamageError("The metadata is damaged, which no repair can undo: restore the directory from a copy.")
        with as_storage_error("repair", directory.path):
            kept = self._keep_copies(account)
            self._disk.make_directory(directory.files.directory)
            changes = self._write_ledgers(self._reserve_ids(), progress)
            self._disk.sync_directory(directory.files.directory)
            write_rows(directory.database, changes)
            self._remove_leftovers()
        return kept

    def _keep_copies(self, account: bytes) -> Path:
        directory, disk = self._directory, self._disk
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        names = (directory.path / "repairs" / f"{stamp}-{number}" for number in count(1))
        kept = next(name for name in names if not name.exists())
        disk.make_directory(kept)
        files = [directory.database, write_ahead_log(directory.database), directory.manifest.path]
        for _, ledger in self.replaced:
            files += [directory.files.path(ledger.ledger_id), directory.files.index_path(ledger.ledger_id)]
        if self.retires_journal:
            files += self._survey.journal.files
        for path in filter(Path.exists, files):
            with disk.opened(path) as original, disk.replacing(kept / path.name, durably=True) as copy:
                for at in range(0, disk.size(original), READ_SIZE):
                    disk.write(copy, at, [disk.read(original, at, READ_SIZE)])
        with disk.replacing(kept / "report.json", durably=True) as file:
            disk.write(file, 0, [account])
        return kept

    def _reserve_ids(self) -> dict[int, int]:
        """By old id. Each new ledger gets a record at once, by which the broker finds it if it is left over."""
        directory = self._directory
        counter = directory.rows[LOCAL_STORE].get(_COUNTER)
        first = formats.ID_COUNTER.unpack(counter, f"{LOCAL_STORE}/{_COUNTER}")["next"] if counter else 0
        new_ids = {ledger.ledger_id: first + number for number, (_, ledger) in enumerate(self.replaced)}
        changes = dict(_sealed(new_ids[ledger.ledger_id], partition.log_name, 0) for partition, ledger in self.replaced)
        changes[f"{LOCAL_STORE}/{_COUNTER}"] = formats.ID_COUNTER.pack(next=first + len(new_ids))
        write_rows(directory.database, changes)
        return new_ids

    def _write_ledgers(self, new_ids: dict[int, int], progress: Progress) -> dict[str, bytes]:
        """Returns the changes to the metadata that put the new files to use."""
        directory, scan = self._directory, self._survey.scan
        # Sealed, so that start-up looks for no tail of a ledger that is going, nor in a journal that is.
        records = [
            _sealed(record.ledger_id, record.owner, record.synced_length)
            for record in directory.records.values()
            if record.ledger_id in new_ids or (self.retires_journal and not record.sealed)
        ]
        for partition, ledger in self.completed:
            length = complete_in_place(directory, ledger.ledger_id, scan(partition, ledger), progress)
            records.append(_sealed(ledger.ledger_id, partition.log_name, length))
        replacements: dict[StoredPartition, dict[int, LedgerInfo]] = {}
        for partition, old in self.replaced:
            new = write_replacement(
                directory, old, new_ids[old.ledger_id], scan(partition, old), partition.abort_markers, progress
            )
            replacements.setdefault(partition, {})[old.ledger_id] = new
            records.append(_sealed(new.ledger_id, partition.log_name, new.length))
        changes = dict(records)
        for partition, by_old_id in replacements.items():
            ledgers = tuple(by_old_id.get(ledger.ledger_id, ledger) for ledger in partition.chain.ledgers)
            changes[f"{CHAINS}/{partition.log_name}"] = replace(partition.chain, ledgers=ledgers).pack()
        if self.retires_journal:
            changes[f"{LOCAL_STORE}/checkpoint"] = formats.CHECKPOINT.pack(first_journal_file=None)
        return changes

    def _remove_leftovers(self) -> None:
        directory = self._directory
        # Not sooner: the old manifest is a witness to offsets, which a second attempt would need.
        directory.manifest.write(Manifest(StoreState.STARTING, b"[]"))
        if self.retires_journal:
            for path in self._survey.journal.files:
                self._disk.remove(path)
        for _, ledger in self.replaced:
            directory.files.remove(ledger.ledger_id)
            directory.files.sync_names()
        write_rows(directory.database, {f"{RECORDS}/{ledger.ledger_id}": None for _, ledger in self.replaced})


def _sealed(ledger_id: int, owner: str, length: int) -> tuple[str, bytes]:
    return f"{RECORDS}/{ledger_id}", formats.LEDGER_RECORD.pack(owner=owner, length=length, sealed=True)
