"""Reads the whole journal, going on past damage at which the broker stops. `ledger.local.journal` has the layout."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from kop import formats
from kop.errors import DamageError, NewerFormatError
from kop.ledger.frames import verified_size
from kop.ledger.local.journal import FILE_HEADER_SIZE, GROUP_HEADER, SLICE, Journal, is_sound
from kop.offline.damage import Damage
from kop.offline.directory import DataDirectory
from kop.offline.salvage import find_all, possible_frames
from kop.system.disk import as_storage_error

_SLICE_COUNTS_TRIED = 64
_position = attrgetter("position")


class Copy(NamedTuple):
    """Where the journal has, or had, bytes of a ledger that may have been acknowledged."""

    position: int
    size: int
    file: Path
    at: int


class JournalScan:
    def __init__(self, directory: DataDirectory) -> None:
        self.damage: list[Damage] = []
        self.has_blind_spot = False
        """Some writes are gone without a trace of which ledgers they were for."""
        self.copies: defaultdict[int, list[Copy]] = defaultdict(list)
        self._disk = directory.disk
        self._open_ledgers = [record for record in directory.records.values() if not record.sealed]
        journal = Journal(directory.path, self._disk)
        with as_storage_error("read the journal in", journal.directory):
            numbers = journal.numbers() if journal.directory.exists() else []
            self.files = [journal.path(number) for number in numbers]
            first = directory.first_journal_file
            if first is not None and first not in numbers:
                self._blind_spot(Damage(journal.path(first), None, "The journal file is missing."))
            for path in self.files:
                # A running broker removes a file only when the ledgers no longer need it.
                with suppress(FileNotFoundError), self._disk.opened(path) as file:
                    self._scan(path, file)

    def end_of(self, ledger_id: int) -> int:
        copies = self.copies[ledger_id]
        return copies[-1].position + copies[-1].size if copies else 0

    def copy_at(self, ledger_id: int, position: int) -> Copy | None:
        """The rest of the copy that holds the position."""
        copies = self.copies[ledger_id]
        if number := bisect_right(copies, position, key=_position):
            copy = copies[number - 1]
            if (skipped := position - copy.position) < copy.size:
                return Copy(position, copy.size - skipped, copy.file, copy.at + skipped)
        return None

    def frames_at(self, ledger_id: int, position: int) -> memoryview | None:
        if copy := self.copy_at(ledger_id, position):
            with suppress(FileNotFoundError), self._disk.opened(copy.file) as file:
                frames = memoryview(self._disk.read(file, copy.at, copy.size))
                return frames[: verified_size(frames, ledger_id, position)] or None
        return None

    def next_frames_after(self, ledger_id: int, position: int) -> int | None:
        copies = self.copies[ledger_id]
        later = (copy.position for copy in copies[bisect_right(copies, position, key=_position) :])
        return next((start for start in later if self.frames_at(ledger_id, start)), None)

    def _blind_spot(self, damage: Damage) -> None:
        self.damage.append(damage)
        self.has_blind_spot = True

    def _scan(self, path: Path, file: int) -> None:
        size = self._disk.size(file)
        try:
            salt = formats.JOURNAL_HEADER.unpack(self._disk.read(file, 0, FILE_HEADER_SIZE), repr(str(path)))
        except NewerFormatError:
            raise
        except DamageError:
            self._blind_spot(Damage(path, 0, "The journal file's header is damaged.", FILE_HEADER_SIZE))
            salt = next(self._salts_of_groups(file, size), b"")
        at = FILE_HEADER_SIZE
        while at < size:
            group = self._group(file, at, size)
            if group is not None and group[0] == salt:
                at = self._scan_group(path, file, at, size, *group)
                continue
            following = next(find_all(self._disk, file, salt, at + 1, size), None) if salt else size
            if following is None:
                return  # The last group may be torn, and was then never acknowledged.
            self._blind_spot(Damage(path, at, "The header of a group of writes is damaged.", following - at))
            self._claim_frames(path, file, at, following)
            at = following

    def _group(self, file: int, at: int, size: int) -> tuple[bytes, bytes] | None:
        """The salt and the table."""
        if at < FILE_HEADER_SIZE or at + GROUP_HEADER.size > size:
            return None
        salt, count, checksum = GROUP_HEADER.unpack(self._disk.read(file, at, GROUP_HEADER.size))
        if at + GROUP_HEADER.size + count * SLICE.size > size:
            return None
        table = self._disk.read(file, at + GROUP_HEADER.size, count * SLICE.size)
        return (salt, table) if is_sound(table, checksum) else None

    def _scan_group(self, path: Path, file: int, at: int, file_size: int, salt: bytes, table: bytes) -> int:
        at += GROUP_HEADER.size + len(table)
        end = at + sum(size for _, _, size in SLICE.iter_unpack(table))
        for ledger_id, position, size in SLICE.iter_unpack(table):
            whole = verified_size(memoryview(self._disk.read(file, at, min(size, file_size))), ledger_id, position)
            if whole == size or any(find_all(self._disk, file, salt, end, file_size)):
                self.copies[ledger_id].append(Copy(position, size, path, at))
                if whole < size:
                    problem = f"The journal's copy of an entry of ledger {ledger_id} fails its checksum."
                    self.damage.append(Damage(path, at + whole, problem, size - whole))
            at += size
        return end

    def _salts_of_groups(self, file: int, size: int) -> Iterator[bytes]:
        """A group's header lies a whole number of table rows before its first frame."""
        for at, _ in possible_frames(self._disk, file, FILE_HEADER_SIZE, size):
            for count in range(1, _SLICE_COUNTS_TRIED):
                if group := self._group(file, at - count * SLICE.size - GROUP_HEADER.size, at):
                    yield group[0]

    def _claim_frames(self, path: Path, file: int, start: int, end: int) -> None:
        """With the table gone, a frame's checksum still shows which ledger it continues."""
        for at, size in possible_frames(self._disk, file, start, end):
            if at + size > end:
                continue
            frame = memoryview(self._disk.read(file, at, size))
            for record in self._open_ledgers:
                position = max(self.end_of(record.ledger_id), record.synced_length)
                if verified_size(frame, record.ledger_id, position):
                    self.copies[record.ledger_id].append(Copy(position, size, path, at))
                    break
