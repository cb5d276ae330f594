"""The topics that exist, and their creation, settings, growth and deletion."""

import base64
import logging
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote

from kop import formats
from kop.broker.changes import Changes, Copy
from kop.broker.deletions import Deletions, log_name
from kop.broker.mirror import Mirror
from kop.broker.shares import adjust
from kop.broker.tenants.registry import Tenants
from kop.broker.topic_config import TopicConfig
from kop.broker.topic_policy import topic_policy, with_jitter
from kop.config.settings import Settings
from kop.errors import (
    ConfigError,
    InUseError,
    InvalidPartitionsError,
    InvalidTopicError,
    LimitError,
    StorageError,
    TopicExistsError,
    UnknownTopicError,
)
from kop.ledger.context import MB, LedgerContext
from kop.metadata.keys import TOPICS
from kop.metadata.store import Versioned
from kop.names import OFFSETS_TOPIC, Namespace, TopicName
from kop.partition.partition import Partition
from kop.partition.policy import PartitionPolicy
from kop.system.tasks import for_each

log = logging.getLogger(__name__)

MAX_NEW_PARTITIONS = 10_000  # As in Kafka.

_INTERNAL_SETTINGS = {"cleanup.policy": "compact", "segment.bytes": str(16 * MB)}

ConfigChange = Callable[[TopicConfig], Mapping[str, str | None]]
"""From a topic's present settings to all that it is to set itself."""


@dataclass(slots=True, eq=False)
class Topic:
    name: TopicName
    id: uuid.UUID
    config: TopicConfig
    partitions: list[Partition] = field(default_factory=list)
    mirror: Mirror | None = None
    """While it is set, only the link changes the topic. It can still be deleted."""

    @property
    def is_internal(self) -> bool:
        """Internal topics belong to the broker: clients cannot write or delete them, and retention leaves them be."""
        return self.name.local_name == OFFSETS_TOPIC

    async def loaded(self) -> None:
        """Waits until each partition that this broker owns has loaded, or has failed to."""
        for partition in self.partitions:
            if partition.loading is not None:
                await partition.loaded()


class Topics:
    def __init__(self, settings: Settings, context: LedgerContext, tenants: Tenants, changes: Changes) -> None:
        self.deletion_listeners: list[Callable[[Topic], None]] = []
        self.growth_listeners: list[Callable[[Topic, range], None]] = []
        """Each hears of new partitions, which are dormant, whether the topic is new or has grown."""
        self.changed_partitions: set[Partition] = set()
        """Those that have changed since the catalog was last published."""
        self._settings = settings
        self._context = context
        self._metadata = context.metadata
        self._by_name: dict[TopicName, Topic] = {}
        self._by_id: dict[uuid.UUID, Topic] = {}
        self._by_lookalike: dict[TopicName, Topic] = {}
        self._by_namespace: dict[Namespace, dict[str, Topic]] = {}
        self._partition_count = 0
        self._clients_partitions: Counter[Namespace] = Counter()  # Internal ones count towards no namespace's limit.
        self._tenants = tenants
        self._change = changes.turn
        self._changes = changes
        self._deletions = Deletions(context, changes, self._by_id)
        self.purgers = self._deletions.purgers
        """Each removes what it has stored for the deleted topic with this id. It may be called again."""
        changes.copies[TOPICS] = Copy(self._load, self._follow)
        tenants.listeners.append(self._follow_retention)
        tenants.evictors.append(self._refuse_eviction)

    def __iter__(self) -> Iterator[Topic]:
        return iter(list(self._by_name.values()))

    def get(self, name: TopicName) -> Topic | None:
        return self._by_name.get(name)

    def by_id(self, topic_id: uuid.UUID) -> Topic | None:
        return self._by_id.get(topic_id)

    def within(self, namespace: Namespace) -> list[Topic]:
        return list(self._by_namespace.get(namespace, {}).values())

    def partitions(self) -> list[Partition]:
        return [partition for topic in self._by_name.values() for partition in topic.partitions]

    async def _load(self) -> None:
        """Brings memory in line with the metadata. Partitions go on loading in the background."""
        stored = {}
        for key, record in (await self._metadata.children(TOPICS)).items():
            with formats.TOPIC.reading(record.value, f"{TOPICS}/{key}") as fields:
                stored[uuid.UUID(fields["id"])] = fields
        for topic in self:
            if topic.id not in stored:
                await self._forget(topic)
        for fields in stored.values():
            self._take(fields)

    async def _follow(self, key: str, record: Versioned | None) -> None:
        fields = record and formats.TOPIC.unpack(record.value, f"{TOPICS}/{key}")
        known = self._by_name.get(TopicName(*unquote(key).split("/", 2)))
        if known and not (fields and fields["id"] == known.id.hex):
            await self._forget(known)
        if fields:
            self._take(fields)

    async def _forget(self, topic: Topic) -> None:
        await self._remove(topic)
        await self._deletions.let_go(topic.id, len(topic.partitions))

    def _take(self, fields: Mapping[str, Any]) -> None:
        name, topic_id = TopicName(*fields["name"]), uuid.UUID(fields["id"])
        config = self._config(name, fields.get("settings", {}))
        topic = self._by_id.get(topic_id) or self._add(Topic(name, topic_id, config))
        topic.mirror = Mirror.unpack(fields.get("mirror"))
        if config.own != topic.config.own:
            self._set_config(topic, config)
        try:
            config.check_is_honoured()
        except ConfigError as error:
            log.warning("A setting of the topic %r has no effect: %s", str(name), error)
        self._open_partitions(topic, fields["partitions"])

    def check_name_is_free(self, name: TopicName) -> None:
        if name in self._by_name:
            raise TopicExistsError(f"The topic {name.local_name!r} already exists.")
        if other := self._by_lookalike.get(_lookalike(name)):
            raise InvalidTopicError(
                f"The topic {name.local_name!r} collides with {other.name.local_name!r}: '.' and '_' count as the same."
            )

    def check_new(self, name: TopicName, partitions: int) -> None:
        self.check_name_is_free(name)
        if partitions < 1:
            raise InvalidPartitionsError("A topic needs at least one partition.")
        self._tenants.check_takes_topics(name.home)
        self._check_room(name, partitions)

    def check_growth(self, topic: Topic, partitions: int) -> None:
        self._check_reshapeable(topic)
        if partitions <= len(topic.partitions):
            raise InvalidPartitionsError(
                f"The topic has {len(topic.partitions)} partitions, and {partitions} would not be more."
            )
        self._check_room(topic.name, partitions - len(topic.partitions))

    def changed_config(self, topic: Topic, change: ConfigChange) -> TopicConfig:
        """The settings that `reconfigure` would give the topic. Raises as that would."""
        self._check_reshapeable(topic)
        return TopicConfig.parse(topic.config.settings, change(topic.config))

    async def create(self, name: TopicName, partitions: int, config: TopicConfig | None = None) -> Topic:
        async with self._change():
            return await self.create_in_turn(name, partitions, config, None)

    async def create_in_turn(
        self, name: TopicName, partitions: int, config: TopicConfig | None, mirror: Mirror | None
    ) -> Topic:
        """For a caller that has the turn of `Changes`."""
        self.check_new(name, partitions)
        await self._tenants.prepare_for_topic(name.home)
        topic = Topic(name, new_uuid(), self._config(name, config.own if config else {}), mirror=mirror)
        await self._changes.put(_key(name), _record(topic, partitions))
        self._open_partitions(self._add(topic), partitions)
        log.info("Created the topic %r with %d partitions", str(name), partitions)
        return topic

    async def revise_in_turn(
        self, topic: Topic, partitions: int, own: Mapping[str, str], mirror: Mirror | None
    ) -> None:
        """How a link, which has the turn of `Changes`, changes its mirror. The topic never loses a partition."""
        if (more := partitions - len(topic.partitions)) > 0:
            self._check_room(topic.name, more)
        partitions, config = max(partitions, len(topic.partitions)), self._config(topic.name, own)
        await self._changes.put(_key(topic.name), _record(replace(topic, config=config, mirror=mirror), partitions))
        topic.mirror = mirror
        if config.own != topic.config.own:
            self._set_config(topic, config)
        self._open_partitions(topic, partitions)

    async def grow(self, topic: Topic, partitions: int) -> None:
        async with self._change():
            self.check_growth(topic, partitions)
            await self._changes.put(_key(topic.name), _record(topic, partitions))
            self._open_partitions(topic, partitions)

    async def reconfigure(self, topic: Topic, change: ConfigChange) -> None:
        async with self._change():
            config = self.changed_config(topic, change)
            if config.own == topic.config.own:
                return  # MirrorMaker sets every topic's settings again, all the time.
            await self._changes.put(_key(topic.name), _record(replace(topic, config=config), len(topic.partitions)))
            self._set_config(topic, config)
        log.info("The topic %r now sets %r", str(topic.name), config.own)

    async def delete(self, topic: Topic) -> None:
        await self.withdraw(topic)
        await self.reclaim()

    async def withdraw(self, topic: Topic) -> None:
        """The topic is gone when this returns. One `reclaim` can then remove the storage of many, with shared syncs."""
        async with self._change():
            self._check_changeable(topic)
            # The grants go first, so that no crash can leave them for the next topic of this name.
            await self._tenants.drop_grants(topic.name)
            await self._deletions.record(topic.id, len(topic.partitions))
            await self._changes.delete(_key(topic.name))
            await self._remove(topic)
        log.info("Deleted the topic %r", str(topic.name))

    async def reclaim(self) -> None:
        """Removes the storage of withdrawn topics. If that cannot be done now, `tidy` does it."""
        try:
            await self.tidy()
        except StorageError as error:
            log.warning("The storage of deleted topics will be removed when this passes: %s", error)

    async def tidy(self) -> None:
        """Finishes what a crash or a failed metadata write left half done."""
        await self._deletions.tidy()

    async def _refuse_eviction(self, namespace: Namespace) -> None:
        if namespace in self._by_namespace:
            raise InUseError(f"The namespace {str(namespace)!r} still has topics: delete them first.")

    def _follow_retention(self, namespace: Namespace) -> None:
        settings = self._tenants.settings_of(namespace)
        for topic in self.within(namespace):
            if topic.config.settings is not settings and not topic.is_internal:
                self._set_config(topic, self._config(topic.name, topic.config.own))

    def _check_changeable(self, topic: Topic) -> None:
        if topic.id not in self._by_id:
            raise UnknownTopicError("The topic does not exist.")
        if topic.is_internal:
            raise InvalidTopicError(f"The topic {topic.name.local_name!r} is internal, and cannot be changed.")

    def _check_reshapeable(self, topic: Topic) -> None:
        self._check_changeable(topic)
        if topic.mirror is not None:
            raise topic.mirror.refusal()

    def _check_room(self, name: TopicName, more_partitions: int) -> None:
        if more_partitions > MAX_NEW_PARTITIONS:
            raise LimitError(f"At most {MAX_NEW_PARTITIONS} partitions can be added at a time.")
        if self._partition_count + more_partitions > self._settings.max_partitions:
            raise LimitError(f"The broker would have more than maxPartitions={self._settings.max_partitions}.")
        most = self._tenants.limits(name.home).max_partitions
        held = self._clients_partitions[name.home]
        if most is not None and name.local_name != OFFSETS_TOPIC and held + more_partitions > most:
            raise LimitError(f"The namespace {str(name.home)!r} would have more than its {most} partitions.")

    def _count(self, topic: Topic, more_partitions: int) -> None:
        self._partition_count += more_partitions
        if not topic.is_internal:
            adjust(self._clients_partitions, topic.name.home, more_partitions)

    def _add(self, topic: Topic) -> Topic:
        self._by_name[topic.name] = self._by_id[topic.id] = self._by_lookalike[_lookalike(topic.name)] = topic
        self._tenants.adopt(topic.name.home)
        self._by_namespace.setdefault(topic.name.home, {})[topic.name.local_name] = topic
        return topic

    async def _remove(self, topic: Topic) -> None:
        del self._by_name[topic.name], self._by_id[topic.id]
        if self._by_lookalike.get(_lookalike(topic.name)) is topic:  # Its successor can be learned of first.
            del self._by_lookalike[_lookalike(topic.name)]
        neighbours = self._by_namespace[topic.name.home]
        del neighbours[topic.name.local_name]
        if not neighbours:
            del self._by_namespace[topic.name.home]
        self._count(topic, -len(topic.partitions))
        for listener in self.deletion_listeners:
            listener(topic)
        await for_each(topic.partitions, Partition.abandon)

    def _open_partitions(self, topic: Topic, count: int) -> None:
        indexes = range(len(topic.partitions), count)
        if not indexes:
            return
        name, note_change = str(topic.name), self.changed_partitions.add
        for index, policy in self._policies(topic, indexes):
            label = f"{name}-partition-{index}"
            topic.partitions.append(Partition(label, log_name(topic.id, index), policy, self._context, note_change))
            note_change(topic.partitions[index])
        self._count(topic, len(indexes))
        for listener in self.growth_listeners:
            listener(topic, indexes)

    def _config(self, name: TopicName, own: Mapping[str, str]) -> TopicConfig:
        if name.local_name == OFFSETS_TOPIC:
            # Coordinators replay it as they load, which must not wait for S3.
            stays_local = {"remote.storage.enable": "false"} if self._settings.managed_ledger_offload_driver else {}
            return TopicConfig(self._settings, _INTERNAL_SETTINGS | stays_local)
        return TopicConfig(self._tenants.settings_of(name.home), own)

    def _set_config(self, topic: Topic, config: TopicConfig) -> None:
        topic.config = config
        for index, policy in self._policies(topic, range(len(topic.partitions))):
            topic.partitions[index].set_policy(policy)

    def _policies(self, topic: Topic, indexes: range) -> Iterator[tuple[int, PartitionPolicy]]:
        policy = topic_policy(topic.config, self._context.rollover, uses_reserve=topic.is_internal)
        return ((index, with_jitter(policy, topic.config, log_name(topic.id, index))) for index in indexes)


def new_uuid() -> uuid.UUID:
    """Kafka's tools take ids on the command line, where one that starts with a dash would pass for an option."""
    while uuid_text(candidate := uuid.uuid4()).startswith("-"):
        pass
    return candidate


def uuid_text(value: uuid.UUID) -> str:
    """An id as Kafka prints it."""
    return base64.urlsafe_b64encode(value.bytes).rstrip(b"=").decode()


def _lookalike(name: TopicName) -> TopicName:
    """Kafka refuses names that differ only in '.' against '_', because metric names cannot tell them apart."""
    return name._replace(local_name=name.local_name.replace(".", "_"))


def _key(name: TopicName) -> str:
    return f"{TOPICS}/{quote('/'.join(name), safe='')}"


def _record(topic: Topic, partitions: int) -> bytes:
    mirror = None if topic.mirror is None else topic.mirror.fields()
    return formats.TOPIC.pack(
        name=topic.name, id=topic.id.hex, partitions=partitions, settings=topic.config.own, mirror=mirror
    )
