"""Tiered storage's background work, for the partitions that this broker owns."""

from collections import Counter

from kop.broker.topics import Topics
from kop.config.settings import Settings
from kop.errors import DamageError, StorageError
from kop.ledger.chain import LedgerInfo
from kop.ledger.context import MB
from kop.ledger.offload.cache import PageCache
from kop.ledger.offload.mover import Mover
from kop.ledger.offload.objects import S3Objects
from kop.ledger.offload.store import OffloadingLedgerStore
from kop.ledger.offload.sweeper import Sweeper
from kop.ledger.store import LedgerStore
from kop.metadata.store import MetadataStore
from kop.metrics import OffloadMeter
from kop.partition.partition import Partition
from kop.system.clock import Clock
from kop.system.tasks import Tasks, for_each

_UPLOADS_AT_ONCE = 2


class Offloading:
    def __init__(
        self, settings: Settings, first: LedgerStore, metadata: MetadataStore, clock: Clock, cluster_id: str
    ) -> None:
        """Makes no request of S3, so that the broker starts whatever state that is in."""
        self.meter = meter = OffloadMeter()
        objects = S3Objects(settings)
        cache = PageCache(
            objects,
            settings.s3_managed_ledger_offload_read_buffer_size_in_bytes,
            settings.managed_ledger_offload_cache_size_mb * MB,
            meter,
        )
        self.store = OffloadingLedgerStore(first, objects, cache, metadata)
        self.sweeper = Sweeper(objects, metadata, clock, meter)
        self._mover = Mover(settings, objects, cluster_id, meter)
        self._interval_ms = settings.retention_check_interval_in_seconds * 1000
        self._clock = clock
        self._failures: Counter[Partition] = Counter()  # Since each last got through.
        self._damaged_ledgers: set[int] = set()
        self._tasks = Tasks()

    def start(self, topics: Topics) -> None:
        repeat, clock, interval_ms = self._tasks.repeat, self._clock, self._interval_ms
        repeat("Offloading", clock, interval_ms, lambda: self.move(topics.partitions()))
        repeat("Deleting offloaded ledgers", clock, interval_ms, self.sweeper.sweep)
        repeat("Measuring what waits for offload", clock, interval_ms, lambda: self.measure(topics.partitions()))

    async def close(self) -> None:
        self._tasks.stopping = True
        await self.store.disconnect()
        await self._tasks.stop()

    async def move(self, partitions: list[Partition]) -> None:
        """A failure ends the pass, since S3 is probably down. Those that failed go last, in case it is not."""
        failures = self._failures = Counter(
            {each: self._failures[each] for each in partitions if each in self._failures}
        )
        has_failed = False

        async def move_one(partition: Partition) -> None:
            nonlocal has_failed
            try:
                if not has_failed:
                    await self._move(partition)
                    del failures[partition]
            except StorageError:
                if not self._tasks.stopping and partition.error is None:
                    has_failed = True
                    failures[partition] += 1
                    self.meter.failures["upload"] += 1
                    raise

        await for_each(sorted(partitions, key=failures.__getitem__), move_one, _UPLOADS_AT_ONCE)

    async def measure(self, partitions: list[Partition]) -> None:
        waiting = stored = 0

        async def add(partition: Partition) -> None:
            nonlocal waiting, stored
            if partition.error is None:
                waiting += sum(ledger.length for ledger in self._due(partition))
                stored += sum(ledger.length for ledger in partition.log.chain.ledgers if ledger.offloaded)

        await for_each(partitions, add, at_once=1)
        self.meter.pending_bytes, self.meter.stored_bytes = waiting, stored

    def _due(self, partition: Partition) -> list[LedgerInfo]:
        policy = partition.policy.offload
        return policy.due(partition.log.chain, self._clock.now_ms()) if policy else []

    async def _move(self, partition: Partition) -> None:
        """A partition that is dormant or is loading has an error."""
        if partition.error is not None or partition.policy.offload is None:
            return
        managed, state = partition.log, partition.state
        due = {ledger.ledger_id for ledger in self._due(partition)}
        for ledger in managed.chain.ledgers:
            policy, copy = partition.policy.offload, ledger.offloaded
            if policy is None or managed.error is not None or self._tasks.stopping:
                return
            try:
                if ledger.ledger_id in due and ledger.ledger_id not in self._damaged_ledgers:
                    copy = await self._mover.offload(managed, ledger)
                if copy is not None and policy.drops_first_copy(copy, self._clock.now_ms()):
                    await state.save()  # So that no load has to replay the ledger, which would need S3.
                    await self._mover.drop_first_copy(managed, ledger, copy)
            except DamageError as error:
                self._damaged_ledgers.add(ledger.ledger_id)
                self.meter.failures["upload"] += 1
                partition.report(error)
