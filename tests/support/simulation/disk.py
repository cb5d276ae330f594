"""One process's view of the simulated device, with its faults."""

import errno
import itertools
import os

from kop.system.disk import Disk
from tests.support.simulation.device import Directory, File
from tests.support.simulation.tally import TORN_WRITE


class SimulatedDisk(Disk):
    def __init__(self, device, faults):
        self.violations = []
        self.open_files = {}
        self._device = device
        self._faults = faults
        self._descriptors = itertools.count(1_000_000)  # Far from any real one.
        self._failed_a_sync = set()

    def open(self, path, *, write=False, create=False):
        directory, name = self._place(path)
        if create and name not in directory.files:
            self._step("create", name, needs_room=True)
            directory.change({name: File(self._device.sector_size)})
        self.open_files[descriptor := next(self._descriptors)] = (name, _file(directory, name))
        return descriptor

    def close(self, file):
        del self.open_files[file]

    def size(self, file):
        return len(self.open_files[file][1].cached)

    def write(self, file, position, buffers):
        name, contents = self.open_files[file]
        data = b"".join(buffers)
        self._faults.step(f"write {name} {position}+{len(data)}")
        lacks_room = position + len(data) > len(contents.cached) and self._faults.refuses_room()
        if lacks_room or self._faults.strikes("write"):
            self._write_a_part(contents, position, data)
            raise _error(errno.ENOSPC if lacks_room else errno.EIO)
        if self._faults.steps_until_crash < 1:  # A signal can end a process in the middle of a write.
            self._write_a_part(contents, position, data)
        else:
            contents.write(position, data)
        self._faults.step("written")
        return len(data)

    def read(self, file, position, size):
        name, contents = self.open_files[file]
        self._step("read", name)
        if self._faults.strikes("evict"):
            contents.evict()
        return bytes(contents.cached[position : position + size])

    def read_cached(self, file, position, size):
        size = self._faults.random.choice([0, size // 2, size, size])
        return memoryview(self.read(file, position, size))

    def allocate(self, path, size):
        """Nothing reads the file, and `Faults` says when the disk is full, so a small one does."""
        with self.opened(path, create=True) as file:
            self.write(file, 0, [bytes(min(size, 1000))])

    def truncate(self, file, size):
        name, contents = self.open_files[file]
        self._step("truncate", name)
        contents.truncate(size)

    def sync(self, file):
        name, contents = self.open_files[file]
        self._faults.step(f"sync {name}")
        if contents in self._failed_a_sync:
            self.violations.append(f"{name} was synced again after a failed sync")
        if self._faults.strikes("sync"):
            self._failed_a_sync.add(contents)
            contents.fail_sync(self._faults.random)
            raise _error(errno.EIO)
        contents.sync()
        self._faults.step("synced")

    def sync_directory(self, path):
        self._step("sync-directory", path.name)
        self._directory(path).sync()

    def rename(self, source, target):
        (directory, old), (target_directory, new) = self._place(source), self._place(target)
        assert target_directory is directory
        self._step("rename", new, needs_room=new not in directory.files)
        directory.change({old: None, new: _file(directory, old)})

    def remove(self, path):
        directory, name = self._place(path)
        if name in directory.files:
            self._step("remove", name)
            directory.change({name: None})

    def touch(self, path):
        _file(*self._place(path))

    def list(self, directory):
        return sorted(self._directory(directory).files, reverse=True)

    def make_directory(self, path):
        if str(path) not in self._device.directories:
            self._step("make-directory", path.name, needs_room=True)
            self._device.directories[str(path)] = Directory()

    def free_bytes(self, path):
        return 0 if self._faults.is_low_on_room else 2**40

    def try_lock(self, file):
        return True  # Lives never overlap.

    def _write_a_part(self, contents, position, data):
        size = self._faults.random.randint(0, len(data))
        contents.write(position, data[:size])
        if 0 < size < len(data):
            self._faults.tally.struck(TORN_WRITE)

    def _step(self, kind, name, needs_room=False):
        self._faults.step(f"{kind} {name}")
        if needs_room and self._faults.refuses_room():
            raise _error(errno.ENOSPC)
        if self._faults.strikes(kind):
            raise _error(errno.EIO)

    def _place(self, path):
        parent, _, name = str(path).rpartition("/")
        return self._directory(parent), name

    def _directory(self, path):
        directory = self._device.directories.get(str(path))
        if directory is None:
            raise _error(errno.ENOENT)
        return directory


def _file(directory, name):
    if name not in directory.files:
        raise _error(errno.ENOENT)
    return directory.files[name]


def _error(number):
    return OSError(number, os.strerror(number))
