"""What the rest of the broker knows of ownership, and the embedded broker's way of it: one owner for everything."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from kop.broker.topics import Topic, Topics
from kop.names import Namespace
from kop.partition.partition import Partition

log = logging.getLogger(__name__)

OwnershipListener = Callable[[Topic, int, Partition], None]
ReleaseHook = Callable[[Topic, int, Partition], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class BrokerInfo:
    id: int
    advertised: Mapping[str, str]
    """Each protocol's data to advertise, by protocol name.

    The keys "http" and "https" have the URLs of the web listeners, and in a cluster "peer" has the `host:port` at which
    other brokers call this one.
    """


class Leader(NamedTuple):
    broker: BrokerInfo
    epoch: int


class BookKeeper(Protocol):
    """What an operator is shown of a cluster's ledger store."""

    @property
    def problem(self) -> str | None: ...

    def bookies(self) -> Sequence[tuple[str, str, bool]]:
        """Each one's id and rack, and whether it takes writes."""


class Ownership:
    def __init__(self, this_broker: BrokerInfo, topics: Topics) -> None:
        self.this_broker = this_broker
        self.listeners: list[OwnershipListener] = []
        """Each hears of a partition that has been gained, and is loading, or lost: `partition.is_owned` tells which.

        A topic's deletion is no loss: `Topics.deletion_listeners` hear of that.
        """
        self.before_release: list[ReleaseHook] = []
        """Each runs before a clean hand-over, while the partition still works. After a lost lease none does."""
        self.topics = topics
        self.bookkeeper: BookKeeper | None = None
        """Only in a cluster."""
        topics.growth_listeners.append(self._place)

    async def start(self) -> None:
        """Called once the topics are known."""

    async def hand_over(self) -> None:
        """Gives every partition to other brokers, if there are any, and takes no more."""

    async def stop(self) -> None:
        """From now on no partition is taken up or released."""

    async def close(self) -> None:
        """Called once the partitions are closed."""

    @property
    def problem(self) -> str | None:
        """Why this broker can own nothing at present."""
        return None

    @property
    def has_lease(self) -> bool:
        """Without one, what this broker knows of owners may be out of date."""
        return True

    def brokers(self) -> list[BrokerInfo]:
        """The live ones, by rising id."""
        return [self.this_broker]

    def owner_of(self, topic: Topic, index: int) -> BrokerInfo:
        """The owner may still be loading the partition. Raises NoOwnerError while there is none."""
        return self.this_broker

    def leader_of(self, topic: Topic, index: int) -> Leader:
        """The owner, once it has opened the log. The epoch never falls. Raises a KopError until there is one."""
        return Leader(self.this_broker, topic.partitions[index].leader_epoch)

    async def served(self, topic: Topic) -> None:
        """Waits until each partition has been loaded by its owner, or has failed to, or a few seconds have passed."""
        await topic.loaded()

    async def settled(self, topic: Topic) -> None:
        """Waits for leaders that are about to be known, before a client is told of them."""
        await topic.loaded()

    async def forget_namespace(self, namespace: Namespace) -> None:
        """For one that is being deleted."""

    def stored_elsewhere(self, namespace: Namespace) -> int:
        """The bytes in those of the namespace's partitions that other brokers own, as they last reported."""
        return 0

    def _place(self, topic: Topic, indexes: range) -> None:
        for index in indexes:
            topic.partitions[index].take_up()
            self._announce(topic, index)

    def _announce(self, topic: Topic, index: int) -> None:
        for listener in self.listeners:
            try:
                listener(topic, index, topic.partitions[index])
            except Exception:
                log.exception("A listener failed when %r changed hands", topic.partitions[index].label)
