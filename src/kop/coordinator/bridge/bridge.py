"""Decides when a group and its subscription are reconciled: in the background, and at once when someone looks.

The partition's owner does it. A coordinator on another broker keeps telling the owner of a commit until that is done.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from kop.broker.service import BrokerInfo, BrokerService
from kop.broker.subscriptions.contract import SubscriptionKey
from kop.broker.subscriptions.limits import MAX_NAME_LENGTH
from kop.broker.topics import Topic
from kop.coordinator.bridge.cursor_side import OwnCursors
from kop.coordinator.bridge.group_side import OwnGroups
from kop.coordinator.bridge.locks import KeyedLocks
from kop.coordinator.bridge.occupancy import Occupancy
from kop.coordinator.bridge.remote import TIMEOUT_MS, Sides
from kop.coordinator.bridge.rules import reconcile
from kop.coordinator.bridge.sides import group_id_of
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.names import split_stored_id
from kop.coordinator.runtime import Shard
from kop.errors import DamageError, InUseError, InvalidArgumentError, KopError, NotOwnerError, UnreachableError
from kop.partition.partition import Partition
from kop.system.tasks import Tasks, for_each

log = logging.getLogger(__name__)

INTERVAL_MS = 1000
_REST_PER_WORK, _LONGEST_REST_MS = 9, 60_000
"""With very many groups the rounds come less often, so that they take a tenth of the time."""
_MARKER_PATIENCE_MS, _MARKER_POLL_MS = 1000, 10
_IMPATIENCE_MS = 10_000
_SETTLE_TOPIC, _SETTLE_KEYS = "bridge.settle-topic", "bridge.settle-keys"
_KEYS_PER_CALL = 500


class Bridge:
    """A SubscriptionObserver. It holds at most one note for each offset and subscription there is."""

    def __init__(
        self, broker: BrokerService, shards: Sequence[Shard[GroupMachine]], coordinator_of: Callable[[str], BrokerInfo]
    ) -> None:
        self._broker = broker
        self._groups, self._cursors = OwnGroups(shards), OwnCursors(broker)
        self.sides = Sides(broker, coordinator_of, self._groups, self._cursors)
        self._due: defaultdict[UUID, set[tuple[str, int]]] = defaultdict(set)
        """By topic, the stored group ids and partitions on which the two sides may differ."""
        self.occupancy = Occupancy(broker)
        self._unsurveyed: set[tuple[UUID, int]] = set()
        """Partitions that this broker has gained. What was due on them may have been lost with their last owner."""
        self._locks = KeyedLocks[SubscriptionKey]()
        self._forwarding = KeyedLocks[UUID]()
        self._was_held_up = False
        self._waited_in_vain: set[str] = set()
        self._failing: set[UUID] = set()
        self._tasks = Tasks()

    def start(self) -> None:
        broker = self._broker
        broker.subscriptions.observers.append(self)
        broker.ownership.listeners.append(self._changed_hands)
        for topic in broker.topics:
            for index, partition in enumerate(topic.partitions):
                self._changed_hands(topic, index, partition)
        broker.peers.serve(_SETTLE_TOPIC, self._settle_topic)
        broker.peers.serve(_SETTLE_KEYS, self._settle_keys)
        self.sides.open()
        self.occupancy.open()
        self._tasks.start(self._run())

    async def close(self) -> None:
        """What is still due is found again at the next start."""
        await self._tasks.stop()

    def offset_changed(self, group_id: str, topic_id: UUID, partition: int) -> None:
        """This is all that a commit pays. A coordinator that loads tells of every offset, which mends any crash."""
        self._due[topic_id].add((group_id, partition))

    def key_of(self, group_id: str, topic_id: UUID, partition: int) -> SubscriptionKey | None:
        """The subscription that a stored group id is on this partition, if it is one."""
        namespace, name = split_stored_id(group_id)
        topic = self._broker.topics.by_id(topic_id)
        if topic is None or topic.is_internal or topic.name.home != namespace:
            return None
        return SubscriptionKey(topic, partition, name) if 0 <= partition < len(topic.partitions) else None

    async def before_looking(self, topic: Topic) -> None:
        """A broker that cannot be reached only makes what is shown older."""
        with suppress(KopError):
            await self._broker.peers.call_each(
                self._broker.brokers(), _SETTLE_TOPIC, topic.id.hex, timeout_ms=TIMEOUT_MS
            )

    async def before_first_consumer(self, key: SubscriptionKey) -> None:
        await self._wait_for_markers(key)
        async with self._locks.take(key):
            await reconcile(self.sides, key, for_consumer=True)

    async def before_reset(self, key: SubscriptionKey, offset: int) -> None:
        """A copy stays a copy, so to it the reset is a commit like any other."""
        async with self._locks.take(key):
            place = None
            with suppress(DamageError):  # A reset is the remedy for that.
                place = await self._cursors.place(key)
            is_copy = place is not None and place.is_copy
            if not await self.sides.group(key).reset(key, offset, from_subscription=not is_copy):
                raise _in_use(key)
            if is_copy:
                await reconcile(self.sides, key)

    async def before_delete(self, key: SubscriptionKey) -> None:
        async with self._locks.take(key):
            if not await self.sides.group(key).forget(key):
                raise _in_use(key)

    def moved(self, key: SubscriptionKey, offset: int) -> None:
        self._mark(key)

    def occupied(self, key: SubscriptionKey, has_consumers: bool) -> None:
        self.occupancy.note(key, has_consumers)

    def _changed_hands(self, topic: Topic, index: int, partition: Partition) -> None:
        note = self._unsurveyed.add if partition.is_owned else self._unsurveyed.discard
        note((topic.id, index))

    async def _wait_for_markers(self, key: SubscriptionKey) -> None:
        """A transaction is answered before its markers are written, so its offsets get a moment to arrive.

        One that stays open is not waited for on each partition, since a client subscribes to those one after another.
        """
        group_id, clock = group_id_of(key), self._broker.clock
        for _ in range(_MARKER_PATIENCE_MS // _MARKER_POLL_MS):
            if group_id in self._waited_in_vain or not await self.sides.group(key).is_in_transaction(key):
                return
            await clock.sleep(_MARKER_POLL_MS)
        self._waited_in_vain.add(group_id)
        clock.call_later(_IMPATIENCE_MS, lambda: self._waited_in_vain.discard(group_id))

    async def _run(self) -> None:
        clock, rest_ms = self._broker.clock, INTERVAL_MS
        while await self._tasks.pause(clock, rest_ms):
            await self._survey()
            began_ms, self._was_held_up = clock.monotonic_ms(), False
            await for_each(self._due, self._settle, at_once=8)
            work_ms = 0 if self._was_held_up else clock.monotonic_ms() - began_ms
            rest_ms = min(max(INTERVAL_MS, _REST_PER_WORK * work_ms), _LONGEST_REST_MS)

    async def _survey(self) -> None:
        """A subscription may have moved, or a copy's group be gone, without a trace for the coordinator to replay."""
        for topic_id, index in list(self._unsurveyed):
            self._unsurveyed.discard((topic_id, index))
            if (topic := self._broker.topics.by_id(topic_id)) is None or self._tasks.stopping:
                continue
            try:
                for key in await self._cursors.durable_ones(topic, index):
                    self._mark(key)
            except KopError as error:
                if not isinstance(error, DamageError):
                    self._changed_hands(topic, index, topic.partitions[index])

    async def _settle_topic(self, topic_hex: str) -> None:
        await self._groups.loaded()
        topic_id = UUID(topic_hex)
        await self._settle(topic_id, also=[key for key in self._locks if key.topic.id == topic_id])

    async def _settle(self, topic_id: UUID, also: Iterable[SubscriptionKey] = ()) -> None:
        """Reconciles what is due on the topic. A failure is logged when it begins, and its key stays due."""
        try:
            try:
                await for_each({*also, *self._due_keys(topic_id, owned=True)}, self._settle_one)
            finally:
                await self._forward(topic_id)
            self._failing.discard(topic_id)
        except NotOwnerError:
            pass  # A partition is changing hands.
        except Exception as error:
            self._was_held_up |= isinstance(error, UnreachableError)
            if topic_id not in self._failing and (topic := self._broker.topics.by_id(topic_id)) is not None:
                self._failing.add(topic_id)
                unexpected = not isinstance(error, KopError)
                log.warning("A subscription of %r lags its group: %s", str(topic.name), error, exc_info=unexpected)
        if not self._due.get(topic_id):
            self._due.pop(topic_id, None)

    def _due_keys(self, topic_id: UUID, *, owned: bool) -> list[SubscriptionKey]:
        keys, due = [], self._due.get(topic_id, set())
        for group_id, partition in list(due):
            key = self.key_of(group_id, topic_id, partition)
            if key is None or len(key.name) > MAX_NAME_LENGTH:
                due.discard((group_id, partition))
            elif key.topic.partitions[partition].is_owned == owned:
                keys.append(key)
        return keys

    async def _forward(self, topic_id: UUID) -> None:
        """Has the other owners reconcile. It takes turns, so that one who looks waits for a call under way."""
        async with self._forwarding.take(topic_id):
            by_partition = defaultdict(list)
            for key in self._due_keys(topic_id, owned=False):
                by_partition[key.partition].append(key)
            await for_each(by_partition.values(), self._forward_keys, at_once=16)

    async def _forward_keys(self, keys: list[SubscriptionKey]) -> None:
        topic, index, _ = keys[0]
        for at in range(0, len(keys), _KEYS_PER_CALL):
            if self._tasks.stopping:
                return
            owner, some = self._broker.owner_of(topic, index), keys[at : at + _KEYS_PER_CALL]
            unsettled = [key.name for key in some]
            self._due[topic.id].difference_update((group_id_of(key), index) for key in some)
            try:
                request = topic.id.hex, index, unsettled
                unsettled = await self._broker.peers.call(owner, _SETTLE_KEYS, request, timeout_ms=TIMEOUT_MS)
            finally:
                for name in unsettled:
                    self._mark(SubscriptionKey(topic, index, name))

    async def _settle_keys(self, request: Any) -> list[str]:
        """Returns the names that are still due."""
        topic_hex, index, names = request
        topic = self._broker.topics.by_id(UUID(topic_hex))
        if topic is None or index >= len(topic.partitions) or self._tasks.stopping:
            raise NotOwnerError
        topic.partitions[index].check_owned()
        keys = [SubscriptionKey(topic, index, name) for name in names]
        with suppress(KopError):  # Its key is due here now, and the next round logs why.
            await for_each(keys, self._settle_one)
        due = self._due.get(topic.id, ())
        return [key.name for key in keys if (group_id_of(key), index) in due]

    async def _settle_one(self, key: SubscriptionKey) -> None:
        if self._tasks.stopping:
            return
        async with self._locks.take(key):
            self._due[key.topic.id].discard((group_id_of(key), key.partition))
            is_settled = False
            try:
                with suppress(InvalidArgumentError):  # Not every group id can name a subscription.
                    if not await reconcile(self.sides, key):
                        return
                is_settled = True
            finally:
                if not is_settled:
                    self._mark(key)

    def _mark(self, key: SubscriptionKey) -> None:
        self.offset_changed(group_id_of(key), key.topic.id, key.partition)


def _in_use(key: SubscriptionKey) -> InUseError:
    return InUseError(f"The Kafka group {key.name!r} is reading this topic: stop its consumers first.")
