"""The files of ledgers and their indexes. Every call blocks."""

from pathlib import Path

from kop import formats
from kop.errors import DamageError, LedgerGoneError
from kop.formats import ENVELOPE_SIZE
from kop.ledger.frames import FRAME_HEADER_SIZE, first_frame_size, verified_size
from kop.system.disk import Disk, as_storage_error

LEDGER_HEADER_SIZE = ENVELOPE_SIZE + 8
"""A frame's place in the file is its position in the ledger plus this."""


class LedgerFiles:
    def __init__(self, data_directory: Path, disk: Disk) -> None:
        self.directory = data_directory / "ledgers"
        self._disk = disk

    def path(self, ledger_id: int) -> Path:
        return self.directory / f"{ledger_id:012d}.ledger"

    def index_path(self, ledger_id: int) -> Path:
        return self.directory / f"{ledger_id:012d}.index"

    def create(self, ledger_id: int) -> None:
        path = self.path(ledger_id)
        with as_storage_error("create", path), self._disk.opened(path, create=True) as file:
            self.write_header(file, ledger_id)

    def write_header(self, file: int, ledger_id: int) -> None:
        self._disk.write(file, 0, [formats.LEDGER_HEADER.pack(ledger_id.to_bytes(8))])

    def sync(self, ledger_id: int) -> None:
        path = self.path(ledger_id)
        with as_storage_error("sync", path), self._disk.opened(path, write=True) as file:
            self._disk.sync(file)

    def sync_names(self) -> None:
        """Makes it durable that files have been created and removed."""
        with as_storage_error("sync", self.directory):
            self._disk.sync_directory(self.directory)

    def remove(self, ledger_id: int) -> None:
        with as_storage_error("remove", self.path(ledger_id)):
            for path in (self.index_path(ledger_id), self.path(ledger_id)):
                self._disk.remove(path.with_name(f"{path.name}.new"))  # A crash can leave the draft of a replacement.
                self._disk.remove(path)

    def read(self, ledger_id: int, length: int, position: int, size: int, at_least_one: bool) -> memoryview:
        """As `LedgerStore.read`, for a ledger with `length` confirmed bytes."""
        path = self.path(ledger_id)
        with as_storage_error("read", path):
            try:
                with self._disk.opened(path) as file:
                    self.check_header(file, ledger_id)
                    return self.read_frames(file, ledger_id, length, position, size, at_least_one)
            except FileNotFoundError as error:
                raise LedgerGoneError(f"The ledger file {str(path)!r} is missing.") from error

    def check_header(self, file: int, ledger_id: int) -> None:
        where = repr(str(self.path(ledger_id)))
        header = formats.LEDGER_HEADER.unpack(self._disk.read(file, 0, LEDGER_HEADER_SIZE), where)
        if int.from_bytes(header) != ledger_id:
            raise DamageError(f"The file {where} is damaged at position 0: it holds another ledger.")

    def read_frames(
        self, file: int, ledger_id: int, length: int, position: int, size: int, at_least_one: bool
    ) -> memoryview:
        """Verified frames from that position on. Raises DamageError."""
        size = min(max(size, FRAME_HEADER_SIZE), length - position)
        frames = memoryview(self._disk.read(file, LEDGER_HEADER_SIZE + position, size))
        needed = first_frame_size(frames)
        if len(frames) == size < needed <= length - position:
            if not at_least_one:
                return frames[:0]
            frames = memoryview(self._disk.read(file, LEDGER_HEADER_SIZE + position, needed))
        if verified := verified_size(frames, ledger_id, position):
            return frames[:verified]
        cause = "the file ends too early" if len(frames) < size else "an entry fails its checksum"
        raise DamageError(
            f"The ledger file {str(self.path(ledger_id))!r} is damaged at position {LEDGER_HEADER_SIZE + position}: "
            f"{cause}."
        )

    def write_index(self, ledger_id: int, index: bytes) -> None:
        path = self.index_path(ledger_id)
        with as_storage_error("write", path), self._disk.replacing(path, durably=False) as file:
            self._disk.write(file, 0, [index])

    def read_index(self, ledger_id: int) -> bytes | None:
        try:
            return self._disk.read_file(self.index_path(ledger_id))
        except OSError:
            return None  # Whatever the cause, the entries can stand in for it.
