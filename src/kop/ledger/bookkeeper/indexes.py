"""Keeps the ledgers' indexes: a small one in the metadata store, and a larger one in a ledger of its own."""

import asyncio
import logging
from struct import Struct

from kop import formats
from kop.errors import DamageError, LedgerGoneError, NewerFormatError, StorageError
from kop.ledger.bookkeeper.frame_reader import FrameReader
from kop.ledger.bookkeeper.ledgers import Ledgers
from kop.ledger.frames import FRAME_HEADER_SIZE
from kop.metadata.store import MetadataStore
from kop.system.tasks import Tasks

log = logging.getLogger(__name__)

_MAX_INLINE_SIZE = 4096
_MAX_UNWRITTEN_BYTES = 32 * 1024 * 1024
_PLACE = Struct(">qI")  # The index's ledger and its size. With _INLINE for a ledger, the index follows.
_INLINE = -1


def index_location(ledger_id: int) -> str:
    return f"the metadata key {_key(ledger_id)!r}"


async def read_index(metadata: MetadataStore, reader: FrameReader, ledger_id: int) -> bytes | None:
    tried = None
    while (stored := await metadata.get(_key(ledger_id))) is not None and stored != tried:
        try:
            with formats.INDEX_RECORD.reading(stored.value, index_location(ledger_id)) as record:
                holder, size = _PLACE.unpack_from(record)
            if holder == _INLINE:
                return record[_PLACE.size :]
            try:
                return bytes((await reader.read(holder, 0, FRAME_HEADER_SIZE + size, True))[FRAME_HEADER_SIZE:])
            finally:
                reader.forget(holder)
        except NewerFormatError:
            raise
        except (LedgerGoneError, DamageError):
            tried = stored  # A newer index may have taken its place.
        except StorageError as error:
            log.warning("The index of ledger %d is out of reach, so its entries must serve: %s", ledger_id, error)
            break
    return None


class IndexStore:
    """Writes in the background, since an index may be lost, and a roll or a failover should not wait for one."""

    def __init__(self, metadata: MetadataStore, ledgers: Ledgers, reader: FrameReader) -> None:
        self._metadata = metadata
        self._ledgers = ledgers
        self._reader = reader
        self._tasks = Tasks()
        self._unwritten: dict[int, bytes] = {}
        self._writing: dict[int, asyncio.Task[None]] = {}

    async def write(self, ledger_id: int, index: bytes) -> None:
        self._unwritten[ledger_id] = index
        if ledger_id not in self._writing:
            self._writing[ledger_id] = self._tasks.start(self._write_latest(ledger_id))
        if len(index) > _MAX_INLINE_SIZE and sum(map(len, self._unwritten.values())) > _MAX_UNWRITTEN_BYTES:
            await asyncio.wait([self._writing[ledger_id]])

    async def read(self, ledger_id: int) -> bytes | None:
        return self._unwritten.get(ledger_id) or await read_index(self._metadata, self._reader, ledger_id)

    async def delete(self, ledger_id: int) -> None:
        """For a ledger that is gone."""
        if task := self._writing.get(ledger_id):
            await asyncio.wait([task])
        await self._remove(ledger_id)

    async def close(self) -> None:
        await self._tasks.stop()

    async def _write_latest(self, ledger_id: int) -> None:
        written = None
        try:
            while (index := self._unwritten[ledger_id]) is not written:
                await self._store(ledger_id, written := index)
        except StorageError as error:
            log.info("The index of ledger %d was not saved, and can be rebuilt: %s", ledger_id, error)
        finally:
            del self._unwritten[ledger_id], self._writing[ledger_id]

    async def _store(self, ledger_id: int, index: bytes) -> None:
        if len(index) <= _MAX_INLINE_SIZE:
            await self._metadata.put(
                _key(ledger_id), formats.INDEX_RECORD.pack(_PLACE.pack(_INLINE, len(index)) + index)
            )
        else:
            outdated = await self._ledgers.ledgers_of(_owner(ledger_id))
            writer = await self._ledgers.create(_owner(ledger_id), _Unheard())
            writer.append(b"", memoryview(index))
            await writer.seal()
            self._reader.forget(writer.ledger_id)
            await self._metadata.put(
                _key(ledger_id), formats.INDEX_RECORD.pack(_PLACE.pack(writer.ledger_id, len(index)))
            )
            for holder in outdated:
                await self._ledgers.delete(holder)
        if not await self._ledgers.exists(ledger_id):
            await self._remove(ledger_id)

    async def _remove(self, ledger_id: int) -> None:
        holders, _ = await asyncio.gather(
            self._ledgers.ledgers_of(_owner(ledger_id)), self._metadata.delete(_key(ledger_id))
        )
        for holder in holders:
            await self._ledgers.delete(holder)


class _Unheard:
    """The seal tells all that is needed."""

    def confirmed(self, length: int) -> None:
        pass

    def failed(self, error: StorageError) -> None:
        pass


def _owner(ledger_id: int) -> str:
    return f"index-of-{ledger_id}"


def _key(ledger_id: int) -> str:
    """In groups, since ZooKeeper cannot list or replicate a node with very many children well."""
    return f"/bookkeeper/indexes/{ledger_id // 10_000}/{ledger_id}"
