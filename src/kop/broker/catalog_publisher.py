"""Keeps the store's catalog current for direct readers."""

from typing import NamedTuple

from kop.broker.topics import Topic, Topics
from kop.errors import KopError
from kop.ledger.catalog import PublishedPartition, pack_catalog, pack_tail
from kop.ledger.chain import Chain
from kop.ledger.store import LedgerStore
from kop.partition.partition import Partition
from kop.system.tasks import Pace

PUBLISH_INTERVAL_MS = 100
"""A query waits for two publications, so an unchanged catalog, which costs next to nothing, is renewed this often."""
_INTERVALS_PER_CHANGE = 4


class _Packed(NamedTuple):
    chain: Chain | None
    """The head holds for as long as the partition has this one."""
    head: bytes
    tail: bytes


class CatalogPublisher:
    def __init__(self, topics: Topics, store: LedgerStore) -> None:
        self._topics = topics
        self._store = store
        self._packed: dict[Partition, _Packed] = {}
        self._is_published = False
        self._intervals_since_change = _INTERVALS_PER_CHANGE

    async def publish(self) -> None:
        """Whatever it shows to readers covers all that was durable when the call began. It may show nothing."""
        self._intervals_since_change += 1
        if self._is_published and not self._topics.changed_partitions:
            self._is_published = False
            await self._store.publish(None)
            self._is_published = True
        elif self._intervals_since_change >= _INTERVALS_PER_CHANGE:
            self._is_published, self._intervals_since_change = False, 0
            await self._store.publish(await self.catalog())
            self._is_published = True

    async def close(self) -> bytes:
        """Returns the final catalog."""
        return await self.catalog()

    async def catalog(self) -> bytes:
        changed = set(self._topics.changed_partitions)
        self._topics.changed_partitions.clear()
        packed: dict[Partition, _Packed] = {}
        pace = Pace()
        for topic in self._topics:
            for index, partition in enumerate(topic.partitions):
                known = self._packed.get(partition)
                if known is None or partition in changed:
                    known = _pack(topic, index, partition, known)
                    await pace.step()
                packed[partition] = known
        self._packed = packed
        return pack_catalog(each.head + each.tail for each in packed.values())


def _pack(topic: Topic, index: int, partition: Partition, before: _Packed | None) -> _Packed:
    """After an append it costs the same, however many ledgers the partition has."""
    try:
        managed = partition.log
    except KopError as error:
        unreadable = PublishedPartition(
            str(topic.name), topic.id.hex, index, loading=partition.loading is not None, problem=str(error)
        )
        return _Packed(None, unreadable.pack(), b"")
    chain, end = managed.chain, managed.end_offset
    tail = pack_tail(chain.ledgers, end, partition.stable_offset, partition.state.transactions.aborted_columns(end))
    if before is not None and before.chain is chain:
        return _Packed(chain, before.head, tail)
    published = PublishedPartition(str(topic.name), topic.id.hex, index, chain.start_offset, ledgers=chain.ledgers)
    return _Packed(chain, published.pack_head(), tail)
