"""The named producers that are connected to each partition, and which of them may have it to itself."""

import asyncio
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from kop import formats
from kop.broker.ownership.contract import Ownership
from kop.broker.shares import Quota
from kop.broker.topics import Topic, Topics
from kop.config.settings import Settings
from kop.errors import KopError, NotOwnerError, ProducerBusyError, ProducerFencedError, UnknownTopicError
from kop.metadata.store import ABSENT, MetadataStore
from kop.partition.partition import Partition

MAX_PUBLISHERS = 200_000

_EPOCHS = "/publisher-epochs"


class AccessMode(IntEnum):
    """The numbers are Pulsar's."""

    SHARED = 0
    EXCLUSIVE = 1
    WAIT_FOR_EXCLUSIVE = 2
    EXCLUSIVE_WITH_FENCING = 3


@dataclass(slots=True, eq=False, kw_only=True)
class Publisher:
    topic: Topic
    index: int
    name: str
    role: str
    address: str
    mode: AccessMode
    epoch: int | None
    """Under which it has had the partition to itself, if it has."""
    promoted: Callable[[], None]
    """Its wait is over. It has to call `take_epoch`."""
    evicted: Callable[[KopError], None]
    """It has been removed, for this reason."""

    @property
    def partition(self) -> Partition:
        return self.topic.partitions[self.index]


@dataclass(slots=True)
class _Seats:
    active: dict[str, Publisher] = field(default_factory=dict)
    waiting: dict[Publisher, None] = field(default_factory=dict)


class Publishers:
    """Each grant of exclusive access has a higher epoch, which is stored, so that an earlier holder cannot return."""

    def __init__(self, settings: Settings, metadata: MetadataStore, topics: Topics, ownership: Ownership) -> None:
        self._metadata = metadata
        self._topics = topics
        self._seats: dict[Partition, _Seats] = {}
        self._quota = Quota(MAX_PUBLISHERS, f"its limit of {MAX_PUBLISHERS} Pulsar producers", settings)
        self._epochs = asyncio.Lock()
        self._leaving: set[Partition] = set()
        topics.deletion_listeners.append(self._evict_from)
        ownership.listeners.append(self._changed_hands)
        ownership.before_release.append(self._hand_over)
        topics.purgers.append(self._purge)

    def of(self, partition: Partition) -> list[Publisher]:
        return list(self._seats[partition].active.values()) if partition in self._seats else []

    async def join(self, publisher: Publisher, *, replaces: bool) -> bool:
        """Returns False if it has to wait. With `replaces`, it takes over from one with the same name and role."""
        if publisher.epoch is not None and publisher.mode is not AccessMode.SHARED:
            async with self._epochs:
                await self._check_epoch(publisher)
        self._check_served(publisher)
        self._quota.require_room(publisher.topic.name.home)
        seats = self._seats.get(publisher.partition) or _Seats()
        displaced = _displaced_by(publisher, seats, replaces)
        is_next = publisher.mode is not AccessMode.WAIT_FOR_EXCLUSIVE or len(seats.active) == len(displaced)
        self._evict(seats, displaced, ProducerFencedError("Another producer has taken this one's place."))
        if is_next:
            seats.active[publisher.name] = publisher
        else:
            seats.waiting[publisher] = None
        self._seats[publisher.partition] = seats
        self._quota.add(publisher.topic.name.home, 1)
        return is_next

    async def take_epoch(self, publisher: Publisher) -> None:
        """For an exclusive one that no longer waits. It keeps its epoch if that is still the latest."""
        async with self._epochs:
            latest, version = await self._check_epoch(publisher)
            if latest != publisher.epoch:
                self._check_served(publisher)
                # A compare-and-set, or an earlier owner that was paused could give the same epoch out again.
                await self._metadata.put(_key(publisher), formats.PUBLISHER_EPOCH.pack(epoch=latest + 1), version)
                publisher.epoch = latest + 1

    def leave(self, publisher: Publisher) -> None:
        """Does nothing for one that is not there."""
        seats = self._seats.get(publisher.partition)
        if seats is None or not self._remove(seats, publisher) or seats.active:
            return
        if not seats.waiting:
            del self._seats[publisher.partition]
            return
        del seats.waiting[first := next(iter(seats.waiting))]
        seats.active[first.name] = first
        first.promoted()

    def _remove(self, seats: _Seats, publisher: Publisher) -> bool:
        if seats.active.get(publisher.name) is publisher:
            del seats.active[publisher.name]
        elif publisher in seats.waiting:
            del seats.waiting[publisher]
        else:
            return False
        self._quota.add(publisher.topic.name.home, -1)
        return True

    def _evict(self, seats: _Seats, publishers: list[Publisher], reason: KopError) -> None:
        for publisher in publishers:
            self._remove(seats, publisher)
            publisher.evicted(reason)

    def _evict_from(self, topic: Topic) -> None:
        for partition in topic.partitions:
            self._leaving.discard(partition)
            self._clear(partition, UnknownTopicError("The topic has been deleted."))

    async def _hand_over(self, _topic: Topic, _index: int, partition: Partition) -> None:
        """A producer is closed after its last receipt, so that it sends nothing stored to the next owner again."""
        self._leaving.add(partition)
        if partition in self._seats:
            self._clear(partition, NotOwnerError())
            await partition.durable()

    def _changed_hands(self, _topic: Topic, _index: int, partition: Partition) -> None:
        self._leaving.discard(partition)
        self._clear(partition, NotOwnerError())

    def _clear(self, partition: Partition, reason: KopError) -> None:
        if seats := self._seats.pop(partition, None):
            self._evict(seats, [*seats.active.values(), *seats.waiting], reason)

    def _check_served(self, publisher: Publisher) -> None:
        if self._topics.by_id(publisher.topic.id) is None:
            raise UnknownTopicError("The topic has been deleted.")
        publisher.partition.check_owned()
        if publisher.partition in self._leaving:
            raise NotOwnerError

    async def _check_epoch(self, publisher: Publisher) -> tuple[int, int]:
        """Returns the latest epoch, and the version of its key."""
        stored = await self._metadata.get(key := _key(publisher))
        latest: int = -1 if stored is None else formats.PUBLISHER_EPOCH.unpack(stored.value, key)["epoch"]
        if publisher.epoch is not None and publisher.epoch < latest:
            raise ProducerFencedError("Another producer has had exclusive access since this one had.")
        return latest, ABSENT if stored is None else stored.version

    async def _purge(self, topic_id: uuid.UUID) -> None:
        parent = f"{_EPOCHS}/{topic_id.hex}"
        async with self._epochs:
            indexes = await self._metadata.children(parent)
            await asyncio.gather(*(self._metadata.delete(f"{parent}/{index}") for index in indexes))


def _displaced_by(newcomer: Publisher, seats: _Seats, replaces: bool) -> list[Publisher]:
    """Those who must go for it. Raises if it cannot come."""
    if newcomer.mode is AccessMode.EXCLUSIVE_WITH_FENCING:
        return [*seats.active.values(), *seats.waiting]
    namesake = seats.active.get(newcomer.name)
    displaced = [namesake] if namesake and replaces and namesake.role == newcomer.role else []
    other = next((each for each in seats.active.values() if each not in displaced), None)
    if other is not None and newcomer.mode is AccessMode.EXCLUSIVE:
        raise ProducerFencedError("The partition has another producer, so this one cannot have it to itself.")
    if other is not None and newcomer.mode is AccessMode.SHARED:
        if other.mode is not AccessMode.SHARED or seats.waiting:
            raise ProducerBusyError("Another producer has the partition to itself, or is waiting to.")
        if namesake and not displaced:
            raise ProducerBusyError(f"A producer named {newcomer.name!r} is already connected to the partition.")
    return displaced


def _key(publisher: Publisher) -> str:
    return f"{_EPOCHS}/{publisher.topic.id.hex}/{publisher.index}"
