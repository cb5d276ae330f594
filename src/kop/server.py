"""Assembles a broker from its parts, and takes it apart in the opposite order."""

import logging
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from kop.broker.ownership.contract import BookKeeper
from kop.broker.service import BrokerService
from kop.config.listeners import Listener
from kop.config.settings import Settings
from kop.config.values import ZooKeeperUrl
from kop.errors import StartupError, StorageError
from kop.ledger.context import MB
from kop.ledger.local.cuts import Cutter, refuse_unfinished_restore
from kop.ledger.local.room import drop_ballast
from kop.ledger.local.store import LocalLedgerStore
from kop.ledger.store import LedgerStore
from kop.metadata.migration import refuse_unfinished_migration
from kop.metadata.sqlite import SqliteMetadataStore
from kop.metadata.store import MetadataStore
from kop.metrics import StoreMeter
from kop.protocol.host import ProtocolHost, advertised_host, listen
from kop.records import COMPILED
from kop.security.tls import Tls
from kop.system import System
from kop.system.disk import as_storage_error
from kop.web.host import WebHost

log = logging.getLogger(__name__)

ZOOKEEPER_WAIT_MS = 30_000


class Stores(NamedTuple):
    metadata: MetadataStore
    ledgers: LedgerStore
    meter: StoreMeter
    bookkeeper: BookKeeper | None = None


class Server:
    service: BrokerService

    def __init__(self, settings: Settings, system: System | None = None) -> None:
        self.settings = settings
        self.listeners: dict[str, list[Listener]] = {}
        self.advertised: dict[str, str] = {}
        self.web_listeners: dict[str, Listener] = {}
        """By scheme: http, https, both or neither."""
        self.should_stop: Callable[[], bool] | None = None
        """If it is set, `start` waits for ZooKeeper until this turns true, however long that takes."""
        self._system = system or System()
        self._parts = AsyncExitStack()
        self._final_catalog: bytes | None = None

    async def start(self) -> None:
        """Raises ConfigError or StartupError, and then holds nothing."""
        try:
            await self._start()
        except BaseException as error:
            await self.close()
            if isinstance(error, StorageError):
                raise StartupError(str(error)) from error
            raise

    async def close(self) -> None:
        """Answers the requests under way, and leaves the data so that the next start has nothing to repair."""
        try:
            await self._parts.aclose()
        except StorageError as error:
            log.error("The stop was not clean, so the next start will recover: %s", error)

    async def _start(self) -> None:
        settings, system, parts = self.settings, self._system, self._parts
        host = ProtocolHost(settings)
        for warning in settings.warnings():
            log.warning("%s", warning)
        tls = await Tls.open(settings, system)
        if tls is not None:
            parts.push_async_callback(tls.close)
        directory, cluster = settings.data_directory.absolute(), settings.metadata_store_url
        if cluster is None:
            self._lock(directory)
        parts.callback(host.release_ports)
        host.bind()
        self.listeners, self.advertised = host.listeners, host.advertised
        web = WebHost(settings)
        parts.callback(web.release_ports)
        web.bind()
        self.web_listeners = web.listeners
        advertised = host.advertised | {
            scheme: str(self._as_advertised(each)) for scheme, each in web.listeners.items()
        }
        peer_socket = None if cluster is None else self._bind_peer_port(advertised)

        stores = await (self._open_directory(directory) if cluster is None else self._open_cluster(cluster))
        metadata, store = stores.metadata, stores.ledgers
        parts.push_async_callback(lambda: store.close(self._final_catalog))
        self.service = await BrokerService.start(settings, store, metadata, system.clock, advertised)
        self.service.tls = tls
        self.service.metrics.store, self.service.ownership.bookkeeper = stores.meter, stores.bookkeeper
        parts.push_async_callback(self._close_service)
        if peer_socket is not None:
            await self._start_peers(peer_socket, metadata)
        parts.push_async_callback(host.close)
        await host.start(self.service)
        parts.push_async_callback(web.close)
        web.start(self.service)
        parts.push_async_callback(self.service.ownership.hand_over)  # First, while clients can still be redirected.

        if not COMPILED:
            log.warning(
                "kop runs interpreted, which is much slower. Install it with a C compiler present, or from a wheel."
            )
        addresses = "; ".join(f"{name} on {', '.join(map(str, bound))}" for name, bound in self.listeners.items())
        addresses += "".join(f"; web on {listener}" for listener in web.listeners.values())
        place = f"data in {str(directory)!r}"
        if cluster is not None:
            place = f"broker {settings.kafka_broker_id} of zk:{cluster.servers}{cluster.root}"
        log.info("Ready: %s; %s; %s path", addresses, place, "compiled" if COMPILED else "interpreted")

    async def _open_directory(self, directory: Path) -> Stores:
        metadata = await SqliteMetadataStore.open(directory / "metadata.db", self._system)
        self._parts.push_async_callback(metadata.close)
        store = await LocalLedgerStore.open(
            directory,
            metadata,
            self._system,
            journaled=self.settings.journal_sync_data,
            min_free_bytes=self.settings.min_free_disk_mb * MB,
        )
        self._parts.push_async_callback(Cutter(directory, store, metadata, self._system).close)
        return Stores(metadata, store, store.meter)

    async def _open_cluster(self, url: ZooKeeperUrl) -> Stores:
        from kop.ledger.bookkeeper.store import BookKeeperLedgerStore
        from kop.metadata.zookeeper.store import ZooKeeperMetadataStore

        lease_ms = self.settings.metadata_store_session_timeout_millis
        wait_ms, should_stop = (None, self.should_stop) if self.should_stop else (ZOOKEEPER_WAIT_MS, bool)
        clock, password = self._system.clock, self.settings.metadata_store_password
        metadata = await ZooKeeperMetadataStore.open(url, lease_ms, clock, wait_ms, should_stop, password=password)
        self._parts.push_async_callback(metadata.close)
        await refuse_unfinished_migration(metadata)
        store = await BookKeeperLedgerStore.open(self.settings, metadata, self._system)
        return Stores(metadata, store, store.meter, store)

    def _bind_peer_port(self, advertised: dict[str, str]) -> socket.socket:
        wanted = Listener("peer", self.settings.bind_address, self.settings.peer_service_port)
        listening = self._parts.enter_context(listen(wanted))
        advertised["peer"] = self._as_advertised(wanted._replace(port=listening.getsockname()[1])).address
        return listening

    async def _start_peers(self, listening: socket.socket, metadata: MetadataStore) -> None:
        from kop.broker.peers.network import PeerNetwork

        network = await PeerNetwork.start(self.service.peers, listening.dup(), metadata, self._system.clock)
        self._parts.push_async_callback(network.close)
        listening.close()

    def _as_advertised(self, bound: Listener) -> Listener:
        return bound._replace(host=advertised_host(self.settings)) if bound.is_wildcard else bound

    def _lock(self, directory: Path) -> None:
        disk = self._system.disk
        with as_storage_error("use the data directory", directory):
            disk.make_directory(directory)
            lock = disk.open(directory / "lock", create=True)
            self._parts.callback(disk.close, lock)
            if not disk.try_lock(lock):
                raise StartupError(f"The data directory {str(directory)!r} is in use by another broker.")
            refuse_unfinished_restore(directory, disk)
            drop_ballast(directory, disk)

    async def _close_service(self) -> None:
        self._final_catalog = await self.service.close()
