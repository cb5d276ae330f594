"""The groups of one namespace: takes each request to the shard that holds its group."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from kop.coordinator.groups.consumer.messages import ConsumerGroupDescription, Heartbeat, HeartbeatReply
from kop.coordinator.groups.consumer.requests import check_heartbeat
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.groups.messages import (
    Caller,
    Commit,
    GroupDescription,
    GroupListing,
    Join,
    JoinReply,
    Sync,
    Synced,
    TopicPartition,
)
from kop.coordinator.machine import Refusal, Reply, Step, Ticket
from kop.coordinator.names import Permit, partition_for, split_stored_id, stored_id
from kop.coordinator.runtime import Arguments, Shard, refused, shard_of
from kop.coordinator.schemas import OffsetValue, is_storable
from kop.names import Namespace


class GroupCoordinator:
    """A request takes its place in its group's order during the call. Only its reply has to be waited for."""

    def __init__(self, shards: Sequence[Shard[GroupMachine]], namespace: Namespace, permit: Permit) -> None:
        self._shards = shards
        self._namespace = namespace
        self._permit = permit

    def check_permit(self, group_id: str) -> Refusal | None:
        """Every request is checked so. Ask only if this refusal has to come before another."""
        return None if self._permit(group_id) else Refusal.GROUP_AUTHORIZATION_FAILED

    def partition_for(self, group_id: str) -> int:
        return partition_for(stored_id(self._namespace, group_id), len(self._shards))

    def join(self, group_id: str, request: Join) -> asyncio.Future[JoinReply | Refusal]:
        def join(machine: GroupMachine, step: Step, ticket: Ticket[JoinReply], stored: str) -> None:
            machine.membership.join(step, ticket, stored, request)

        return self._submit(group_id, join)

    def sync(self, group_id: str, request: Sync) -> asyncio.Future[Synced | Refusal]:
        def sync(machine: GroupMachine, step: Step, ticket: Ticket[Synced], stored: str) -> None:
            machine.membership.sync(step, ticket, stored, request)

        return self._submit(group_id, sync)

    def heartbeat(self, group_id: str, caller: Caller) -> asyncio.Future[Refusal | None]:
        return self._run(
            group_id, lambda machine, step, id: machine.membership.heartbeat(step, id, caller), needs_name=True
        )

    def leave(self, group_id: str, leavers: Sequence[Caller]) -> asyncio.Future[list[Refusal | None] | Refusal]:
        return self._run(
            group_id, lambda machine, step, id: machine.membership.leave(step, id, leavers), needs_name=True
        )

    def consumer_heartbeat(self, group_id: str, request: Heartbeat) -> asyncio.Future[HeartbeatReply | Refusal]:
        def heartbeat(machine: GroupMachine, step: Step, stored: str) -> HeartbeatReply:
            return check_heartbeat(group_id, request) or machine.membership.consumer_heartbeat(step, stored, request)

        if not self.check_permit(group_id) and not all(map(request.may_describe, request.topic_names or ())):
            return refused(Refusal.TOPIC_AUTHORIZATION_FAILED)
        return self._run(group_id, heartbeat)

    def vet_commit(self, group_id: str, request: Commit) -> Coroutine[Any, Any, Refusal | None] | None:
        """What has to be waited for before `commit`, if other brokers have a say in it."""
        return None

    def commit(self, group_id: str, request: Commit) -> asyncio.Future[list[Refusal | None] | Refusal]:
        return self._run(group_id, GroupMachine.commit, request)

    def fetch(
        self, group_id: str, wanted: Sequence[TopicPartition] | None, caller: Caller | None = None
    ) -> asyncio.Future[dict[TopicPartition, OffsetValue] | Refusal]:
        return self._run(
            group_id, lambda machine, _, id: machine.authorize_fetch(id, caller) or machine.fetch(id, wanted)
        )

    def fetch_stable(
        self, group_id: str, wanted: Sequence[TopicPartition] | None, caller: Caller | None = None
    ) -> asyncio.Future[dict[TopicPartition, OffsetValue | None] | Refusal]:
        return self._run(
            group_id, lambda machine, _, id: machine.authorize_fetch(id, caller) or machine.fetch_stable(id, wanted)
        )

    def commit_in_transaction(
        self, group_id: str, request: Commit, producer: tuple[int, int], is_enrolled: Callable[[], bool]
    ) -> asyncio.Future[list[Refusal | None] | Refusal]:
        """`is_enrolled` is asked at the moment of the write."""

        def commit(machine: GroupMachine, step: Step, stored: str) -> list[Refusal | None] | Refusal:
            if not is_enrolled():
                return Refusal.INVALID_TXN_STATE
            return machine.commit_in_transaction(step, stored, request, producer)

        return self._run(group_id, commit, needs_name=True)

    def describe(self, group_id: str) -> asyncio.Future[GroupDescription | Refusal]:
        return self._run(group_id, lambda machine, _, id: machine.describe(id))

    def describe_consumers(self, group_id: str) -> asyncio.Future[ConsumerGroupDescription | Refusal]:
        return self._run(group_id, lambda machine, _, id: machine.describe_consumers(id), needs_name=True)

    def delete_offsets(
        self, group_id: str, partitions: Sequence[TopicPartition]
    ) -> asyncio.Future[list[Refusal | None] | Refusal]:
        return self._run(group_id, GroupMachine.delete_offsets, partitions, needs_name=True)

    def delete(self, group_id: str) -> asyncio.Future[Refusal | None]:
        return self._run(group_id, GroupMachine.delete)

    def list_groups(self) -> list[asyncio.Future[list[GroupListing] | Refusal]]:
        """One answer from each shard that this broker owns."""
        return [shard.run(self._list_own) for shard in self._shards if shard.is_owned]

    def _list_own(self, machine: GroupMachine, _: Step) -> list[GroupListing] | Refusal:
        own = []
        for listing in machine.list_groups():
            namespace, group_id = split_stored_id(listing.group_id)
            if namespace == self._namespace and self._permit(group_id):
                own.append(listing._replace(group_id=group_id))
        return own

    def _run(
        self,
        group_id: str,
        operation: Callable[[GroupMachine, Step, str, *Arguments], Reply | Refusal],
        *arguments: *Arguments,
        needs_name: bool = False,
    ) -> asyncio.Future[Reply | Refusal]:
        stored = self._stored_id(group_id, needs_name)
        if isinstance(stored, Refusal):
            return refused(stored)
        return shard_of(self._shards, stored).run(operation, stored, *arguments)

    def _submit(
        self, group_id: str, operation: Callable[[GroupMachine, Step, Ticket[Reply], str], None]
    ) -> asyncio.Future[Reply | Refusal]:
        stored = self._stored_id(group_id, needs_name=True)
        if isinstance(stored, Refusal):
            return refused(stored)
        return shard_of(self._shards, stored).submit(operation, stored)

    def _stored_id(self, group_id: str, needs_name: bool) -> str | Refusal:
        """Kafka lets the empty id hold offsets, for old clients whose default it was, but not members."""
        if refusal := self.check_permit(group_id):
            return refusal
        stored = stored_id(self._namespace, group_id)
        return stored if (group_id or not needs_name) and is_storable(stored) else Refusal.INVALID_GROUP_ID
