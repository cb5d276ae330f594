"""All that a protocol handler may use of the broker."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from kop import formats
from kop.broker.backlogs import Backlogs
from kop.broker.catalog_publisher import PUBLISH_INTERVAL_MS, CatalogPublisher
from kop.broker.changes import Changes
from kop.broker.group_progress import GroupSource
from kop.broker.links.registry import Links
from kop.broker.ownership.contract import BrokerInfo, Ownership
from kop.broker.peers.calls import Peers
from kop.broker.publishers import Publishers
from kop.broker.quotas.service import SWEEP_INTERVAL_MS, Quotas
from kop.broker.schemas import Schemas
from kop.broker.session import Session, Sessions
from kop.broker.subscriptions.registry import Subscriptions
from kop.broker.tenants.registry import Tenants
from kop.broker.topics import Topic, Topics, new_uuid, uuid_text
from kop.config.settings import Settings
from kop.errors import InvalidTopicError, StorageError, TopicExistsError, UnknownTopicError, VersionConflictError
from kop.ledger.context import LedgerContext
from kop.ledger.store import LedgerStore
from kop.metadata.ids import IdAllocator
from kop.metadata.keys import CLUSTER
from kop.metadata.store import ABSENT, MetadataStore
from kop.metrics import Metrics
from kop.names import Namespace, TopicName, TopicNames
from kop.partition.partition import Partition
from kop.security.authenticator import Authenticator
from kop.security.identity import Principal
from kop.security.tls import Tls
from kop.system.clock import Clock
from kop.system.tasks import Tasks, for_each

if TYPE_CHECKING:
    from kop.broker.offloading import Offloading
    from kop.broker.tip_publisher import TipPublisher

__all__ = ["BrokerInfo", "BrokerService"]

log = logging.getLogger(__name__)

_TAIL_CACHE_SWEEP_MS = 10_000


class BrokerService:
    def __init__(self, settings: Settings, context: LedgerContext, this_broker: BrokerInfo, cluster_id: str) -> None:
        self.settings = settings
        self.clock = context.clock
        self.this_broker = this_broker
        self.cluster_id = cluster_id
        self.names = TopicNames(settings)
        self.peers = Peers(this_broker.id)
        self._changes = Changes(context.metadata)
        if settings.metadata_store_url is not None:
            from kop.broker.shared_changes import SharedChanges

            lease_ms = settings.metadata_store_session_timeout_millis
            self._changes = SharedChanges(context.metadata, context.clock, lease_ms, self.peers, self.brokers)
        self.tenants = Tenants(settings, self._changes)
        self.topics = Topics(settings, context, self.tenants, self._changes)
        self.ownership = _ownership(settings, self._changes, context.clock, this_broker, self.topics)
        self.links = Links(self.tenants, self.topics, self._changes)
        self._sessions = Sessions(settings, self.topics, self.tenants.permissions)
        self.schemas = Schemas(context.metadata, self.topics)
        self.publishers = Publishers(settings, context.metadata, self.topics, self.ownership)
        self.producer_ids = IdAllocator(context.metadata, "/next-producer-id")
        self.tls: Tls | None = None
        """None unless a certificate is configured."""
        self.authenticator = Authenticator(settings, context.metadata, context.clock)
        self.tenants.cleaners.append(self._delete_users)
        self.metrics = Metrics()
        self.quotas = Quotas(context, self.tenants, self.topics, self._changes, self.metrics)
        self.quotas.storage.elsewhere = self.ownership.stored_elsewhere
        self.tenants.cleaners.append(self.ownership.forget_namespace)
        self.subscriptions = Subscriptions(settings, context, self.topics, self.quotas, self.ownership)
        self.backlogs = Backlogs(self.topics, self.ownership, self.peers, context.clock)
        self.group_sources: list[GroupSource] = []
        """A handler that has groups adds itself here."""
        self.offloading: Offloading | None = None
        """None without tiered storage."""
        self._context = context
        self._publisher = _publisher(settings, context, self.topics)
        self._tasks = Tasks()

    @classmethod
    async def start(
        cls,
        settings: Settings,
        store: LedgerStore,
        metadata: MetadataStore,
        clock: Clock,
        advertised: Mapping[str, str],
    ) -> Self:
        cluster_id = await stored_cluster_id(metadata)
        offloading = None
        if settings.managed_ledger_offload_driver:
            from kop.broker.offloading import Offloading

            offloading = Offloading(settings, store, metadata, clock, cluster_id)
        context = LedgerContext(settings, offloading.store if offloading else store, metadata, clock)
        service = cls(settings, context, BrokerInfo(settings.kafka_broker_id, advertised), cluster_id)
        service.offloading = offloading
        try:
            await service._changes.load()
            await service.ownership.start()
            await service.quotas.storage.load()
        except BaseException:
            await service.ownership.close()
            if offloading is not None:
                await offloading.close()
            await context.tasks.stop()
            raise
        if offloading is not None:
            offloading.start(service.topics)
        service._changes.start()
        repeat = service._tasks.repeat
        repeat("Publishing the catalog", clock, PUBLISH_INTERVAL_MS, service._publisher.publish)
        repeat("Maintenance", clock, settings.retention_check_interval_in_seconds * 1000, service.maintain)
        repeat("Compaction", clock, settings.retention_check_interval_in_seconds * 1000, service.compact)
        repeat("Checking quotas", clock, SWEEP_INTERVAL_MS, service.quotas.sweep)
        repeat("Freeing tail caches", clock, _TAIL_CACHE_SWEEP_MS, service._sweep_tail_caches)
        return service

    def open_session(self, principal: Principal, namespace: Namespace | None, host: str) -> Session:
        """None stands for the default namespace. Raises NotAuthorizedError if the role has no business in another."""
        return self._sessions.open(principal, namespace, host)

    def brokers(self) -> list[BrokerInfo]:
        return self.ownership.brokers()

    def problems(self) -> list[str]:
        """What keeps a broker of a cluster from serving: no ZooKeeper, no lease, or too few bookies."""
        bookkeeper = self.ownership.bookkeeper
        found = (self.ownership.problem, bookkeeper.problem if bookkeeper else None)
        return list(dict.fromkeys(filter(None, found)))

    def owner_of(self, topic: Topic, index: int) -> BrokerInfo:
        """Which broker serves the partition. Raises NoOwnerError while none does."""
        self.known_partition(topic, index)
        return self.ownership.owner_of(topic, index)

    def known_partition(self, topic: Topic | None, index: int) -> Partition:
        """It may be dormant."""
        if topic is None or not 0 <= index < len(topic.partitions):
            raise UnknownTopicError("This broker has no such topic or partition.")
        return topic.partitions[index]

    def owned_partition(self, topic: Topic | None, index: int) -> Partition:
        """The way to a partition for every request. It may still be loading. Raises NotOwnerError if it is dormant."""
        if topic is None or not 0 <= index < len(topic.partitions):
            raise UnknownTopicError("This broker has no such topic or partition.")
        partition = topic.partitions[index]
        partition.check_owned()
        return partition

    async def catch_up(self) -> bool:
        """Learns of every change that other brokers had made before, and tells if any was new. Raises StorageError."""
        return await self._changes.catch_up()

    def find_topic(self, text: str) -> Topic | None:
        """For a handler without logins; others ask `Session.topic`. An invalid name finds nothing."""
        try:
            return self.topics.get(self.names.parse(text))
        except InvalidTopicError:
            return None

    async def create_topic(self, name: TopicName, partitions: int) -> Topic:
        """Returns once the topic is durable and its partitions have loaded."""
        topic = await self.topics.create(name, partitions)
        await self.ownership.served(topic)
        return topic

    async def ensure_topic(self, name: TopicName, partitions: int) -> Topic:
        """Returns the topic, created if need be. One that exists keeps its own partition count."""
        while (topic := self.topics.get(name)) is None:
            with suppress(TopicExistsError):
                return await self.create_topic(name, partitions)
        return topic

    async def maintain(self) -> None:
        try:
            await for_each(self.topics.partitions(), Partition.maintain)
        finally:
            await self.topics.tidy()

    async def compact(self) -> None:
        """One partition at a time, so that one map of keys is all the memory it takes."""
        compacted = [partition for partition in self.topics.partitions() if partition.policy.compaction]
        await for_each(compacted, lambda partition: partition.compact(lambda: self._tasks.stopping), at_once=1)

    async def close(self) -> bytes:
        """Returns the final catalog."""
        if self.offloading is not None:
            await self.offloading.close()  # First, so that nothing below waits for S3.
        await self.ownership.stop()
        await self.authenticator.close()
        await self.subscriptions.close()
        await self._tasks.stop()
        await self._changes.close()
        await self._context.tasks.stop()
        try:
            await for_each(self.topics.partitions(), Partition.close)
        except StorageError as error:
            log.error("A partition did not close cleanly, and will be recovered at the next start: %s", error)
        await self._context.tasks.stop()
        await self.ownership.close()
        return await self._publisher.close()

    async def _delete_users(self, namespace: Namespace) -> None:
        """Or their passwords would open the next namespace of that name. No deletion locks a higher rank out."""
        users, permissions = self.authenticator.scram_users, self.tenants.permissions
        for user in await users.named_after(namespace):
            if not permissions.outranks(user, namespace.tenant):
                for mechanism in await users.get(user):
                    await users.change(user, mechanism, None)
                log.info("Deleted the SCRAM user %r with its namespace", user)

    async def _sweep_tail_caches(self) -> None:
        self._context.tail_caches.drop_unread()


def _ownership(
    settings: Settings, changes: Changes, clock: Clock, this_broker: BrokerInfo, topics: Topics
) -> Ownership:
    if settings.metadata_store_url is None:
        return Ownership(this_broker, topics)
    from kop.broker.ownership.cluster import ClusterOwnership

    return ClusterOwnership(this_broker, topics, settings, changes, clock)


def _publisher(settings: Settings, context: LedgerContext, topics: Topics) -> "CatalogPublisher | TipPublisher":
    if settings.metadata_store_url is None:
        return CatalogPublisher(topics, context.store)
    from kop.broker.tip_publisher import TipPublisher

    return TipPublisher(topics, context.metadata, context.clock)


async def stored_cluster_id(metadata: MetadataStore) -> str:
    while (stored := await metadata.get(CLUSTER)) is None:
        with suppress(VersionConflictError):
            await metadata.put(CLUSTER, formats.CLUSTER.pack(id=uuid_text(new_uuid())), ABSENT)
    return str(formats.CLUSTER.unpack(stored.value, CLUSTER)["id"])
