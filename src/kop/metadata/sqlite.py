"""The embedded metadata store. Calls that wait together share one transaction, and so one sync."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from kop import formats
from kop.errors import StorageError, VersionConflictError
from kop.formats import check_version
from kop.metadata.leases import HeldKey
from kop.metadata.store import ABSENT, Edit, Lease, Versioned
from kop.system import System
from kop.system.worker import settle

T = TypeVar("T")
Operation = Callable[[sqlite3.Connection], Any]

MAX_GROUP_SIZE = 256
"""All the callers of one transaction go on in the same turn of the loop."""
SCHEMA = """CREATE TABLE IF NOT EXISTS metadata (
    parent TEXT NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL, value BLOB NOT NULL, PRIMARY KEY (parent, name)
)"""
_INSERT = "INSERT INTO metadata (version, value, parent, name) VALUES (?, ?, ?, ?)"
_UPDATE = "UPDATE metadata SET version=?, value=? WHERE parent=? AND name=?"


class Row(NamedTuple):
    parent: str
    name: str
    version: int
    value: bytes

    @property
    def key(self) -> str:
        return f"{self.parent}/{self.name}"


class SqliteMetadataStore:
    """One process has the file, so leases and watches are kept in memory and cost no sync."""

    problem: str | None = None

    def __init__(self, path: Path, system: System) -> None:
        self._path = path
        self._connect = system.connect_database
        self._worker = system.start_worker("metadata", 1)
        self._connection: sqlite3.Connection | None = None  # Touched by the worker alone.
        self._waiting: list[tuple[Operation, asyncio.Future[Any], tuple[str, ...]]] = []
        self._busy = False
        self._closed = False
        self._watchers: dict[str, dict[object, Callable[[], object]]] = {}
        self._leased: dict[str, Versioned] = {}
        self._leases_given = 0

    @classmethod
    async def open(cls, path: Path, system: System) -> Self:
        store = cls(path, system)
        try:
            await store._call(lambda _connection: None)
        except BaseException:
            await store.close()
            raise
        return store

    async def get(self, key: str) -> Versioned | None:
        return await self._call(partial(_get, key)) or self._leased.get(key)

    async def children(self, parent: str) -> dict[str, Versioned]:
        return await self._call(partial(_children, parent)) | self._leased_under(parent)

    async def names(self, parent: str) -> list[str]:
        return [*await self._call(partial(_names, parent)), *self._leased_under(parent)]

    async def put(self, key: str, value: bytes, expected_version: int | None = None) -> int:
        return await self._call(partial(_put, key, value, expected_version), key)

    async def delete(self, key: str, expected_version: int | None = None) -> None:
        await self._call(partial(_delete, key, expected_version), key)

    async def commit(self, edits: Sequence[Edit]) -> list[int]:
        return await self._call(partial(_commit, edits), *(edit.key for edit in edits))

    async def dump(self) -> list[Row]:
        """Everything, after exactly the writes that began before this call."""
        return await self._call(all_rows)

    def watch(self, key: str, changed: Callable[[], object]) -> Callable[[], None]:
        token = object()
        self._watchers.setdefault(key, {})[token] = changed
        asyncio.get_running_loop().call_soon(self._tell, key, token)

        def cancel() -> None:
            if self._watchers.get(key, {}).pop(token, None) and not self._watchers[key]:
                del self._watchers[key]

        return cancel

    async def lease(self, key: str, value: bytes) -> Lease:
        self._check_open()
        if key in self._leased:
            raise VersionConflictError(f"The metadata key {key!r} is held by another.")
        self._leases_given += 1
        self._leased[key] = Versioned(value, self._leases_given)
        self._announce(key, _split(key)[0])

        async def remove() -> None:
            del self._leased[key]
            self._announce(key, _split(key)[0])

        return HeldKey(lambda: not self._closed, remove)

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._watchers.clear()
        while self._waiting:
            self._submit_waiting()
        await self._worker.run(self._disconnect)
        await self._worker.close()

    def _leased_under(self, parent: str) -> dict[str, Versioned]:
        return {_split(key)[1]: held for key, held in self._leased.items() if _split(key)[0] == parent}

    def _announce(self, *keys: str) -> None:
        for key in keys:
            for token in self._watchers.get(key, ()):
                asyncio.get_running_loop().call_soon(self._tell, key, token)

    def _tell(self, key: str, token: object) -> None:
        if changed := self._watchers.get(key, {}).get(token):
            changed()

    def _check_open(self) -> None:
        if self._closed:
            raise StorageError("The metadata store is closed.")

    def _call(self, operation: Callable[[sqlite3.Connection], T], *writes: str) -> asyncio.Future[T]:
        self._check_open()
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        self._waiting.append((operation, future, writes))
        if not self._busy:
            self._busy = True
            loop.call_soon(self._submit_waiting)
        return future

    def _submit_waiting(self) -> None:
        group, self._waiting = self._waiting[:MAX_GROUP_SIZE], self._waiting[MAX_GROUP_SIZE:]
        self._busy = bool(group)

        def done(outcomes: list[Any], error: Exception | None) -> None:
            for index, (_, future, written) in enumerate(group):
                outcome = error or outcomes[index]
                settle(future, outcome, outcome if isinstance(outcome, Exception) else None)
                if written and self._watchers:
                    self._announce(*written)
                    if not (isinstance(outcome, int) and outcome > 0):  # Anything but a key's second or later value.
                        self._announce(*(_split(key)[0] for key in written))
            self._submit_waiting()

        if group:
            self._worker.submit(partial(self._transact, [operation for operation, _, _ in group]), done)

    def _transact(self, operations: list[Operation]) -> list[Any]:
        try:
            connection = self._connected()
            connection.execute("BEGIN")
            outcomes = []
            for operation in operations:
                try:
                    outcomes.append(operation(connection))
                except VersionConflictError as conflict:
                    outcomes.append(conflict)
            connection.execute("COMMIT")
        except BaseException as error:
            self._disconnect()  # A new connection learns from the file what became of the transaction.
            if isinstance(error, sqlite3.Error):
                raise StorageError(f"Cannot use the metadata in {str(self._path)!r}: {error}.") from error
            raise
        return outcomes

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = self._connection = self._connect(self._path)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            check_version(version, formats.DATABASE.version, f"The metadata in {str(self._path)!r}")
            for setting in ("synchronous=FULL", "fullfsync=ON", "checkpoint_fullfsync=ON", "journal_mode=WAL"):
                connection.execute(f"PRAGMA {setting}")
            if version == 0:
                connection.execute(SCHEMA)
                connection.execute(f"PRAGMA user_version={formats.DATABASE.version}")
        return self._connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(sqlite3.Error):
                connection.close()


def all_rows(connection: sqlite3.Connection) -> list[Row]:
    return [Row(*row) for row in connection.execute("SELECT parent, name, version, value FROM metadata")]


def _split(key: str) -> tuple[str, str]:
    parent, _, name = key.rpartition("/")
    return parent, name


def _get(key: str, connection: sqlite3.Connection) -> Versioned | None:
    row = connection.execute("SELECT value, version FROM metadata WHERE parent=? AND name=?", _split(key)).fetchone()
    return Versioned(*row) if row else None


def _children(parent: str, connection: sqlite3.Connection) -> dict[str, Versioned]:
    rows = connection.execute("SELECT name, value, version FROM metadata WHERE parent=?", (parent,))
    return {name: Versioned(value, version) for name, value, version in rows}


def _names(parent: str, connection: sqlite3.Connection) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM metadata WHERE parent=?", (parent,))]


def _checked_version(key: str, expected: int | None, connection: sqlite3.Connection) -> int:
    row = connection.execute("SELECT version FROM metadata WHERE parent=? AND name=?", _split(key)).fetchone()
    version: int = row[0] if row else ABSENT
    if expected is not None and expected != version:
        raise VersionConflictError(f"The metadata key {key!r} is at version {version}, not {expected}.")
    return version


def _put(key: str, value: bytes, expected: int | None, connection: sqlite3.Connection) -> int:
    old = _checked_version(key, expected, connection)
    # Unlike INSERT OR REPLACE, an update leaves the index alone, and so writes fewer pages.
    connection.execute(_INSERT if old == ABSENT else _UPDATE, (old + 1, value, *_split(key)))
    return old + 1


def _delete(key: str, expected: int | None, connection: sqlite3.Connection) -> None:
    if expected is not None:
        _checked_version(key, expected, connection)
    connection.execute("DELETE FROM metadata WHERE parent=? AND name=?", _split(key))


def _commit(edits: Sequence[Edit], connection: sqlite3.Connection) -> list[int]:
    for key, _, expected in edits:
        _checked_version(key, expected, connection)
    for key in (edit.key for edit in edits if edit.value is None):
        _delete(key, None, connection)
    return [ABSENT if value is None else _put(key, value, None, connection) for key, value, _ in edits]
