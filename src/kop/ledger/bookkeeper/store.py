"""The LedgerStore of a cluster."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple, Self

from kop.config.settings import Settings
from kop.errors import ConfigError, DamageError, StorageError
from kop.ledger.bookkeeper.client import Client
from kop.ledger.bookkeeper.connect import connect
from kop.ledger.bookkeeper.frame_reader import FrameReader
from kop.ledger.bookkeeper.indexes import IndexStore, index_location
from kop.ledger.bookkeeper.installation import check_installation
from kop.ledger.bookkeeper.ledgers import Ledgers
from kop.ledger.bookkeeper.placement import DEFAULT_RACK
from kop.ledger.bookkeeper.quorum import Quorum
from kop.ledger.store import LedgerWriter, WriteListener
from kop.metadata.store import MetadataStore
from kop.metrics import StoreMeter
from kop.system import System

_READ_CACHE_BYTES = 64 * 1024 * 1024


class BookieInfo(NamedTuple):
    id: str
    rack: str
    writable: bool


class BookKeeperLedgerStore:
    def __init__(self, client: Client, metadata: MetadataStore, quorum: Quorum) -> None:
        self.meter = StoreMeter()
        self._client = client
        self._quorum = quorum
        self._reader = FrameReader(client, _READ_CACHE_BYTES)
        self._ledgers = Ledgers(client, metadata, quorum, self._reader)
        self._indexes = IndexStore(metadata, self._ledgers, self._reader)
        self._connections = AsyncExitStack()
        self._zookeeper_problem: Callable[[], str | None] = lambda: None
        self._adopt_installation: Callable[[], Awaitable[None]] | None = None

    @classmethod
    async def open(cls, settings: Settings, metadata: MetadataStore, system: System) -> Self:
        """Waits for ZooKeeper, but for no bookie. `close` leaves `metadata` open."""
        quorum = Quorum(
            settings.managed_ledger_default_ensemble_size,
            settings.managed_ledger_default_write_quorum,
            settings.managed_ledger_default_ack_quorum,
            settings.bookkeeper_client_min_num_racks_per_ack_quorum,
        )
        async with AsyncExitStack() as parts:
            client, znodes = await connect(settings, system.clock, parts)
            check = partial(check_installation, znodes, client.options.root, metadata)
            await check()
            store = cls(client, metadata, quorum)
            store._zookeeper_problem = lambda: znodes.problem
            store._adopt_installation = partial(check, adopt=True)
            store._connections = parts.pop_all()
        return store

    @property
    def problem(self) -> str | None:
        """Why no ledger can be created just now, as a sentence for an operator."""
        return self._zookeeper_problem() or self._client.placement.problem(self._quorum)

    def bookies(self) -> list[BookieInfo]:
        """Those that are registered, by id."""
        registered = self._client.bookies.registered()
        return [BookieInfo(each.id, each.rack or DEFAULT_RACK, each.is_writable) for each in registered]

    async def create(self, owner: str, listener: WriteListener) -> LedgerWriter:
        if problem := self.problem:
            raise StorageError(problem)
        if self._adopt_installation is not None:  # At start-up there may have been none.
            try:
                await self._adopt_installation()
            except ConfigError as error:
                raise StorageError(str(error)) from error
            self._adopt_installation = None
        return await self._ledgers.create(owner, listener)

    async def recover(self, ledger_id: int) -> int:
        return await self._ledgers.recover(ledger_id)

    async def ledgers_of(self, owner: str) -> list[int]:
        return await self._ledgers.ledgers_of(owner)

    async def delete(self, ledger_id: int) -> None:
        await self._ledgers.delete(ledger_id, self._indexes.delete)
        self.meter.damaged_ledgers.pop(ledger_id, None)

    async def read(self, ledger_id: int, position: int, size: int, at_least_one: bool) -> memoryview:
        damaged = self.meter.damaged_ledgers
        try:
            frames = await self._reader.read(ledger_id, position, size, at_least_one)
        except DamageError:
            damaged[ledger_id] = position
            raise
        if position <= damaged.get(ledger_id, -1) < position + len(frames):
            del damaged[ledger_id]
        return frames

    def read_nowait(self, ledger_id: int, position: int, size: int) -> memoryview | None:
        return self._reader.read_nowait(ledger_id, position, size)

    async def write_index(self, ledger_id: int, index: bytes) -> None:
        await self._indexes.write(ledger_id, index)

    async def read_index(self, ledger_id: int) -> bytes | None:
        return await self._indexes.read(ledger_id)

    def index_location(self, ledger_id: int) -> str:
        return index_location(ledger_id)

    def has_room(self, size: int, use_reserve: bool) -> bool:
        """A bookie keeps its own reserve: it turns read-only, and is then replaced."""
        return True

    async def publish(self, catalog: bytes | None) -> None:
        """A cluster's direct readers go by the metadata, where the broker puts its tips."""

    async def close(self, catalog: bytes | None) -> None:
        async with self._connections:
            await self._indexes.close()
            self._ledgers.close()
