"""The file in which the local store shows direct readers its catalog. Every call blocks."""

from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from kop import formats
from kop.system.disk import Disk, as_storage_error


class StoreState(IntEnum):
    STARTING = 0
    RUNNING = 1
    """The catalog is current only while the broker keeps renewing the file."""
    STOPPED = 2


class Manifest(NamedTuple):
    state: StoreState
    catalog: bytes


class ManifestFile:
    def __init__(self, data_directory: Path, disk: Disk) -> None:
        self.path = data_directory / "manifest"
        self._disk = disk

    def write(self, manifest: Manifest) -> None:
        # No crash may bring back a STOPPED manifest that later writes have outdated, so STARTING is synced.
        durably = manifest.state is not StoreState.RUNNING
        with as_storage_error("write", self.path), self._disk.replacing(self.path, durably=durably) as file:
            self._disk.write(file, 0, [formats.MANIFEST.pack(bytes([manifest.state]) + manifest.catalog)])

    def renew(self) -> None:
        with as_storage_error("touch", self.path):
            self._disk.touch(self.path)

    def read(self) -> Manifest:
        """Raises DamageError, or StorageError if the file cannot be read."""
        with as_storage_error("read", self.path):
            data = self._disk.read_file(self.path)
        with formats.MANIFEST.reading(data, repr(str(self.path))) as body:
            return Manifest(StoreState(body[0]), body[1:])
