"""Files. Every method may raise OSError, and all but `read_cached` and `*_bytes` may wait for the device."""

import errno
import fcntl
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kop.errors import StorageError

_MAX_BUFFERS_PER_WRITE = 1024  # IOV_MAX on Linux and macOS.
_NO_WAIT: int | None = getattr(os, "RWF_NOWAIT", None)


class Disk:
    def open(self, path: Path, *, write: bool = False, create: bool = False) -> int:
        flags = os.O_RDWR | os.O_CREAT if create else os.O_RDWR if write else os.O_RDONLY
        return os.open(path, flags, 0o666)

    def close(self, file: int) -> None:
        os.close(file)

    def size(self, file: int) -> int:
        return os.fstat(file).st_size

    def write(self, file: int, position: int, buffers: Sequence[bytes | bytearray | memoryview]) -> int:
        """Writes all of the buffers, one after the other, and returns their size."""
        size = 0
        for buffer in buffers:
            size += len(buffer)
        first = buffers if len(buffers) <= _MAX_BUFFERS_PER_WRITE else buffers[:_MAX_BUFFERS_PER_WRITE]
        written = os.pwritev(file, first, position)
        if written < size:
            joined = memoryview(b"".join(buffers))
            while written < size:
                written += os.pwrite(file, joined[written:], position + written)
        return size

    def read(self, file: int, position: int, size: int) -> bytes:
        """Returns fewer bytes only at the end of the file."""
        data = os.pread(file, size, position)
        while len(data) < size and (more := os.pread(file, size - len(data), position + len(data))):
            data += more
        return data

    def read_cached(self, file: int, position: int, size: int) -> memoryview:
        """Returns as many of the bytes as can be had without waiting for the device, which may be none."""
        if _NO_WAIT is not None:
            buffer = memoryview(bytearray(size))
            try:
                return buffer[: os.preadv(file, [buffer], position, _NO_WAIT)]
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EOPNOTSUPP, errno.ENOSYS):
                    raise
        return memoryview(b"")

    def truncate(self, file: int, size: int) -> None:
        os.ftruncate(file, size)

    def allocate(self, path: Path, size: int) -> None:
        """Makes a file that takes up space."""
        with self.opened(path, create=True) as file:
            if sys.platform == "linux":
                os.posix_fallocate(file, 0, size)
            else:
                self.write(file, 0, [bytes(size)])

    def sync(self, file: int) -> None:
        if sys.platform == "darwin":
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)  # fsync stops at the drive's cache there.
        else:
            os.fdatasync(file)

    def sync_directory(self, path: Path) -> None:
        with self.opened(path) as directory:
            if sys.platform == "darwin":
                self.sync(directory)
            else:
                os.fsync(directory)

    def rename(self, source: Path, target: Path) -> None:
        os.replace(source, target)

    def remove(self, path: Path) -> None:
        """A file that is already gone is no error."""
        with suppress(FileNotFoundError):
            os.unlink(path)

    def touch(self, path: Path) -> None:
        os.utime(path)

    def list(self, directory: Path) -> Sequence[str]:
        return os.listdir(directory)

    def make_directory(self, path: Path) -> None:
        """Makes the directory and its parents, durably."""
        if not path.is_dir():
            self.make_directory(path.parent)
            path.mkdir(exist_ok=True)
            self.sync_directory(path.parent)

    def free_bytes(self, path: Path) -> int:
        usage = os.statvfs(path)
        return usage.f_bavail * usage.f_frsize

    def total_bytes(self, path: Path) -> int:
        usage = os.statvfs(path)
        return usage.f_blocks * usage.f_frsize

    def try_lock(self, file: int) -> bool:
        """Takes an exclusive lock that lasts until the file is closed or the process ends."""
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def opened(self, path: Path, *, write: bool = False, create: bool = False) -> Iterator[int]:
        file = self.open(path, write=write, create=create)
        try:
            yield file
        finally:
            self.close(file)

    def read_file(self, path: Path) -> bytes:
        with self.opened(path) as file:
            return self.read(file, 0, self.size(file))

    @contextmanager
    def replacing(self, path: Path, *, durably: bool) -> Iterator[int]:
        """Yields a new file that takes the place of `path` in one step. Readers see the old one or the new one."""
        draft = path.with_name(path.name + ".new")
        self.remove(draft)
        try:
            with self.opened(draft, create=True) as file:
                yield file
                if durably:
                    self.sync(file)
            self.rename(draft, path)
        except OSError:
            self.remove(draft)
            raise
        if durably:
            self.sync_directory(path.parent)


def storage_error(action: str, path: Path, error: OSError) -> StorageError:
    return StorageError(f"Cannot {action} {str(path)!r}: {error.strerror or error}.")


@contextmanager
def as_storage_error(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise storage_error(action, path, error) from error
