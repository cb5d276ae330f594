"""The part of the admin routes that runs on a partition's owner. The broker that took the request has authorized it."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from uuid import UUID

from kop.broker.service import BrokerService
from kop.broker.subscriptions.subscription import Subscription
from kop.broker.topics import Topic
from kop.errors import NotOwnerError, StorageError, UnknownTopicError
from kop.ledger.entry import EntryScanner
from kop.system.tasks import for_each
from kop.web.rates import Rates, Traffic
from kop.web.routes.partition_stats import internal_stats_of, stats_of
from kop.web.routes.subscription_stats import Json
from kop.web.turns import Turns

_Operation = Callable[..., Awaitable[object]]


class Desk:
    def __init__(self, service: BrokerService) -> None:
        self._service = service
        self._rates = Rates(service.clock)
        self._readings: dict[str, _Operation] = {
            "stats": self._stats,
            "internal-stats": self._internal_stats,
            "names": self._names,
            "has-consumers": self._has_consumers,
            "last-message": self._last_message,
            "entry-end": self._entry_end,
        }
        self._changes: dict[str, _Operation] = {
            "create": self._create,
            "delete": self._on_subscription(Subscription.delete),
            "seek": self._on_subscription(Subscription.seek),
            "seek-time": self._on_subscription(self._seek_time),
            "skip": self._on_subscription(Subscription.skip),
            "skip-all": self._on_subscription(Subscription.skip_all),
        }

    async def answer(self, request: Any) -> list[tuple[int, object]]:
        """Leaves out the partitions that this broker does not own, on which nothing has been done."""
        name, topic_hex, indexes, arguments = request
        if (topic := self._service.topics.by_id(UUID(topic_hex))) is None:
            await self._service.catch_up()
        if (topic := self._service.topics.by_id(UUID(topic_hex))) is None:
            raise UnknownTopicError("The topic has been deleted.")
        await topic.loaded()
        if name == "stats":
            arguments = [await self._rates.per_second(topic)]
        owned = [index for index in indexes if index < len(topic.partitions) and topic.partitions[index].is_owned]
        if name in self._readings:
            return await self._read(self._readings[name], topic, owned, arguments)
        await for_each(owned, lambda index: self._changes[name](topic, index, *arguments))
        return [(index, None) for index in owned]

    async def _read(
        self, reading: _Operation, topic: Topic, indexes: list[int], arguments: Sequence[object]
    ) -> list[tuple[int, object]]:
        results, turns = [], Turns()
        for index in indexes:
            try:
                results.append((index, await reading(topic, index, *arguments)))
            except NotOwnerError:
                continue
            await turns.give_way()
        return results

    async def _stats(self, topic: Topic, index: int, rates: dict[int, Traffic]) -> Json:
        subscriptions, partition = await self._if_readable(topic, index), topic.partitions[index]
        return stats_of(partition, rates.get(index, Traffic()), subscriptions, self._service.publishers.of(partition))

    async def _internal_stats(self, topic: Topic, index: int) -> Json:
        return internal_stats_of(topic.partitions[index], await self._if_readable(topic, index))

    async def _names(self, topic: Topic, index: int) -> list[str]:
        return [each.key.name for each in await self._subscriptions(topic, index)]

    async def _has_consumers(self, topic: Topic, index: int, name: str) -> bool | None:
        """None if there is no such subscription."""
        found = (await self._service.subscriptions.of(topic, index)).find(name)
        return None if found is None else found.has_consumers

    async def _last_message(self, topic: Topic, index: int) -> Sequence[int]:
        return await (await self._service.subscriptions.of(topic, index)).last_message() or (-1, -1)

    async def _entry_end(self, topic: Topic, index: int, offset: int) -> int:
        """The last offset of the entry that holds this one, if any does."""
        partition = topic.partitions[index]
        if partition.start_offset <= offset < partition.end_offset:
            entries = EntryScanner(await partition.cursor(offset).read(1))
            if entries.next_entry() and entries.first_offset <= offset:
                return entries.last_offset
        return offset

    async def _create(self, topic: Topic, index: int, name: str, offset: int) -> None:
        await (await self._service.subscriptions.of(topic, index)).create(name, offset)

    async def _seek_time(self, subscription: Subscription, time_ms: int) -> None:
        topic, index, _ = subscription.key
        await subscription.seek(await (await self._service.subscriptions.of(topic, index)).offset_at(time_ms))

    def _on_subscription(self, change: _Operation) -> _Operation:
        async def apply(topic: Topic, index: int, name: str, *arguments: object) -> None:
            # One that has gone since the route looked needs no change.
            if (found := (await self._service.subscriptions.of(topic, index)).find(name)) is not None:
                await change(found, *arguments)

        return apply

    async def _subscriptions(self, topic: Topic, index: int) -> list[Subscription]:
        """Without the Pulsar handler there are none: any that are stored no longer follow their groups."""
        if not self._service.settings.pulsar_listeners:
            return []
        return list(await self._service.subscriptions.of(topic, index))

    async def _if_readable(self, topic: Topic, index: int) -> list[Subscription]:
        """None for a partition that cannot load, which must not hide the others."""
        try:
            return await self._subscriptions(topic, index)
        except NotOwnerError:
            raise
        except (StorageError, UnknownTopicError):
            return []
