"""A directory on any file system that Spark can write, reached through Hadoop's API in the driver's JVM."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from kop.errors import StorageError


class Directory:
    """Paths are relative to it. No call is taken to be atomic: an object store renames by copying and deleting."""

    def __init__(self, spark: SparkSession, location: str) -> None:
        jvm: Any = spark._jvm
        self._path_class = jvm.org.apache.hadoop.fs.Path
        root = self._path_class(location)
        system = root.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        # The local one keeps checksums in files of their own, which a kill would leave out of step.
        has_side_files = system.getClass().getName().endswith("LocalFileSystem") and "getRawFileSystem" in dir(system)
        self._system = system.getRawFileSystem() if has_side_files else system
        self.location: str = system.makeQualified(root).toString().rstrip("/")

    def uri(self, path: str) -> str:
        return f"{self.location}/{path}"

    def names(self, path: str) -> list[str]:
        """Empty if there is no such directory."""
        return [each.getPath().getName() for each in self._unless_missing("listStatus", path) or ()]

    def files_under(self, path: str) -> Iterator[str]:
        """Relative to `path`, and without those that Spark's readers pass over."""
        for each in self._unless_missing("listStatus", path) or ():
            if not (name := each.getPath().getName()).startswith(("_", ".")):
                if each.isDirectory():
                    yield from (f"{name}/{below}" for below in self.files_under(f"{path}/{name}"))
                else:
                    yield name

    def size(self, path: str) -> int | None:
        status = self._unless_missing("getFileStatus", path)
        return None if status is None else int(status.getLen())

    def read(self, path: str) -> bytes | None:
        if (stream := self._unless_missing("open", path)) is None:
            return None
        with closing(stream):
            return bytes(stream.readAllBytes())

    def write(self, path: str, data: bytes) -> None:
        with closing(self._system.create(self._path(path), True)) as stream:
            stream.write(data)

    def rename(self, source: str, target: str) -> None:
        """The target must not exist."""
        self._system.mkdirs(self._path(target).getParent())
        if not self._system.rename(self._path(source), self._path(target)):
            raise StorageError(f"Cannot move {self.uri(source)!r} to {self.uri(target)!r}.")

    def delete(self, path: str) -> None:
        """With all that is under it."""
        if not self._system.delete(self._path(path), True) and self.size(path) is not None:
            raise StorageError(f"Cannot delete {self.uri(path)!r}.")

    def _path(self, path: str) -> Any:
        return self._path_class(self.uri(path))

    def _unless_missing(self, method: str, path: str) -> Any:
        # PySpark takes hundreds of calls to convert an exception, so the usual case must not raise one.
        where = self._path(path)
        if not self._system.exists(where):
            return None
        try:
            return getattr(self._system, method)(where)
        except (Py4JJavaError, PySparkException):
            # Java raises the same exception for a file that has just gone and for a forbidden one.
            return getattr(self._system, method)(where) if self._system.exists(where) else None


def escape_glob(uri: str) -> str:
    """Spark's readers take a path as a pattern."""
    return "".join(f"\\{each}" if each in "\\{}[]*?" else each for each in uri)
