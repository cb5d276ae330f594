"""The life of a classic group: its states, the requests that wait in them, and the timers that end them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from kop.config.settings import Settings
from kop.coordinator.groups.messages import GroupState, Joined, JoinReply, NotJoined, Subscriber, Synced
from kop.coordinator.groups.roster import Member, Roster
from kop.coordinator.machine import Refusal, Step, Ticket
from kop.coordinator.quota import Account
from kop.coordinator.schemas import GroupKey, GroupValue, MemberValue

log = logging.getLogger(__name__)

NEW_MEMBER_JOIN_TIMEOUT_MS = 300_000
"""A client that gives up on its first join comes back under a new id, so the first must not wait for ever."""
_MIN_LEADERLESS_WAIT_MS = 1000  # That wait repeats, so a rebalance timeout of zero would make it spin.


class SessionTimer(NamedTuple):
    """The only timer that is a tuple, and so equals no other. Every commit and heartbeat hashes one."""

    group_id: str
    member_id: str


@dataclass(frozen=True, slots=True)
class PhaseTimer:
    """Ends the wait for joins while a rebalance is being prepared, and after that the wait for syncs."""

    group_id: str


@dataclass(slots=True)
class _InitialDelay:
    """An empty group waits for as long as members keep arriving, so that they share one rebalance (KIP-134)."""

    remaining_ms: int
    has_newcomer: bool = False


class ClassicGroup:
    """Only finished generations are stored. Sessions, invitations and a rebalance under way are in memory only."""

    def __init__(self, group_id: str, settings: Settings, memory: Account) -> None:
        self.id = group_id
        self.settings = settings
        self.roster = Roster(memory)
        self.state = GroupState.EMPTY
        self.state_timestamp = -1
        self.generation = 0
        self.protocol_type = ""
        self.protocol: str | None = None
        self.leader_id: str | None = None
        self.joining: dict[str, Ticket[JoinReply]] = {}
        self._syncing: dict[str, Ticket[Synced]] = {}
        self._unsynced: set[str] = set()
        self._newcomers: set[str] = set()
        self._initial_delay: _InitialDelay | None = None

    def restore(self, value: GroupValue) -> None:
        self.state = GroupState.STABLE if value.members else GroupState.EMPTY
        self.protocol_type, self.generation, self.protocol, self.leader_id, self.state_timestamp, _ = value
        self.roster.clear()
        for stored in value.members:
            self.roster.put(
                Member(
                    stored.member_id,
                    stored.instance_id,
                    stored.client_id,
                    stored.client_host,
                    stored.session_timeout_ms,
                    stored.rebalance_timeout_ms,
                    {value.protocol or "": stored.subscription},
                    stored.assignment,
                )
            )

    def store(self, step: Step) -> None:
        members = tuple(
            MemberValue(
                member.id,
                member.instance_id,
                member.client_id,
                member.client_host,
                member.rebalance_timeout_ms,
                member.session_timeout_ms,
                self.subscription_of(member),
                member.assignment,
            )
            for member in self.roster
        )
        value = GroupValue(
            self.protocol_type, self.generation, self.protocol, self.leader_id, self.state_timestamp, members
        )
        step.write(GroupKey(self.id).pack(), value.pack())

    def resume(self, step: Step) -> None:
        for member in self.roster:
            self.renew_session(step, member)
        if len(self.roster) > self.settings.group_max_size:
            self.rebalance(step, "it has more members than groupMaxSize")
        elif self.roster and self.leader_id is None:
            self.rebalance(step, "it has come from the consumer protocol with partitions to deal out")

    def dissolve(self, step: Step) -> None:
        """Sends waiting members to join again, and stops every timer."""
        for member_id, ticket in self.joining.items():
            step.answer(ticket, NotJoined(Refusal.REBALANCE_IN_PROGRESS, member_id))
        self.joining.clear()
        self._answer_syncs(step, Refusal.REBALANCE_IN_PROGRESS)
        for member_id in [*self.roster.invited, *(member.id for member in self.roster)]:
            self.remove(step, member_id)
        step.cancel(PhaseTimer(self.id))

    def subscription_of(self, member: Member) -> bytes:
        return member.protocols[self.protocol or ""]

    def joined(self, member_id: str) -> Joined:
        """The current generation, as this member is told of it."""
        members = []
        if member_id == self.leader_id:
            members = [Subscriber(each.id, each.instance_id, self.subscription_of(each)) for each in self.roster]
        return Joined(member_id, self.generation, self.protocol_type, self.protocol, self.leader_id, members)

    def renew_session(self, step: Step, member: Member) -> None:
        step.schedule(SessionTimer(self.id, member.id), member.session_timeout_ms)

    def invite(self, step: Step, member: Member) -> None:
        self.roster.invite(member.id)
        self.renew_session(step, member)

    def add(self, step: Step, member: Member) -> None:
        self.roster.put(member)
        self.leader_id = self.leader_id or member.id
        self._newcomers.add(member.id)
        if self._initial_delay is not None:
            self._initial_delay.has_newcomer = True
        step.schedule(SessionTimer(self.id, member.id), NEW_MEMBER_JOIN_TIMEOUT_MS)

    def succeed(self, step: Step, old_id: str, member: Member) -> None:
        """Gives a static member's place to its new instance, and fences the old one."""
        was_leader, was_unsynced = old_id == self.leader_id, old_id in self._unsynced
        self.remove(step, old_id, fenced=True)
        self.roster.put(member)
        self.renew_session(step, member)
        if was_leader:
            self.leader_id = member.id
        if was_unsynced:
            self._unsynced.add(member.id)

    def remove(self, step: Step, member_id: str, *, fenced: bool = False) -> None:
        """Forgets a member or an invitation. The caller sees to the rebalance."""
        refusal = Refusal.FENCED_INSTANCE_ID if fenced else Refusal.UNKNOWN_MEMBER_ID
        if (join := self.joining.pop(member_id, None)) is not None:
            step.answer(join, NotJoined(refusal, member_id if fenced else ""))
        if (sync := self._syncing.pop(member_id, None)) is not None:
            step.answer(sync, refusal)
        step.cancel(SessionTimer(self.id, member_id))
        self.roster.remove(member_id)
        self._unsynced.discard(member_id)
        self._newcomers.discard(member_id)
        if member_id == self.leader_id:
            self.leader_id = next((member.id for member in self.roster), None)

    def await_generation(self, step: Step, member_id: str, ticket: Ticket[JoinReply], reason: str) -> None:
        if (superseded := self.joining.get(member_id)) is not None:
            step.answer(superseded, Refusal.REBALANCE_IN_PROGRESS)
        self.joining[member_id] = ticket
        self.rebalance(step, reason)

    def await_assignment(self, step: Step, member_id: str, ticket: Ticket[Synced]) -> None:
        self._unsynced.discard(member_id)
        if self.state is GroupState.STABLE:
            step.answer(ticket, self._synced(member_id))
            return
        if (superseded := self._syncing.get(member_id)) is not None:
            step.answer(superseded, Refusal.REBALANCE_IN_PROGRESS)
        self._syncing[member_id] = ticket

    def assign(self, step: Step, assignments: Mapping[str, bytes]) -> None:
        growth = sum(len(assignments.get(member.id, b"")) - len(member.assignment) for member in self.roster)
        if self.roster.check_growth(growth) is not None:
            self._answer_syncs(step, Refusal.UNKNOWN_SERVER_ERROR)  # As Kafka does when its record is too large.
            self.rebalance(step, "its assignments are too large to store")
            return
        self._set_assignments(assignments)
        self._enter(step, GroupState.STABLE)
        self.store(step)
        self._answer_syncs(step, None)
        self._report(step, f"is stable in generation {self.generation} with {len(self.roster)} members")

    def rebalance(self, step: Step, reason: str) -> None:
        """Starts a rebalance unless one is being prepared, and ends the wait for joins if none is missing."""
        if self.state is not GroupState.PREPARING_REBALANCE:
            self._prepare(step)
            self._report(step, f"rebalances after generation {self.generation}, because {reason}")
        if self._initial_delay is None and self._all_have_joined():
            self._next_generation(step)

    def expire_session(self, step: Step, member_id: str) -> None:
        was_member = self.roster.get(member_id) is not None
        if member_id not in self._newcomers and (member_id in self.joining or member_id in self._syncing):
            return  # It is waiting for us. Its session starts again with our answer.
        self.remove(step, member_id)
        if self.state is GroupState.PREPARING_REBALANCE:
            if self._all_have_joined():
                self._next_generation(step)
        elif was_member:
            self.rebalance(step, f"the session of {member_id!r} expired")

    def expire_phase(self, step: Step) -> None:
        delay = self._initial_delay
        if delay is not None and delay.has_newcomer and delay.remaining_ms > 0:
            delay_ms = min(self.settings.group_initial_rebalance_delay_ms, delay.remaining_ms)
            self._initial_delay = _InitialDelay(delay.remaining_ms - delay_ms)
            step.schedule(PhaseTimer(self.id), delay_ms)
        elif self.state is GroupState.PREPARING_REBALANCE:
            self._next_generation(step)
        elif self._unsynced:
            for member_id in sorted(self._unsynced):
                self.remove(step, member_id)
            self.rebalance(step, "not every member asked for its assignment in time")

    def _prepare(self, step: Step) -> None:
        timeout_ms = self.roster.rebalance_timeout_ms()
        if self.state is GroupState.EMPTY:
            delay_ms = self.settings.group_initial_rebalance_delay_ms
            self._initial_delay = _InitialDelay(timeout_ms - delay_ms)
            timeout_ms = delay_ms
        elif self.state is GroupState.COMPLETING_REBALANCE:
            self._set_assignments({})
            self._answer_syncs(step, Refusal.REBALANCE_IN_PROGRESS)
        self._unsynced.clear()
        self._enter(step, GroupState.PREPARING_REBALANCE)
        step.schedule(PhaseTimer(self.id), timeout_ms)

    def _all_have_joined(self) -> bool:
        return len(self.joining) == len(self.roster) and not self.roster.invited

    def _next_generation(self, step: Step) -> None:
        self._initial_delay = None
        # A static member that is absent keeps its place until its session expires (KIP-345).
        for absent in [each for each in self.roster if each.id not in self.joining and each.instance_id is None]:
            self.remove(step, absent.id)
        if not self.roster:
            self._become_empty(step)
            return
        if not self.joining:  # Nobody is here to lead.
            step.schedule(PhaseTimer(self.id), max(self.roster.rebalance_timeout_ms(), _MIN_LEADERLESS_WAIT_MS))
            return
        step.schedule(PhaseTimer(self.id), self.roster.rebalance_timeout_ms())
        if self.leader_id not in self.joining:
            self.leader_id = next(iter(self.joining))
        self.generation += 1
        self.protocol = self.roster.elect_protocol()
        self._enter(step, GroupState.COMPLETING_REBALANCE)
        for member_id, ticket in self.joining.items():
            step.answer(ticket, self.joined(member_id))
        self.joining.clear()
        self._newcomers.clear()
        for member in self.roster:
            self._unsynced.add(member.id)
            self.renew_session(step, member)

    def _become_empty(self, step: Step) -> None:
        step.cancel(PhaseTimer(self.id))
        self.generation += 1
        self.protocol = None
        self._enter(step, GroupState.EMPTY)
        self.store(step)
        self._report(step, f"is empty in generation {self.generation}")

    def _set_assignments(self, assignments: Mapping[str, bytes]) -> None:
        for member in list(self.roster):
            self.roster.put(replace(member, assignment=assignments.get(member.id, b"")))

    def _answer_syncs(self, step: Step, refusal: Refusal | None) -> None:
        for member_id, ticket in self._syncing.items():
            step.answer(ticket, refusal or self._synced(member_id))
            self.renew_session(step, self.roster[member_id])
        self._syncing.clear()

    def _synced(self, member_id: str) -> Synced:
        return Synced(self.protocol_type, self.protocol, self.roster[member_id].assignment)

    def _enter(self, step: Step, state: GroupState) -> None:
        self.state, self.state_timestamp = state, step.now_ms

    def _report(self, step: Step, news: str) -> None:
        step.effects.append(partial(log.info, "The group %r %s", self.id, news))
