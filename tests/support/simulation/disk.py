"""One process's view of the simulated device, with its faults."""

import errno
import itertools
import os

from kop.system.disk import Disk
from tests.support.simulation.device import Directory, File


class SimulatedDisk(Disk):
    def __init__(self, device, faults):
        self.violations = []
        self.open_files = {}
        self._device = device
        self._faults = faults
        self._descriptors = itertools.count(1_000_000)  # Far from any real one.
        self._failed_a_sync = set()

    def open(self, path, *, write=False, create=False):
        directory = self._directory(path.parent)
        if create and path.name not in directory.files:
            self._step("create", path, needs_room=True)
            directory.change({path.name: File(self._device.sector_size)})
        file = self._file(path)
        self.open_files[descriptor := next(self._descriptors)] = (path, file)
        return descriptor

    def close(self, file):
        del self.open_files[file]

    def size(self, file):
        return len(self.open_files[file][1].cached)

    def write(self, file, position, buffers):
        path, contents = self.open_files[file]
        data = b"".join(buffers)
        self._faults.step(f"write {path.name} {position}+{len(data)}")
        lacks_room = self._faults.is_full and position + len(data) > len(contents.cached)
        if lacks_room or self._faults.strikes("write"):
            contents.write(position, data[: self._faults.random.randint(0, len(data))])
            raise _error(errno.ENOSPC if lacks_room else errno.EIO)
        # A signal can end a process in the middle of a write.
        contents.write(position, data[: self._faults.random.randint(0, len(data))] if self._is_last_step() else data)
        self._faults.step("written")
        return len(data)

    def read(self, file, position, size):
        path, contents = self.open_files[file]
        self._step("read", path)
        if self._faults.strikes("evict"):
            contents.evict()
        return bytes(contents.cached[position : position + size])

    def read_cached(self, file, position, size):
        size = self._faults.random.choice([0, size // 2, size, size])
        return memoryview(self.read(file, position, size))

    def allocate(self, path, size):
        with self.opened(path, create=True) as file:
            self.write(file, 0, [bytes(size)])

    def truncate(self, file, size):
        path, contents = self.open_files[file]
        self._step("truncate", path)
        contents.truncate(size)

    def sync(self, file):
        path, contents = self.open_files[file]
        self._faults.step(f"sync {path.name}")
        if contents in self._failed_a_sync:
            self.violations.append(f"{path.name} was synced again after a failed sync")
        if self._faults.strikes("sync"):
            self._failed_a_sync.add(contents)
            contents.fail_sync(self._faults.random)
            raise _error(errno.EIO)
        contents.sync()
        self._faults.step("synced")

    def sync_directory(self, path):
        self._step("sync-directory", path)
        self._directory(path).sync()

    def rename(self, source, target):
        assert source.parent == target.parent
        self._step("rename", target)
        self._directory(source.parent).change({source.name: None, target.name: self._file(source)})

    def remove(self, path):
        directory = self._directory(path.parent)
        if path.name in directory.files:
            self._step("remove", path)
            directory.change({path.name: None})

    def touch(self, path):
        self._file(path)

    def list(self, directory):
        return sorted(self._directory(directory).files, reverse=True)

    def make_directory(self, path):
        if path not in self._device.directories:
            self._step("make-directory", path, needs_room=True)
            self._device.directories[path] = Directory()

    def free_bytes(self, path):
        return 0 if self._faults.is_low_on_room else 2**40

    def try_lock(self, file):
        return True  # Lives never overlap.

    def _is_last_step(self):
        return self._faults.steps_until_crash < 1

    def _step(self, kind, path, needs_room=False):
        self._faults.step(f"{kind} {path.name}")
        if needs_room and self._faults.is_full:
            raise _error(errno.ENOSPC)
        if self._faults.strikes(kind):
            raise _error(errno.EIO)

    def _directory(self, path):
        if path not in self._device.directories:
            raise _error(errno.ENOENT)
        return self._device.directories[path]

    def _file(self, path):
        file = self._directory(path.parent).files.get(path.name)
        if file is None:
            raise _error(errno.ENOENT)
        return file


def _error(number):
    return OSError(number, os.strerror(number))
