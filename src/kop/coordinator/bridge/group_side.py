"""The groups that this broker coordinates, as the bridge uses them. Each call is one step of the group's machine."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from kop.broker.subscriptions.contract import SubscriptionKey
from kop.coordinator.bridge.sides import Committed, Stamp, group_id_of
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.runtime import Shard, shard_of
from kop.coordinator.schemas import OffsetValue
from kop.errors import StorageError

T = TypeVar("T")


def as_committed(value: OffsetValue | None) -> Committed | None:
    """A negative offset is how a Kafka client commits none."""
    if value is None or value.offset < 0:
        return None
    return Committed(Stamp(value.offset, value.commit_timestamp), value.is_from_subscription)


class OwnGroups:
    def __init__(self, shards: Sequence[Shard[GroupMachine]]) -> None:
        self._shards = shards

    async def loaded(self) -> None:
        """Waits for as long as a client's request would."""
        await asyncio.gather(*(shard.run(lambda _machine, _step: None) for shard in self._shards))

    async def committed(self, key: SubscriptionKey) -> Committed | None:
        return as_committed(await self._run(key, lambda machine, _, id, where: machine.fetch(id, [where]).get(where)))

    async def is_in_transaction(self, key: SubscriptionKey) -> bool:
        return await self._run(key, lambda machine, _, id, where: None in machine.fetch_stable(id, [where]).values())

    async def follow(self, key: SubscriptionKey, seen: Stamp, offset: int) -> bool:
        def follow(machine: GroupMachine, step: Step, group_id: str, where: TopicPartition) -> bool:
            old = machine.fetch(group_id, [where]).get(where)
            if old is None or (old.offset, old.commit_timestamp) != seen or machine.is_reading(group_id, where):
                return False
            # The time stays, so the group of an application that has moved to Pulsar expires as it would have.
            new = old._replace(offset=offset, leader_epoch=-1, metadata="", is_from_subscription=True, is_copied=False)
            machine.replace_offset(step, group_id, where, new)
            return True

        return await self._run(key, follow)

    async def reset(self, key: SubscriptionKey, offset: int, *, from_subscription: bool) -> bool:
        def reset(machine: GroupMachine, step: Step, group_id: str, where: TopicPartition) -> bool:
            if machine.is_reading(group_id, where):
                return False
            if machine.fetch(group_id, [where]):
                new = OffsetValue(where.topic_id, offset, -1, "", step.now_ms, is_from_subscription=from_subscription)
                machine.replace_offset(step, group_id, where, new)
            return True

        return await self._run(key, reset)

    async def forget(self, key: SubscriptionKey) -> bool:
        def forget(machine: GroupMachine, step: Step, group_id: str, where: TopicPartition) -> bool:
            if machine.is_reading(group_id, where):
                return False
            if machine.fetch(group_id, [where]):
                machine.replace_offset(step, group_id, where, None)
            return True

        return await self._run(key, forget)

    async def _run(self, key: SubscriptionKey, operation: Callable[[GroupMachine, Step, str, TopicPartition], T]) -> T:
        group_id, where = group_id_of(key), TopicPartition(key.topic.id, key.partition)
        reply = await shard_of(self._shards, group_id).run(operation, group_id, where)
        if isinstance(reply, Refusal):
            raise StorageError(f"The coordinator of the group {key.name!r} is not available ({reply.name}).")
        return reply
