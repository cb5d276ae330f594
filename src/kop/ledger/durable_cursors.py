"""Cursors that outlive the broker. Each is one key of the metadata store, under its log's name.

What is stored may lag behind memory, and may leave ranges out. It never has an offset that memory did not have, so a
crash can only make acknowledged messages come again.
"""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping
from struct import Struct
from urllib.parse import quote, unquote

from kop import formats
from kop.errors import DamageError, FencedError, StorageError, VersionConflictError
from kop.formats import pack_int64s, unpack_int64s
from kop.ledger.acknowledged import Acknowledged
from kop.metadata.keys import CURSORS
from kop.metadata.store import ABSENT, MetadataStore, Versioned
from kop.system.clock import Clock, Timer
from kop.system.tasks import Tasks, for_each

log = logging.getLogger(__name__)

SAVE_DELAY_MS = 250
"""Changes that nobody waits for are gathered for this long."""

_HEAD = Struct(">qI")  # The position, and the size of the JSON that comes before the ranges' bounds.
_ALL = 2**63 - 1


class DurableCursors:
    """What all of a broker's durable cursors share. One timer serves them, so that their writes share a sync."""

    def __init__(self, metadata: MetadataStore, clock: Clock, max_stored_ranges: int) -> None:
        self.metadata = metadata
        self.max_stored_ranges = max_stored_ranges
        self.tasks = Tasks()
        self._clock = clock
        self._unsaved: dict[DurableCursor, None] = {}
        self._timer: Timer | None = None
        self._is_failing = False
        self._is_closed = False

    def create(self, log_name: str, name: str, position: int) -> "DurableCursor":
        cursor = DurableCursor(self, _key(log_name, name), Acknowledged(position))
        cursor.cut_offset = position
        cursor.touch()
        return cursor

    async def load(self, log_name: str) -> "dict[str, DurableCursor]":
        stored = await self.metadata.children(_parent(log_name))
        cursors = {}

        async def unpack(segment: str) -> None:
            cursor = DurableCursor.unpack(self, f"{_parent(log_name)}/{segment}", stored[segment])
            cursors[unquote(segment, errors="surrogatepass")] = cursor

        await for_each(stored, unpack, at_once=1)
        return cursors

    async def close(self) -> None:
        self._is_closed = True
        if self._timer is not None:
            self._timer.cancel()
        await self.tasks.stop()
        await self._save()
        await self.tasks.stop()

    def schedule(self, cursor: "DurableCursor") -> None:
        self._unsaved[cursor] = None
        if self._timer is None and not self._is_closed:
            self._timer = self._clock.call_later(SAVE_DELAY_MS, lambda: self.tasks.start(self._save()))

    async def _save(self) -> None:
        cursors, self._unsaved, self._timer = self._unsaved, {}, None
        try:
            await for_each([cursor for cursor in cursors if cursor.ended is None], DurableCursor.durable, at_once=256)
            self._is_failing = False
        except StorageError as error:
            if not self._is_failing:
                log.error("A cursor could not be saved, so acknowledged messages may come again: %s", error)
            self._is_failing = True


class DurableCursor:
    """Whoever changes `acked` calls `save_soon` or `durable`. One write is under way at a time."""

    def __init__(self, cursors: DurableCursors, key: str, acked: Acknowledged, version: int = ABSENT) -> None:
        self.acked = acked
        self.cut_offset = 0
        """Where the position was last put by anyone but a consumer."""
        self.kind = ""
        self.properties: Mapping[str, int] = {}
        """Stored with the position, like `kind`. Whoever changes either calls `touch`."""
        self.damage: DamageError | None = None
        """Set if the stored cursor could not be read. It is left as it is until this is cleared."""
        self.ended: StorageError | None = None
        """Why nothing more is written."""
        self.stored_before = _ALL
        """The last write left out the ranges from this offset on."""
        self.on_stored: Callable[[int], None] | None = None
        """Is told the position of each write, once that is durable."""
        self.on_fenced: Callable[[], None] | None = None
        """Is told when a write finds that another broker has written the cursor."""
        self._cursors = cursors
        self._key = key
        self._version = version
        self._stored_revision = acked.revision
        self._writing: asyncio.Task[StorageError | None] | None = None
        self._is_doomed = False
        self._in_doubt: tuple[bytes | None] | None = None  # What a write with an unknown outcome meant to leave.

    @classmethod
    def unpack(cls, cursors: DurableCursors, key: str, stored: Versioned) -> "DurableCursor":
        try:
            acked, labels = unpack_cursor(stored.value, key)
        except DamageError as error:
            cursor = cls(cursors, key, Acknowledged(0), stored.version)
            cursor.damage = error
            log.error("%s", error)
            return cursor
        cursor = cls(cursors, key, acked, stored.version)
        cursor.kind, cursor.properties, cursor.cut_offset = labels
        return cursor

    @property
    def is_stored(self) -> bool:
        return self._version != ABSENT

    def touch(self) -> None:
        self.acked.revision += 1
        self.save_soon()

    def save_soon(self) -> None:
        if self.acked.revision != self._stored_revision and self.ended is None:
            self._cursors.schedule(self)

    async def durable(self) -> None:
        """Waits until the changes so far are stored. After a StorageError, they are tried again in the background."""
        revision = self.acked.revision
        while self._stored_revision < revision and (self.damage is None or self._is_doomed):
            if self._writing is None:
                self._writing = self._cursors.tasks.start(self._write())
            if (error := await asyncio.shield(self._writing)) is not None:
                raise type(error)(str(error))

    async def delete(self) -> None:
        """After a StorageError the cursor lives on, and is stored again."""
        self._is_doomed = True
        self.acked.revision += 1
        try:
            await self.durable()
        finally:
            self._is_doomed = False

    def abandon(self, reason: StorageError | None = None) -> None:
        """No write begins after this, so a deletion that does is the last word."""
        self.ended = reason or StorageError("The topic has been deleted.")

    async def _write(self) -> StorageError | None:
        try:
            if self._in_doubt is not None:
                await self._settle_doubt(*self._in_doubt)
            if self.ended is None:
                await (self._remove() if self._is_doomed else self._put())
                return None
        except VersionConflictError:
            self.ended = FencedError("Another broker has taken the cursor over.")
            if self.on_fenced is not None:
                self.on_fenced()
        except StorageError as error:
            self.save_soon()
            return error
        finally:
            self._writing = None
        return self.ended

    async def _put(self) -> None:
        revision, position, bounds = self.acked.revision, self.acked.position, self.acked.ranges.bounds
        kept = 2 * self._cursors.max_stored_ranges
        stored_before = bounds[kept] if len(bounds) > kept else _ALL
        labels = json.dumps([self.kind, dict(self.properties), self.cut_offset]).encode()
        value = formats.CURSOR.pack(_HEAD.pack(position, len(labels)) + labels + pack_int64s([bounds[:kept]]))
        self._in_doubt = (value,)
        self._version = await self._cursors.metadata.put(self._key, value, self._version)
        self._in_doubt, self._stored_revision, self.stored_before = None, revision, stored_before
        if self.on_stored is not None:
            self.on_stored(position)

    async def _remove(self) -> None:
        self._in_doubt = (None,)
        if self._version != ABSENT:
            await self._cursors.metadata.delete(self._key, self._version)
        self._in_doubt, self._version, self._stored_revision = None, ABSENT, _ALL
        self.ended = StorageError("The cursor has been deleted.")

    async def _settle_doubt(self, meant: bytes | None) -> None:
        """If anything else is stored, the version stays, and the next write finds out whether it still holds."""
        stored = await self._cursors.metadata.get(self._key)
        if (stored.value if stored else None) == meant:
            self._version = stored.version if stored else ABSENT
        self._in_doubt = None


def unpack_cursor(data: bytes, key: str) -> tuple[Acknowledged, tuple[str, Mapping[str, int], int]]:
    """Its acknowledgements, and its kind, properties and cut offset. Raises DamageError."""
    with formats.CURSOR.reading(data, repr(key)) as body:
        position, size = _HEAD.unpack_from(body)
        (bounds,) = unpack_int64s(body[_HEAD.size + size :], 1)
        if len(bounds) % 2:
            raise ValueError("a range has no end")
        kind, properties, cut_offset = json.loads(body[_HEAD.size : _HEAD.size + size])
        return Acknowledged(position, bounds), (kind, properties, cut_offset)


async def delete_cursors(log_name: str, metadata: MetadataStore) -> None:
    """Removes those of a log that nobody has open. After a failure it can be run again."""
    keys = [f"{_parent(log_name)}/{segment}" for segment in await metadata.children(_parent(log_name))]
    await for_each(keys, metadata.delete)


def _parent(log_name: str) -> str:
    return f"{CURSORS}/{log_name}"


def _key(log_name: str, name: str) -> str:
    segment = quote(name, safe="", errors="surrogatepass").replace(".", "%2E")  # ".." is no segment of a path.
    return f"{_parent(log_name)}/{segment}"
