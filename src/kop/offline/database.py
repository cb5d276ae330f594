"""The rows of a data directory's metadata."""

import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from kop import formats
from kop.errors import DamageError, StorageError
from kop.formats import check_version
from kop.metadata.sqlite import SCHEMA, Row, all_rows
from kop.system.disk import as_storage_error

Rows = defaultdict[str, dict[str, bytes]]
"""Values by parent key and then by name."""

_LOG_HEADER_SIZE = 32
_COPY_ATTEMPTS = 20
_PUT = """INSERT INTO metadata VALUES (?, ?, 0, ?)
    ON CONFLICT (parent, name) DO UPDATE SET version = version + 1, value = excluded.value"""


def read_rows(path: Path) -> Rows:
    rows: Rows = defaultdict(dict)
    for row in read_table(path):
        rows[row.parent][row.name] = row.value
    return rows


def read_table(path: Path) -> list[Row]:
    """Reads a private copy, because SQLite writes beside a database that it only reads. Raises DamageError."""
    with as_storage_error("read", path), tempfile.TemporaryDirectory(prefix="kop-") as scratch:
        if not path.exists():
            raise DamageError("The metadata is missing.")
        try:
            with closing(sqlite3.connect(_copy(path, Path(scratch) / path.name))) as connection:
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                check_version(version, formats.DATABASE.version, f"The metadata in {str(path)!r}")
                (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
                if verdict != "ok":
                    raise sqlite3.DatabaseError(" ".join(verdict.split()))
                return all_rows(connection)
        except sqlite3.Error as error:
            raise DamageError(f"SQLite cannot read the metadata: {error}.") from error


def create_database(path: Path, rows: Iterable[Row]) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            for setting in ("synchronous=FULL", "fullfsync=ON", f"user_version={formats.DATABASE.version}"):
                connection.execute(f"PRAGMA {setting}")
            with connection:
                connection.execute(SCHEMA)
                connection.executemany("INSERT INTO metadata VALUES (?, ?, ?, ?)", rows)
    except sqlite3.Error as error:
        raise StorageError(f"Cannot write the metadata in {str(path)!r}: {error}.") from error


def write_rows(path: Path, changes: Mapping[str, bytes | None]) -> None:
    """Makes all of the changes durably, or none. None deletes a key. The caller holds the directory's lock."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            for setting in ("synchronous=FULL", "fullfsync=ON", "checkpoint_fullfsync=ON"):
                connection.execute(f"PRAGMA {setting}")
            with connection:
                for key, value in changes.items():
                    parent, _, name = key.rpartition("/")
                    if value is None:
                        connection.execute("DELETE FROM metadata WHERE parent=? AND name=?", (parent, name))
                    else:
                        connection.execute(_PUT, (parent, name, value))
    except sqlite3.Error as error:
        raise StorageError(f"Cannot change the metadata in {str(path)!r}: {error}.") from error


def write_ahead_log(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def _copy(path: Path, target: Path) -> Path:
    """While the log keeps its header, it holds every page that a running broker changes in the database."""
    for _ in range(_COPY_ATTEMPTS):
        header = _log_header(path)
        shutil.copyfile(path, target)
        write_ahead_log(target).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(write_ahead_log(path), write_ahead_log(target))
        if header == _log_header(path):
            return target
    raise StorageError(f"The metadata in {str(path)!r} changes too fast to be read; try again.")


def _log_header(path: Path) -> bytes:
    with suppress(FileNotFoundError), write_ahead_log(path).open("rb") as log:
        return log.read(_LOG_HEADER_SIZE)
    return b""
