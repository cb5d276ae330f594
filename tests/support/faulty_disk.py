"""The real disk, with failures and delays on demand, and a record of how it was used."""

import os
import threading
from collections import Counter
from contextlib import contextmanager

from kop.system.disk import Disk

_TIMEOUT_S = 30


class FaultyDisk(Disk):
    """Files are chosen by suffix, such as ".journal". The empty suffix chooses all."""

    def __init__(self):
        self.reported_free_bytes = None
        self.bytes_read = Counter()
        self.syncing_threads = set()
        self.resynced_after_failure = []
        self._paths = {}
        self._failures = {}
        self._failed_a_sync = {}  # By inode. A descriptor of each is kept, so that its number is not used again.
        self._sync_is_held = threading.Event()
        self._syncs_may_go = threading.Event()
        self._syncs_may_go.set()

    @contextmanager
    def failing(self, operation, suffix, error_number):
        self._failures[operation] = (suffix, error_number)
        try:
            yield
        finally:
            del self._failures[operation]

    @contextmanager
    def holding_journal_syncs(self):
        """Yields a function that waits until a sync is being held."""

        def wait():
            assert self._sync_is_held.wait(_TIMEOUT_S), "the journal was never synced"

        self._sync_is_held.clear()
        self._syncs_may_go.clear()
        try:
            yield wait
        finally:
            self._syncs_may_go.set()

    def release(self):
        while self._failed_a_sync:
            os.close(self._failed_a_sync.popitem()[1])

    def open(self, path, **modes):
        file = super().open(path, **modes)
        self._paths[file] = path
        return file

    def write(self, file, position, buffers):
        if error := self._failure("write", file):
            data = b"".join(buffers)
            super().write(file, position, [data[: len(data) // 2]])
            raise error
        return super().write(file, position, buffers)

    def read(self, file, position, size):
        return self._counted(file, super().read(file, position, size))

    def read_cached(self, file, position, size):
        return self._counted(file, super().read_cached(file, position, size))

    def sync(self, file):
        self.syncing_threads.add(threading.current_thread())
        inode = os.fstat(file).st_ino
        if inode in self._failed_a_sync:
            self.resynced_after_failure.append(self._paths[file])
        if self._paths[file].suffix == ".journal" and not self._syncs_may_go.is_set():
            self._sync_is_held.set()
            self._syncs_may_go.wait(_TIMEOUT_S)
        if error := self._failure("sync", file):
            self._failed_a_sync[inode] = os.dup(file)
            raise error
        super().sync(file)

    def sync_directory(self, path):
        self.syncing_threads.add(threading.current_thread())
        super().sync_directory(path)

    def free_bytes(self, path):
        return super().free_bytes(path) if self.reported_free_bytes is None else self.reported_free_bytes

    def _counted(self, file, data):
        self.bytes_read[self._paths[file].suffix] += len(data)
        return data

    def _failure(self, operation, file):
        suffix, number = self._failures.get(operation, (None, 0))
        if suffix is not None and self._paths[file].name.endswith(suffix):
            return OSError(number, os.strerror(number))
        return None
