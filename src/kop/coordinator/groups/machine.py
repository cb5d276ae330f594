"""All the groups of one partition of `__consumer_offsets`. Group ids here are the stored ones."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from uuid import UUID, uuid4

from kop.config.settings import Settings
from kop.coordinator.groups import classic_requests as classic
from kop.coordinator.groups.classic_group import ClassicGroup, PhaseTimer, SessionTimer
from kop.coordinator.groups.limits import GROUP_OVERHEAD, GroupQuotas
from kop.coordinator.groups.messages import (
    Caller,
    Commit,
    GroupDescription,
    GroupListing,
    GroupState,
    Join,
    JoinReply,
    NotJoined,
    Sync,
    Synced,
    TopicPartition,
)
from kop.coordinator.groups.offsets import Offsets, SweepTimer, TopicNamer
from kop.coordinator.machine import Refusal, Step, Ticket
from kop.coordinator.quota import Share
from kop.coordinator.schemas import (
    GroupKey,
    OffsetKey,
    OffsetValue,
    unpack_group_value,
    unpack_key,
    unpack_offset_value,
)
from kop.errors import MalformedError
from kop.records import Record
from kop.records.markers import Marker


class GroupMachine:
    def __init__(
        self, settings: Settings, quotas: GroupQuotas, topic_name: TopicNamer, new_uuid: Callable[[], UUID] = uuid4
    ) -> None:
        self._settings = settings
        self._new_uuid = new_uuid
        self._group_count = Share(quotas.groups)
        self._membership_memory = Share(quotas.membership)
        self._offset_memory = Share(quotas.offsets)
        self._groups: dict[str, ClassicGroup] = {}
        self._offsets = Offsets(settings, self._offset_memory, topic_name)

    def join(self, step: Step, ticket: Ticket[JoinReply], group_id: str, request: Join) -> None:
        refusal = classic.check_join(self._settings, request)
        if refusal is None and group_id not in self._groups:
            refusal = Refusal.UNKNOWN_MEMBER_ID if request.member_id else self._check_room(group_id)
        if refusal is not None:
            step.answer(ticket, refusal)
            return
        group = self._find_or_draft(group_id)
        member = classic.admit(group, step, request, self._new_uuid)
        if isinstance(member, NotJoined):
            step.answer(ticket, member)
            return
        if group_id not in self._groups:
            group.state_timestamp = step.now_ms
            self._keep(group)
            group.store(step)
        classic.join(group, step, ticket, request, member)

    def sync(self, step: Step, ticket: Ticket[Synced], group_id: str, request: Sync) -> None:
        classic.sync(self._find_or_draft(group_id), step, ticket, request)

    def heartbeat(self, step: Step, group_id: str, caller: Caller) -> Refusal | None:
        return classic.heartbeat(self._find_or_draft(group_id), step, caller)

    def leave(self, step: Step, group_id: str, leavers: Sequence[Caller]) -> list[Refusal | None]:
        return classic.leave(self._find_or_draft(group_id), step, leavers)

    def commit(self, step: Step, group_id: str, request: Commit) -> list[Refusal | None] | Refusal:
        """A commit from outside any generation makes its group, which has no record but its offsets."""
        group = self._find_or_draft(group_id)
        if group_id in self._groups:
            refusal = classic.authorize_commit(group, step, request.caller)
        else:
            refusal = self._check_room(group_id) if request.caller.generation < 0 else Refusal.GROUP_ID_NOT_FOUND
        outcomes = refusal or self._offsets.commit(step, group_id, request)
        if step.records:
            self._keep(group)
        return outcomes

    def fetch(self, group_id: str, wanted: Iterable[TopicPartition] | None) -> dict[TopicPartition, OffsetValue]:
        return self._offsets.fetch(group_id, wanted)

    def commit_in_transaction(
        self, step: Step, group_id: str, request: Commit, producer: tuple[int, int]
    ) -> list[Refusal | None] | Refusal:
        """The offsets count once the transaction commits. Clients before KIP-447 do not say which member they are."""
        group, caller = self._find_or_draft(group_id), request.caller
        if group_id not in self._groups:
            refusal = self._check_room(group_id) if caller.generation < 0 else Refusal.GROUP_ID_NOT_FOUND
        else:
            refusal = None if caller == Caller() else classic.authorize_transactional_commit(group, caller)
        step.producer = producer
        outcomes = refusal or self._offsets.commit(step, group_id, request)
        if step.records:
            self._keep(group)
        return outcomes

    def end_transaction(self, step: Step, marker: Marker) -> None:
        step.marker = marker
        self.replay_marker(marker.producer_id, marker.commit)

    def fetch_stable(
        self, group_id: str, wanted: Iterable[TopicPartition] | None
    ) -> dict[TopicPartition, OffsetValue | None]:
        """As `fetch`, with None wherever an open transaction holds an offset."""
        found = self.fetch(group_id, wanted)
        unstable = self._offsets.pending(group_id).intersection(found if wanted is None else wanted)
        return {**found, **dict.fromkeys(unstable)}

    def replay_pending(self, record: Record, producer_id: int) -> None:
        key = unpack_key(record.key)
        if not isinstance(key, OffsetKey) or record.value is None:
            raise MalformedError("a transaction holds something other than an offset")
        self._keep(self._find_or_draft(key.group_id))
        self._offsets.apply_pending(key, unpack_offset_value(record.value), producer_id)

    def replay_marker(self, producer_id: int, commit: bool) -> None:
        self._offsets.end_transaction(producer_id, commit)

    def describe(self, group_id: str) -> GroupDescription | Refusal:
        group = self._groups.get(group_id)
        return Refusal.GROUP_ID_NOT_FOUND if group is None else classic.describe(group)

    def list_groups(self) -> list[GroupListing]:
        return [GroupListing(group.id, "classic", group.state, group.protocol_type) for group in self._groups.values()]

    def delete(self, step: Step, group_id: str) -> Refusal | None:
        group = self._groups.get(group_id)
        if group is None:
            return Refusal.GROUP_ID_NOT_FOUND
        if group.state is not GroupState.EMPTY:
            return Refusal.NON_EMPTY_GROUP
        for member_id in list(group.roster.invited):
            group.remove(step, member_id)
        self._offsets.delete_group(step, group_id)
        step.write(GroupKey(group_id).pack(), None)
        self._forget(group_id)
        return None

    def topic_deleted(self, step: Step) -> None:
        self._offsets.start_sweep(step)

    def replay(self, record: Record) -> None:
        key, value = unpack_key(record.key), record.value
        if value is not None:
            self._keep(self._find_or_draft(key.group_id))
        match key:
            case OffsetKey():
                self._offsets.apply(key, None if value is None else unpack_offset_value(value))
            case GroupKey() if value is not None:
                self._groups[key.group_id].restore(unpack_group_value(value))
            case GroupKey():
                self._forget(key.group_id)

    def resume(self, step: Step) -> None:
        for group in self._groups.values():
            group.resume(step)
        self._offsets.start_sweep(step)

    def expire(self, step: Step, timer: Hashable) -> None:
        match timer:
            case SessionTimer(group_id, member_id):
                self._groups[group_id].expire_session(step, member_id)
            case PhaseTimer(group_id):
                self._groups[group_id].expire_phase(step)
            case SweepTimer():
                self._offsets.sweep(step)

    def discard(self) -> None:
        for share in (self._group_count, self._membership_memory, self._offset_memory):
            share.give_back()

    def _find_or_draft(self, group_id: str) -> ClassicGroup:
        """A group that does not exist behaves as an empty one, and comes to exist only through `_keep`."""
        return self._groups.get(group_id) or ClassicGroup(group_id, self._settings, self._membership_memory)

    def _check_room(self, group_id: str) -> Refusal | None:
        has_room = self._group_count.has_room(1) and self._membership_memory.has_room(GROUP_OVERHEAD + len(group_id))
        return None if has_room else Refusal.POLICY_VIOLATION

    def _keep(self, group: ClassicGroup) -> None:
        if group.id not in self._groups:
            self._groups[group.id] = group
            self._group_count.add(1)
            self._membership_memory.add(GROUP_OVERHEAD + len(group.id))

    def _forget(self, group_id: str) -> None:
        if (group := self._groups.pop(group_id, None)) is not None:
            group.roster.clear()
            self._group_count.add(-1)
            self._membership_memory.add(-GROUP_OVERHEAD - len(group_id))
