"""Takes in the offsets that groups have committed at a cluster link's source."""

import asyncio
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from kop.broker.service import BrokerService
from kop.coordinator.bridge.occupancy import Occupancy
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.groups.messages import PartitionOffset, TopicPartition
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.runtime import Shard, shard_of
from kop.coordinator.schemas import is_storable

COPY_OFFSETS = "groups.copy"
"""From stored group ids to rows of topic id, partition, offset and metadata. Answers with an outcome for each id."""

COPIED, LIVE = "copied", "live"


class CopiedOffsets:
    def __init__(
        self,
        broker: BrokerService,
        shards: Sequence[Shard[GroupMachine]],
        occupancy: Occupancy | None,
    ) -> None:
        self._broker = broker
        self._shards = shards
        self._occupancy = occupancy

    async def copy(self, groups: dict[str, list[Any]]) -> dict[str, str]:
        """An outcome is COPIED, LIVE, or the name of a refusal."""
        return dict(zip(groups, await asyncio.gather(*(self._copy(*each) for each in groups.items())), strict=True))

    async def _copy(self, group_id: str, rows: list[Any]) -> str:
        offsets = [
            PartitionOffset(TopicPartition(UUID(topic_id), index), offset, -1, metadata)
            for topic_id, index, offset, metadata in rows
        ]

        def copy(machine: GroupMachine, step: Step) -> Refusal | None:
            # Checked at the moment of the write, so that nothing follows a promotion.
            return machine.copy_offsets(
                step, group_id, [each for each in offsets if self._follows(each.where.topic_id)]
            )

        if not is_storable(group_id):
            return Refusal.INVALID_GROUP_ID.name
        if await self._has_pulsar_consumers(group_id, [each.where for each in offsets]):
            return LIVE
        refusal = await shard_of(self._shards, group_id).run(copy)
        return COPIED if refusal is None else LIVE if refusal is Refusal.NON_EMPTY_GROUP else refusal.name

    async def _has_pulsar_consumers(self, group_id: str, partitions: list[TopicPartition]) -> bool:
        if self._occupancy is None:
            return False
        elsewhere = self._occupancy.ask_others(group_id, partitions)
        return (elsewhere is not None and any(await elsewhere)) or self._occupancy.is_consumed(group_id, partitions)

    def _follows(self, topic_id: UUID) -> bool:
        topic = self._broker.topics.by_id(topic_id)
        return topic is not None and self._broker.links.follows(topic)
