"""The life of a cluster's ledgers, and the records that say whose they are.

Other programs and other clusters may share the bookies, so the records are in the cluster's own metadata. A record is
made before its ledger and removed after it, so that no crash leaves a ledger that nobody would find.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable
from urllib.parse import quote
from weakref import WeakValueDictionary

from kop import formats
from kop.errors import FencedError, LedgerGoneError, StorageError
from kop.ledger.bookkeeper.client import Client
from kop.ledger.bookkeeper.frame_reader import FrameReader
from kop.ledger.bookkeeper.frame_writer import FrameWriter
from kop.ledger.bookkeeper.pieces import piece_in
from kop.ledger.bookkeeper.quorum import Quorum
from kop.ledger.bookkeeper.recovery import recover
from kop.ledger.bookkeeper.writing import EntryWriter
from kop.ledger.store import WriteListener
from kop.metadata.store import MetadataStore

_OWNER_PROPERTY = "kop.owner"
_RECORD = formats.LEDGER_OWNER.pack()
_MAX_REMEMBERED_OWNERS = 100_000


class Ledgers:
    def __init__(self, client: Client, metadata: MetadataStore, quorum: Quorum, reader: FrameReader) -> None:
        self._client = client
        self._metadata = metadata
        self._quorum = quorum
        self._reader = reader
        # A log that has moved to another broker drops its writer without a word.
        self._writers: WeakValueDictionary[int, FrameWriter] = WeakValueDictionary()
        self._listed_owners: OrderedDict[int, str] = OrderedDict()  # A record may have no ledger to name its owner.

    async def create(self, owner: str, listener: WriteListener) -> FrameWriter:
        client = self._client
        if problem := client.placement.problem(self._quorum):
            raise StorageError(problem)
        ledger_id = await client.directory.next_id()
        await self._metadata.put(_key(owner, ledger_id), _RECORD)
        writer = FrameWriter(ledger_id, listener)
        properties = {"application": b"kop", _OWNER_PROPERTY: owner.encode()}
        entries = await EntryWriter.create(client, ledger_id, self._quorum, properties, writer)
        if await self._metadata.get(_key(owner, ledger_id)) is None:
            await client.directory.delete(ledger_id)
            raise FencedError("Another writer has taken the log over.")
        writer.start(entries, self._reader.learn(ledger_id, entries.metadata))
        self._writers[ledger_id] = writer
        return writer

    async def recover(self, ledger_id: int) -> int:
        self._fail_writer(ledger_id, FencedError("Another writer has taken the log over."))
        metadata = await recover(self._client, ledger_id)
        entries = self._reader.learn(ledger_id, metadata).entries
        if metadata.last_entry < 0:
            return 0
        return piece_in((await entries.read(metadata.last_entry))[0], ledger_id).frames_end

    async def ledgers_of(self, owner: str) -> list[int]:
        found = sorted(map(int, await self._metadata.names(_parent(owner))))
        self._listed_owners.update(dict.fromkeys(found, owner))
        while len(self._listed_owners) > max(_MAX_REMEMBERED_OWNERS, len(found)):
            self._listed_owners.popitem(last=False)
        return found

    async def exists(self, ledger_id: int) -> bool:
        try:
            await self._client.directory.read(ledger_id)
        except LedgerGoneError:
            return False
        return True

    async def delete(self, ledger_id: int, delete_belongings: Callable[[int], Awaitable[None]] | None = None) -> None:
        self._fail_writer(ledger_id, LedgerGoneError("The ledger has been deleted."))
        owner = self._listed_owners.get(ledger_id)
        existed = await self._delete_if_ours(ledger_id, owner)
        if delete_belongings is not None:
            await delete_belongings(ledger_id)
        if (owner := existed or owner) is not None:
            await self._metadata.delete(_key(owner, ledger_id))
            if not existed:  # A `create` may have been between its steps. From here on, it finds the record gone.
                await self._delete_if_ours(ledger_id, owner)
        self._listed_owners.pop(ledger_id, None)

    def close(self) -> None:
        for ledger_id in list(self._writers):
            self._fail_writer(ledger_id, StorageError("The store is closed."))

    async def _delete_if_ours(self, ledger_id: int, expected_owner: str | None) -> str | None:
        """Returns the owner of what it deleted."""
        try:
            owner = (await self._client.directory.read(ledger_id)).properties.get(_OWNER_PROPERTY, b"").decode()
            if not owner or expected_owner not in (owner, None):
                return None
            await self._client.directory.delete(ledger_id)
        except LedgerGoneError:
            return None
        finally:
            self._reader.forget(ledger_id)
        return owner

    def _fail_writer(self, ledger_id: int, error: StorageError) -> None:
        if writer := self._writers.get(ledger_id):
            writer.fail(error)


def _parent(owner: str) -> str:
    return f"/bookkeeper/owners/{quote(owner, safe='')}"


def _key(owner: str, ledger_id: int) -> str:
    return f"{_parent(owner)}/{ledger_id}"
