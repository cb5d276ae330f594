"""A migration from start to end."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from kop.broker.service import stored_cluster_id
from kop.config.settings import Settings
from kop.ledger.context import LedgerContext
from kop.ledger.offload.mover import Mover
from kop.ledger.offload.objects import S3Objects
from kop.ledger.store import LedgerStore
from kop.metadata.store import MetadataStore
from kop.metrics import OffloadMeter
from kop.offline.directory import StoredPartition
from kop.offline.migration.logs import LOGS_AT_ONCE, LogCopier
from kop.offline.migration.source import Source
from kop.offline.migration.target import Target
from kop.offline.survey import Progress
from kop.system import System

CONNECT_WITHIN_MS = 10_000


class Listeners(NamedTuple):
    progress: Progress
    copied: Callable[[StoredPartition], object]


async def migrate(source: Source, settings: Settings, listeners: Listeners) -> bool:
    """Returns False if it had been done already. The settings are a cluster's."""
    from kop.ledger.bookkeeper.store import BookKeeperLedgerStore
    from kop.metadata.zookeeper.store import ZooKeeperMetadataStore

    system, url, timeout_ms = System(), settings.metadata_store_url, settings.metadata_store_session_timeout_millis
    assert url is not None
    async with AsyncExitStack() as parts:
        clock, password = system.clock, settings.metadata_store_password
        metadata = await ZooKeeperMetadataStore.open(url, timeout_ms, clock, CONNECT_WITHIN_MS, password=password)
        parts.push_async_callback(metadata.close)
        store = await BookKeeperLedgerStore.open(settings, metadata, system)
        parts.push_async_callback(store.close, None)
        return await migrate_into(source, settings, store, metadata, system, listeners)


async def migrate_into(
    source: Source,
    settings: Settings,
    store: LedgerStore,
    metadata: MetadataStore,
    system: System,
    listeners: Listeners,
) -> bool:
    context = LedgerContext(settings, store, metadata, system.clock)
    target = Target(context, source)
    async with AsyncExitStack() as parts:
        await parts.enter_async_context(target.alone(2 * settings.metadata_store_session_timeout_millis))
        if await target.is_finished():
            return False
        await target.begin()
        mover = None
        if settings.managed_ledger_offload_driver:
            objects = S3Objects(settings)
            parts.callback(objects.close)
            mover = Mover(settings, objects, await stored_cluster_id(metadata), OffloadMeter())
        reading = system.start_worker("migration", LOGS_AT_ONCE)
        parts.push_async_callback(reading.close)
        await LogCopier(source, context, mover, reading, listeners.progress).copy_all(listeners.copied)
        await target.finish()
    return True
