"""The journal's files. Every call blocks.

A file is a header, groups, and perhaps zeros. A group is written only after the one before it is synced, so only a
file's last group can be torn. Anything wrong before that is damage.

    group = salt | u32 slice count | u32 CRC32C of the table | table | the slices' frames
    table = (u64 ledger id | u64 position | u32 size) for each slice

The salt is random for each file, so that no record's value can pass for the start of a group.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from struct import Struct
from time import perf_counter
from typing import NamedTuple

from crc32c import crc32c

from kop import formats
from kop.errors import DamageError
from kop.formats import ENVELOPE_SIZE
from kop.histogram import Histogram
from kop.ledger.frames import verified_size
from kop.system.disk import Disk, as_storage_error

log = logging.getLogger(__name__)

_SALT_SIZE = 8
FILE_HEADER_SIZE = ENVELOPE_SIZE + _SALT_SIZE
GROUP_HEADER = Struct(f">{_SALT_SIZE}sII")
SLICE = Struct(">QQI")
_SEARCH_SIZE = 1024 * 1024
_SMALL_GROUP_SIZE = 128 * 1024
_ZEROED_SIZE = 1024 * 1024
_SUFFIX = ".journal"
_DRAFT_SUFFIX = ".journal.new"  # Left behind if starting a file fails, and so does removing it.


class Slice(NamedTuple):
    """Frames that a group added to one ledger."""

    ledger_id: int
    position: int
    size: int
    frames: memoryview | None
    """None if they were acknowledged but the journal's copy is damaged."""


def is_sound(table: bytes, checksum: int) -> bool:
    return crc32c(table, 1) == checksum and all(max(row) < 2**62 for row in SLICE.iter_unpack(table))


class Journal:
    def __init__(self, data_directory: Path, disk: Disk) -> None:
        self.directory = data_directory / "journal"
        self.sync_seconds = Histogram()
        self._disk = disk
        self._number = 0
        self._file: int | None = None
        self._size = self._zeroed_to = 0
        self._salt = b""

    def numbers(self, suffix: str = _SUFFIX) -> list[int]:
        names = (name.removesuffix(suffix) for name in self._disk.list(self.directory) if name.endswith(suffix))
        return sorted(int(name) for name in names if name.isdecimal())

    def path(self, number: int, suffix: str = _SUFFIX) -> Path:
        return self.directory / f"{number:012d}{suffix}"

    def start_file(self) -> int:
        """Sends later groups to a new file, and returns its number."""
        if self._file is not None:
            with suppress(OSError):
                self._write_group(self._file, b"", [])  # Shows that the group before it is not torn.
        self.close()
        with as_storage_error("start a file in", self.directory):
            self._number = max([self._number, *self.numbers()]) + 1
            self._salt = os.urandom(_SALT_SIZE)
            with self._disk.replacing(self.path(self._number), durably=True) as file:
                self._disk.write(file, 0, [formats.JOURNAL_HEADER.pack(self._salt)])
            self._file = self._disk.open(self.path(self._number), write=True)
        self._size = self._zeroed_to = FILE_HEADER_SIZE
        return self._number

    def commit(self, table: bytes, frames: list[bytes]) -> None:
        """Makes one group durable."""
        if self._file is None:
            self.start_file()
        assert self._file is not None
        try:
            self._write_group(self._file, table, frames)
            started = perf_counter()
            self._disk.sync(self._file)
            self.sync_seconds.observe(perf_counter() - started)
        except OSError:
            # After a failed sync the kernel may drop the pages and report success next time, so the file is given up.
            self.close()
            with as_storage_error("write", self.path(self._number)):
                raise

    def _write_group(self, file: int, table: bytes, frames: list[bytes]) -> None:
        buffers = [GROUP_HEADER.pack(self._salt, len(table) // SLICE.size, crc32c(table, 1)), table, *frames]
        size = self._disk.write(file, self._size, buffers)
        self._size += size
        if self._size > self._zeroed_to and size < _SMALL_GROUP_SIZE and table:
            # A sync that overwrites is much quicker than one that makes the file longer, so room is made ahead.
            self._zeroed_to = self._size + self._disk.write(file, self._size, [bytes(min(self._size, _ZEROED_SIZE))])

    def remove_before(self, number: int | None) -> None:
        """None removes every file."""
        with as_storage_error("remove a file in", self.directory):
            for suffix in (_SUFFIX, _DRAFT_SUFFIX):
                for old in self.numbers(suffix):
                    if number is None or old < number:
                        self._disk.remove(self.path(old, suffix))

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                self._disk.close(file)

    def replay(self) -> Iterator[Slice]:
        """Yields all that may have been acknowledged, oldest first. Raises DamageError."""
        for number in self.numbers():
            with self._disk.opened(self.path(number)) as file:
                yield from _JournalFile(self._disk, file, self.path(number)).slices()


class _JournalFile:
    def __init__(self, disk: Disk, file: int, path: Path) -> None:
        self._disk = disk
        self._file = file
        self._where = repr(str(path))
        self._size = disk.size(file)
        self._salt = formats.JOURNAL_HEADER.unpack(disk.read(file, 0, FILE_HEADER_SIZE), self._where)

    def slices(self) -> Iterator[Slice]:
        at = FILE_HEADER_SIZE
        while (table := self._table(at)) is not None:
            at += GROUP_HEADER.size + len(table) * SLICE.size
            group_end = at + sum(size for _, _, size in table)
            for ledger_id, position, size in table:
                frames = memoryview(self._disk.read(self._file, at, min(size, self._size)))
                if verified_size(frames, ledger_id, position) == size:
                    yield Slice(ledger_id, position, size, frames)
                elif self._has_group_from(group_end):
                    log.error("%s The copy in ledger %d is used if it is whole.", self._damage(at), ledger_id)
                    yield Slice(ledger_id, position, size, None)
                at += size
        if self._has_group_from(at + 1):
            raise DamageError(f"{self._damage(at)} Acknowledged writes to any partition may lie there.")

    def _table(self, at: int) -> Sequence[tuple[int, int, int]] | None:
        if at + GROUP_HEADER.size > self._size:
            return None
        salt, count, checksum = GROUP_HEADER.unpack(self._disk.read(self._file, at, GROUP_HEADER.size))
        at += GROUP_HEADER.size
        if salt != self._salt or at + count * SLICE.size > self._size:
            return None
        table = self._disk.read(self._file, at, count * SLICE.size)
        return list(SLICE.iter_unpack(table)) if is_sound(table, checksum) else None

    def _has_group_from(self, start: int) -> bool:
        """Even a torn group proves that those before it were synced, so its salt is enough."""
        return any(
            self._salt in self._disk.read(self._file, at, min(_SEARCH_SIZE + _SALT_SIZE, self._size - at))
            for at in range(start, self._size, _SEARCH_SIZE)
        )

    def _damage(self, at: int) -> str:
        return f"The journal file {self._where} is damaged at position {at}."
