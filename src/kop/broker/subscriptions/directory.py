"""The subscriptions of one partition."""

from collections.abc import Callable, Iterator, Mapping

from kop.broker.session import Session
from kop.broker.shares import Quota
from kop.broker.subscriptions import reading
from kop.broker.subscriptions.consumer import Consumer
from kop.broker.subscriptions.context import SubscriptionContext
from kop.broker.subscriptions.contract import (
    LATEST,
    ConsumerLink,
    ConsumerOptions,
    LastMessage,
    SubscriptionKey,
    SubscriptionType,
)
from kop.broker.subscriptions.limits import MAX_NAME_LENGTH
from kop.broker.subscriptions.slots import check_sticky_ranges
from kop.broker.subscriptions.subscription import Subscription
from kop.broker.topics import Topic
from kop.errors import AlreadyExistsError, InvalidArgumentError, KopError, LimitError, NotFoundError, NotOwnerError
from kop.ledger.acknowledged import Acknowledged
from kop.ledger.durable_cursors import DurableCursor


class PartitionSubscriptions:
    def __init__(self, context: SubscriptionContext, topic: Topic, index: int, on_fenced: Callable[[], None]) -> None:
        self.on_fenced = on_fenced
        self.context = context
        self.topic = topic
        self.index = index
        self.partition = topic.partitions[index]
        self.ended: KopError | None = None
        """Why it takes no more changes."""
        self.is_lost = False
        self._by_name: dict[str, Subscription] = {}
        self._namespace = topic.name.home
        self._consumer_count = 0
        self._counted_in: dict[str, Quota] = {}

    def __iter__(self) -> Iterator[Subscription]:
        return iter([each for each in self._by_name.values() if each.is_established])

    def names(self) -> list[str]:
        return sorted(each.key.name for each in self)

    def find(self, name: str) -> Subscription | None:
        return self._by_name.get(name)

    def get(self, name: str) -> Subscription:
        if name not in self._by_name:
            raise NotFoundError(f"The subscription {name[:300]!r} does not exist.")
        return self._by_name[name]

    async def subscribe(
        self, options: ConsumerOptions, link: ConsumerLink, session: Session, client_id: str = ""
    ) -> Consumer:
        """Creates the subscription if need be. The session and the client id say whose quota the consumer uses.

        Raises ConsumerBusyError, ConsumerAssignError, LimitError, InvalidArgumentError or StorageError.
        """
        _check_options(options)
        while True:
            consumer = await self._attach(options, link, session, client_id)
            try:
                await consumer.subscription.durable()
            except BaseException:
                consumer.close()
                raise
            if not consumer.is_closed:  # As by a seek meanwhile.
                consumer.is_admitted = True
                consumer.wake()
                return consumer

    async def create(self, name: str, offset: int) -> Subscription:
        existing = await self._claimed(name)
        subscription = existing or self._add(name, offset, self.context.all_subscriptions)
        await subscription.durable()
        if existing is not None:
            raise AlreadyExistsError(f"The subscription {name[:300]!r} already exists.")
        return subscription

    async def set_position(self, name: str, offset: int, properties: Mapping[str, int] | None = None) -> bool:
        """For whoever keeps a subscription in step with something else, so no observer is asked or told.

        It creates the subscription, as Failover, if need be. It leaves one that is in use alone, and returns False.
        """
        subscription = await self._settled(name) or self._add(name, offset, self.context.all_copies)
        if subscription.has_consumers or not subscription.is_durable:
            return False
        await subscription.move_to(self.within_log(offset), properties)
        return True

    async def discard(self, name: str) -> bool:
        """Deletes as `set_position` moves. Returns whether no such subscription is left."""
        if (subscription := await self._settled(name)) is not None:
            if subscription.has_consumers or not subscription.is_durable:
                return False
            await subscription.remove()
        return True

    async def offset_at(self, publish_time_ms: int) -> int:
        """Of the first message published at or after the time, or else the stable offset."""
        return await reading.offset_at(self.partition, publish_time_ms)

    async def last_message(self) -> LastMessage | None:
        return await reading.last_message(self.partition)

    # The rest is for this package.

    def within_log(self, offset: int) -> int:
        if offset == LATEST:
            return self.partition.stable_offset
        return min(max(offset, self.partition.start_offset), self.partition.end_offset)

    def restore(self, name: str, cursor: DurableCursor) -> None:
        # Without journalSyncData, a power loss can take records that the cursor has passed.
        cursor.acked.forget_from(self.partition.end_offset)
        cursor.save_soon()
        self._by_name[name] = Subscription(self, name, cursor)
        is_copy = cursor.properties and not cursor.kind
        self._count(name, self.context.all_copies if is_copy else self.context.all_subscriptions)

    def drop(self, subscription: Subscription) -> None:
        del self._by_name[subscription.key.name]
        self._counted_in.pop(subscription.key.name).add(self._namespace, -1)

    def count_consumers(self, change: int) -> None:
        self._consumer_count += change
        self.context.all_consumers.add(self._namespace, change)

    def check_open(self) -> None:
        if self.ended is not None:
            raise type(self.ended)(str(self.ended))
        self.partition.check_owned()

    def check_still_owned(self) -> None:
        """Before a client is told that something is stored, which another owner might not have read."""
        if self.is_lost:
            raise NotOwnerError
        self.partition.check_owned()

    def end(self, reason: KopError) -> list[Subscription]:
        """Returns all that it has, for the caller to end."""
        self.ended = reason
        return list(self._by_name.values())

    async def _attach(self, options: ConsumerOptions, link: ConsumerLink, session: Session, client_id: str) -> Consumer:
        name = options.subscription
        subscription = await (self._ready_for_consumer(name) if options.durable else self._settled(name))
        most = self.context.settings.max_consumers_per_topic
        if self._consumer_count >= most > 0:
            raise LimitError(f"The partition has maxConsumersPerTopic={most} consumers.")
        self.context.all_consumers.require_room(self._namespace)
        quota = self.context.all_subscriptions
        subscription = subscription or self._add(name, options.start_offset, quota, options.durable)
        if self._counted_in[name] is not quota:
            quota.require_room(self._namespace)
        consumer = subscription.attach(options, link, session, client_id)
        self._count(name, quota)
        return consumer

    async def _ready_for_consumer(self, name: str) -> Subscription | None:
        while (subscription := await self._claimed(name)) is None or not subscription.has_consumers:
            for observer in list(self.context.observers):
                await observer.before_first_consumer(SubscriptionKey(self.topic, self.index, name))
            # A reader that has taken the name meanwhile may have kept the observers from their work.
            if (subscription := await self._settled(name)) is None or subscription.is_durable:
                break
        return subscription

    async def _claimed(self, name: str) -> Subscription | None:
        """Closes a reader of that name. It needs no permission for the name, so it must not keep it from its owner."""
        if (subscription := await self._settled(name)) is not None and not subscription.is_durable:
            subscription.forget()
            return None
        return subscription

    def _count(self, name: str, quota: Quota) -> None:
        if name in self._counted_in:
            self._counted_in[name].add(self._namespace, -1)
        self._counted_in[name] = quota
        quota.add(self._namespace, 1)

    async def _settled(self, name: str) -> Subscription | None:
        """Waits for the outcome of a deletion that is under way."""
        while (subscription := self._by_name.get(name)) is not None and subscription.deleting is not None:
            await subscription.deleting.wait()
        self.check_open()
        return subscription

    def _add(self, name: str, offset: int, quota: Quota, durable: bool = True) -> Subscription:
        _check_name(name)
        most = self.context.settings.max_subscriptions_per_topic
        if len(self._by_name) >= most > 0:
            raise LimitError(f"The partition has maxSubscriptionsPerTopic={most} subscriptions.")
        quota.require_room(self._namespace)
        position = self.within_log(offset)
        cursors = self.context.cursors
        cursor = cursors.create(self.partition.log.name, name, position) if durable else Acknowledged(position)
        self._by_name[name] = Subscription(self, name, cursor)
        self._count(name, quota)
        return self._by_name[name]


def _check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InvalidArgumentError(f"A subscription's name has 1 to {MAX_NAME_LENGTH} characters.")


def _check_options(options: ConsumerOptions) -> None:
    _check_name(options.subscription)
    if len(options.name) > MAX_NAME_LENGTH:
        raise InvalidArgumentError(f"A consumer's name has at most {MAX_NAME_LENGTH} characters.")
    if options.type is SubscriptionType.KEY_SHARED and options.sticky_ranges is not None:
        check_sticky_ranges(options.sticky_ranges)
