"""Rebuilds the tails of ledger files from the journal. Every call blocks."""

from collections.abc import Mapping
from contextlib import suppress

from kop.errors import DamageError, NewerFormatError
from kop.ledger.local.files import LEDGER_HEADER_SIZE, LedgerFiles
from kop.ledger.local.journal import Journal
from kop.system.disk import Disk, as_storage_error

_STEP = 1024 * 1024


class Repair:
    def __init__(self, files: LedgerFiles, journal: Journal, disk: Disk) -> None:
        self._files = files
        self._journal = journal
        self._disk = disk

    def repair_tails(self, synced_lengths: Mapping[int, int]) -> dict[int, int]:
        """Makes the ledgers that were open at a crash whole and durable, and returns their lengths.

        Nothing that was synced or journaled is cut off, even if it is damaged: reads report that.
        """
        lengths = dict(synced_lengths)
        with as_storage_error("repair the ledgers in", self._files.directory):
            for ledger_id, synced_length in synced_lengths.items():
                self._refuse_newer_format(ledger_id)
                if synced_length == 0:
                    self._files.create(ledger_id)  # Neither its name nor its header need have reached the disk.
            for piece in self._journal.replay():
                if piece.ledger_id in lengths and piece.position >= synced_lengths[piece.ledger_id]:
                    lengths[piece.ledger_id] = piece.position + piece.size
                    if piece.frames is not None:
                        with self._disk.opened(self._files.path(piece.ledger_id), create=True) as file:
                            self._disk.write(file, LEDGER_HEADER_SIZE + piece.position, [piece.frames])
            for ledger_id, length in lengths.items():
                lengths[ledger_id] = self._settle_end(ledger_id, length)
            self._disk.sync_directory(self._files.directory)
        return lengths

    def _refuse_newer_format(self, ledger_id: int) -> None:
        """A later release's frames would pass for a torn tail, and be cut off."""
        try:
            with self._disk.opened(self._files.path(ledger_id)) as file:
                self._files.check_header(file, ledger_id)
        except NewerFormatError:
            raise
        except (FileNotFoundError, DamageError):
            pass  # If it was never synced it is written again, and otherwise reads report it.

    def _settle_end(self, ledger_id: int, length: int) -> int:
        """Keeps the whole frames that follow `length`: without a journal, they have been acknowledged."""
        with self._disk.opened(self._files.path(ledger_id), create=True) as file:
            file_length = self._disk.size(file) - LEDGER_HEADER_SIZE
            while length < file_length and (frames := self._whole_frames(file, ledger_id, file_length, length)):
                # After a failed sync, the page cache can hold bytes that it will never write by itself.
                self._disk.write(file, LEDGER_HEADER_SIZE + length, [frames])
                length += len(frames)
            if length < file_length:
                self._disk.truncate(file, LEDGER_HEADER_SIZE + length)
            self._disk.sync(file)
        return length

    def _whole_frames(self, file: int, ledger_id: int, file_length: int, position: int) -> memoryview | None:
        try:
            return self._files.read_frames(file, ledger_id, file_length, position, _STEP, at_least_one=True)
        except DamageError:
            return None

    def replace_file(self, ledger_id: int, length: int) -> None:
        """Moves a ledger to a new, durable file, because the old one failed a sync and cannot be trusted again."""
        path = self._files.path(ledger_id)
        with as_storage_error("rewrite", path), self._disk.replacing(path, durably=True) as new:
            self._files.write_header(new, ledger_id)
            # If the file is gone, the journal's part is all there is, and reads report the rest as damage.
            with suppress(FileNotFoundError), self._disk.opened(path) as old:
                end = LEDGER_HEADER_SIZE + length
                for at in range(LEDGER_HEADER_SIZE, end, _STEP):
                    self._disk.write(new, at, [self._disk.read(old, at, min(_STEP, end - at))])
            for piece in self._journal.replay():
                if piece.ledger_id == ledger_id and piece.position < length and piece.frames is not None:
                    self._disk.write(new, LEDGER_HEADER_SIZE + piece.position, [piece.frames])
