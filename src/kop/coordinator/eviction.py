"""Clears the groups and transactional ids out of a namespace that is being deleted."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kop.broker.ownership.contract import BrokerInfo
from kop.broker.peers.calls import Peers
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.groups.messages import GroupState
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.names import split_stored_id
from kop.coordinator.runtime import M, Shard
from kop.coordinator.transactions.machine import TransactionMachine
from kop.coordinator.transactions.state import Status
from kop.errors import InUseError, StorageError
from kop.names import Namespace
from kop.system.tasks import for_each

_CLEAR = "coordinators.clear"


class Eviction:
    def __init__(
        self,
        peers: Peers,
        owner_of: Callable[[int], BrokerInfo],
        groups: Sequence[Shard[GroupMachine]],
        ids: Sequence[Shard[TransactionMachine]],
    ) -> None:
        self._peers = peers
        self._owner_of = owner_of
        self._groups = groups
        self._ids = ids
        peers.serve(_CLEAR, self._clear)

    async def evict(self, namespace: Namespace) -> None:
        """Looks at every shard, on every broker, before it removes anything, so that a refusal loses no offsets."""

        async def clear(removing: bool, index: int) -> None:
            await self._peers.call(self._owner_of(index), _CLEAR, (namespace, index, removing))

        for removing in (False, True):
            await for_each(range(len(self._groups)), partial(clear, removing))

    async def _clear(self, request: Any) -> None:
        parts, index, removing = request
        namespace = Namespace(*parts)
        if not await _on(self._groups[index], partial(_clear_groups, namespace, removing)):
            raise InUseError(f"The namespace {str(namespace)!r} has a group with members: stop its consumers.")
        if not await _on(self._ids[index], partial(_clear_transactional_ids, namespace, removing)):
            raise InUseError(f"The namespace {str(namespace)!r} has an open transaction: let it end or time out.")


async def _on(shard: Shard[M], clear: Callable[[M, Step], bool]) -> bool:
    outcome = await shard.run(clear)
    if isinstance(outcome, Refusal):
        raise StorageError("A coordinator is not available, so the namespace cannot be cleared.")
    return outcome


def _clear_groups(namespace: Namespace, removing: bool, machine: GroupMachine, step: Step) -> bool:
    groups = [each for each in machine.list_groups() if split_stored_id(each.group_id)[0] == namespace]
    are_idle = all(group.state is GroupState.EMPTY for group in groups)
    if are_idle and removing:
        for group in groups:
            machine.delete(step, group.group_id)
    return are_idle


def _clear_transactional_ids(namespace: Namespace, removing: bool, machine: TransactionMachine, step: Step) -> bool:
    statuses = {key: status for key, _, status, _ in machine.list_all() if split_stored_id(key)[0] == namespace}
    are_idle = not any(status is Status.ONGOING or status.is_ending for status in statuses.values())
    if are_idle and removing:
        for transactional_id in statuses:
            machine.delete(step, transactional_id)
    return are_idle
