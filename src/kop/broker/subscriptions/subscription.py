"""One subscription on one partition: its cursor, its consumers, and the changes that are made to it from outside."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from kop.broker.session import Session
from kop.broker.subscriptions.acking import Acking
from kop.broker.subscriptions.consumer import Consumer
from kop.broker.subscriptions.contract import (
    ConsumerLink,
    ConsumerOptions,
    SubscriptionKey,
    SubscriptionObserver,
    SubscriptionStats,
    SubscriptionType,
)
from kop.broker.subscriptions.serving import Serving
from kop.errors import (
    ConsumerBusyError,
    DamageError,
    InvalidArgumentError,
    KopError,
    LimitError,
    NotFoundError,
    StorageError,
)
from kop.ledger.acknowledged import Acknowledged
from kop.ledger.durable_cursors import DurableCursor
from kop.system.clock import Timer

if TYPE_CHECKING:
    from kop.broker.subscriptions.directory import PartitionSubscriptions

LINGER_MS = 60_000
"""How long a non-durable subscription waits for its consumers to come back after a seek."""


class Subscription:
    """Every change takes effect in memory at once, and its caller then waits until it is durable."""

    def __init__(self, home: "PartitionSubscriptions", name: str, cursor: DurableCursor | Acknowledged) -> None:
        self.key = SubscriptionKey(home.topic, home.index, name)
        self.deleting: asyncio.Event | None = None
        """Is set when the deletion that is under way has succeeded or failed."""
        self._home = home
        self._context = home.context
        self._partition = home.partition
        self._cursor = cursor if isinstance(cursor, DurableCursor) else None
        self._acked = cursor.acked if isinstance(cursor, DurableCursor) else cursor
        self._type = SubscriptionType(self._cursor.kind or "Failover") if self._cursor else SubscriptionType.EXCLUSIVE
        self._serving = Serving(self._context, self.key, self._acked, self._follow_retention, self._save_soon)
        self.acking = Acking(self._context, self._partition, self._acked, self._acknowledged)
        self._told_position = self._acked.position
        self._lingering: Timer | None = None
        self._is_gone = False
        if self._cursor is not None:
            self._cursor.on_stored, self._cursor.on_fenced = self._stored, home.on_fenced

    @property
    def is_durable(self) -> bool:
        return self._cursor is not None

    @property
    def is_established(self) -> bool:
        """False while a crash would undo its creation."""
        return self._cursor is None or self._cursor.is_stored

    @property
    def damage(self) -> DamageError | None:
        """Set if its stored cursor could not be read. Its position then means nothing."""
        return self._cursor.damage if self._cursor else None

    @property
    def has_consumers(self) -> bool:
        return bool(self._serving.consumers)

    @property
    def position(self) -> int:
        """The first unacknowledged offset."""
        self._follow_retention()
        return self._acked.position

    @property
    def properties(self) -> Mapping[str, int]:
        return self._cursor.properties if self._cursor else {}

    def backlog(self) -> int:
        """It counts offsets, as a group's lag does. So it includes markers that no consumer has passed."""
        self._follow_retention()
        return self._acked.backlog(self._partition.end_offset)

    def stats(self) -> SubscriptionStats:
        serving, pump = self._serving, self._serving.pump
        active = pump.dispatcher.active if pump else None
        return SubscriptionStats(
            type=self._type,
            is_durable=self.is_durable,
            position=self.position,
            backlog=self.backlog(),
            acked_ranges=len(self._acked.ranges),
            unacked_messages=pump.dispatcher.unacked if pump else 0,
            delayed_entries=pump.dispatcher.delayed_entries if pump else 0,
            messages_out=serving.messages_out,
            bytes_out=serving.bytes_out,
            active_consumer=active.options.name if active else None,
            consumers=[consumer.stats() for consumer in serving.consumers.values()],
            problem=str(self.damage) if self.damage else pump.problem if pump else None,
        )

    async def seek(self, offset: int, *, by_consumer: bool = False) -> None:
        """Makes all from the offset on unacknowledged, and closes the consumers. It also replaces a damaged cursor.

        A consumer knows the id that it asks for, so for it a batch is not cut at the offset.
        """
        offset = self._home.within_log(offset)
        for observer in self._observers():
            await observer.before_reset(self.key, offset)
        await self._check_present()
        self._evict()
        self.acking.discard_queued()
        self._serving.counts.clear()
        self._acked.reset(offset)
        if self._cursor is None:
            self._stop_lingering()
            self._lingering = self._context.clock.call_later(LINGER_MS, self.forget)
        else:
            self._cursor.damage, self._cursor.cut_offset = None, 0 if by_consumer else offset
        await self._moved_from_outside()

    async def skip(self, count: int) -> None:
        """Acknowledges so much of the backlog. Consumers stay."""
        if count < 0:
            raise InvalidArgumentError("The number of messages to skip cannot be negative.")
        self._check_undamaged()
        self._follow_retention()
        offset = self._acked.position_after(count, self._partition.end_offset)
        for observer in self._observers():
            await observer.before_reset(self.key, offset)
        await self._check_present()
        if offset > self._acked.position:
            if self._cursor is not None:
                self._cursor.cut_offset = offset
            self._pass_over(offset)
        await self._moved_from_outside()

    async def skip_all(self) -> None:
        await self.skip(self._partition.end_offset)

    async def delete(self, force: bool = False, *, asked_by: Consumer | None = None) -> None:
        """Raises ConsumerBusyError if it has consumers, unless by force, which closes them."""
        self._check_deletable(force, asked_by)
        for observer in self._observers():
            await observer.before_delete(self.key)
        if self.deleting is not None:
            await self.deleting.wait()
        self._home.check_open()
        if not self._is_gone:  # An observer may have discarded it.
            self._check_deletable(force, asked_by)
            await self.remove(asked_by)

    async def durable(self, through_offset: int = -1) -> None:
        """Waits until it is stored. Raises LimitError if an acknowledgement at that offset has been left out."""
        if self._cursor is not None:
            await self._cursor.durable()
            self._home.check_still_owned()
            if through_offset >= self._cursor.stored_before:
                raise LimitError(
                    "The subscription has more gaps than managedLedgerMaxUnackedRangesToPersist, so the message may "
                    "come again after a restart."
                )

    # The rest is for this package.

    def attach(self, options: ConsumerOptions, link: ConsumerLink, session: Session, client_id: str) -> Consumer:
        self._check_undamaged()
        if self.is_durable and not options.durable:
            raise InvalidArgumentError("The subscription is durable, so a reader cannot have its name.")
        if self.has_consumers and options.type is not self._type:
            raise ConsumerBusyError(f"The subscription has consumers of the type {self._type.value}.")
        cut_offset = max(self._cursor.cut_offset, self._partition.start_offset) if self._cursor else 0
        pump = self._serving.start(options, min(cut_offset, self.position))
        self.acking.cut_offset = pump.cut_offset
        consumer = Consumer(self._context, self, pump, options, link, session, client_id)
        self._serving.add(consumer)
        self._count_consumers(1)
        self._stop_lingering()
        self._type = options.type
        if self._cursor is not None and self._cursor.kind != options.type.value:
            self._cursor.kind = options.type.value
            self._cursor.touch()
        return consumer

    def detach(self, consumer: Consumer) -> None:
        consumer.is_closed = True
        self._serving.remove(consumer)
        self._count_consumers(-1)
        if not self.has_consumers and self._cursor is None:
            self.forget()

    async def move_to(self, offset: int, properties: Mapping[str, int] | None) -> None:
        """Nothing from the offset on stays acknowledged, or a group that is reset into a range could not read it."""
        assert self._cursor is not None
        self._check_undamaged()
        if offset != self.position or self._acked.ranges.bounds:
            self.acking.discard_queued()
            self._acked.reset(offset)
            self._cursor.cut_offset = offset
        if properties is not None and properties != self._cursor.properties:
            self._cursor.properties = dict(properties)
            self._cursor.touch()
        await self._moved_from_outside()

    async def remove(self, asked_by: Consumer | None = None) -> None:
        self._evict(but=asked_by)
        self.deleting = deleting = asyncio.Event()
        try:
            if self._cursor is not None:
                await self._cursor.delete()
                self._home.check_still_owned()
            if asked_by is not None:
                asked_by.close()
            self.forget()
        finally:
            self.deleting = None
            deleting.set()

    def forget(self) -> None:
        """Ends it in memory."""
        if not self._is_gone:
            self._is_gone = True
            self._evict()
            self._stop_lingering()
            self._home.drop(self)

    async def flush(self) -> None:
        """Stores every acknowledgement that has come."""
        await self.acking.applied()
        if self._cursor is not None and self._cursor.ended is None:
            await self._cursor.durable()

    def abandon(self, reason: KopError) -> None:
        """Nothing more of it is stored: its topic has been deleted, or its partition lost."""
        self.acking.discard_queued()
        if self._cursor is not None:
            self._cursor.abandon(reason if isinstance(reason, StorageError) else None)
        self.forget()

    def _evict(self, but: Consumer | None = None) -> None:
        evicted = self._serving.evict(but)
        self._count_consumers(-len(evicted))
        for consumer in evicted:
            if consumer.is_admitted:
                consumer.link.closed()

    def _count_consumers(self, change: int) -> None:
        self._home.count_consumers(change)
        dispatcher = self._serving.pump.dispatcher if self._serving.pump else None
        if dispatcher is not self.acking.dispatcher:
            self.acking.dispatcher = dispatcher
            for observer in self._context.observers if self.is_durable else ():
                observer.occupied(self.key, dispatcher is not None)

    def _observers(self) -> list[SubscriptionObserver]:
        return list(self._context.observers) if self.is_durable and not self._is_gone else []

    async def _check_present(self) -> None:
        while self.deleting is not None:
            await self.deleting.wait()
        self._home.check_open()
        if self._is_gone:
            raise NotFoundError("The subscription has been deleted.")

    def _check_deletable(self, force: bool, asked_by: Consumer | None) -> None:
        if not force and any(consumer is not asked_by for consumer in self._serving.consumers.values()):
            raise ConsumerBusyError("The subscription has consumers that are connected.")

    def _check_undamaged(self) -> None:
        if self._cursor is not None and self._cursor.damage is not None:
            raise DamageError(f"{self._cursor.damage} Reset the subscription or delete it.")

    def _follow_retention(self) -> None:
        """This needs no write: a stored cursor is overtaken in the same way when it is loaded."""
        if self._acked.position < (start_offset := self._partition.start_offset):
            self._pass_over(start_offset)

    def _pass_over(self, offset: int) -> None:
        """Acknowledges all before the offset. A batch is cut there, unless a consumer has it whole already."""
        self._acked.add(0, offset)
        self._serving.follow_position()
        pump = self._serving.pump
        if self.is_durable and pump is not None and not pump.dispatcher.holds_before(offset):
            pump.cut_offset = self.acking.cut_offset = offset

    async def _moved_from_outside(self) -> None:
        self._told_position = self._acked.position
        self._save_soon()
        await self.durable()

    def _acknowledged(self) -> None:
        self._save_soon()
        if self._serving.pump is not None:
            self._serving.pump.wake()

    def _save_soon(self) -> None:
        if self._cursor is not None:
            self._cursor.save_soon()

    def _stored(self, position: int) -> None:
        # A write that began before a seek back has a position that no longer holds.
        if self._told_position < position <= self._acked.position:
            self._told_position = position
            for observer in self._observers():
                observer.moved(self.key, position)

    def _stop_lingering(self) -> None:
        if self._lingering is not None:
            self._lingering.cancel()
            self._lingering = None
