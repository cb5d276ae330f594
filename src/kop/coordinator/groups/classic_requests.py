"""How a classic group answers each request."""

from collections.abc import Callable, Sequence
from uuid import UUID

from kop.config.settings import Settings
from kop.coordinator.groups.classic_group import ClassicGroup
from kop.coordinator.groups.limits import MAX_PROTOCOLS
from kop.coordinator.groups.messages import (
    Caller,
    GroupDescription,
    GroupState,
    Join,
    JoinReply,
    MemberDescription,
    NotJoined,
    Sync,
    Synced,
)
from kop.coordinator.groups.roster import Member
from kop.coordinator.machine import Refusal, Step, Ticket
from kop.coordinator.schemas import is_storable

_MAX_MEMBER_ID_PREFIX = 1000


def check_join(settings: Settings, request: Join) -> Refusal | None:
    """The checks that need no group."""
    if not settings.group_min_session_timeout_ms <= request.session_timeout_ms <= settings.group_max_session_timeout_ms:
        return Refusal.INVALID_SESSION_TIMEOUT
    texts = (request.instance_id or "", request.client_id, request.protocol_type, *request.protocols)
    if len(request.protocols) > MAX_PROTOCOLS or not all(map(is_storable, texts)):
        return Refusal.INVALID_REQUEST
    return None


def admit(group: ClassicGroup, step: Step, request: Join, new_uuid: Callable[[], UUID]) -> Member | NotJoined:
    """Decides whether the join may go ahead, and returns the member as it would then be."""
    if _is_full_for(group, request.member_id):
        group.remove(step, request.member_id)
        if group.state is GroupState.PREPARING_REBALANCE:
            group.rebalance(step, "it is full")
        return NotJoined(Refusal.GROUP_MAX_SIZE_REACHED, "")
    if not _shares_a_protocol(group, request):
        return NotJoined(Refusal.INCONSISTENT_GROUP_PROTOCOL, request.member_id)
    previous = _previous_self(group, request)
    if isinstance(previous, Refusal):
        return NotJoined(previous, request.member_id)
    prefix = request.client_id if request.instance_id is None else request.instance_id
    # Kafka describes a member by the client that first joined as it, even after a static member's restart.
    origin = previous or request
    member = Member(
        request.member_id or f"{prefix[:_MAX_MEMBER_ID_PREFIX]}-{new_uuid()}",
        origin.instance_id,
        origin.client_id,
        origin.client_host,
        request.session_timeout_ms,
        request.rebalance_timeout_ms,
        request.protocols,
        previous.assignment if previous else b"",
    )
    refusal = group.roster.check_growth(member.size - (previous.size if previous else 0))
    return member if refusal is None else NotJoined(refusal, request.member_id)


def join(group: ClassicGroup, step: Step, ticket: Ticket[JoinReply], request: Join, member: Member) -> None:
    """Carries out a join that `admit` has let through."""
    previous = group.roster.get(member.id) or group.roster.static_member(member.instance_id)
    if previous is not None and previous.id == member.id:
        _rejoin(group, step, ticket, previous, member)
    elif previous is not None:
        _restart_static_member(group, step, ticket, request, previous, member)
    elif not request.member_id and request.instance_id is None and request.accepts_member_id_required:
        group.invite(step, member)
        step.answer(ticket, NotJoined(Refusal.MEMBER_ID_REQUIRED, member.id))
    else:
        group.protocol_type = request.protocol_type
        group.add(step, member)
        group.await_generation(step, member.id, ticket, f"{member.id!r} joined")


def sync(group: ClassicGroup, step: Step, ticket: Ticket[Synced], request: Sync) -> None:
    member = _current_member(group, request.caller)
    if isinstance(member, Refusal):
        step.answer(ticket, member)
    elif _differ(request.protocol_type, group.protocol_type) or _differ(request.protocol, group.protocol):
        step.answer(ticket, Refusal.INCONSISTENT_GROUP_PROTOCOL)
    elif group.state is GroupState.PREPARING_REBALANCE:
        step.answer(ticket, Refusal.REBALANCE_IN_PROGRESS)
    else:
        group.await_assignment(step, member.id, ticket)
        if group.state is GroupState.COMPLETING_REBALANCE and member.id == group.leader_id:
            group.assign(step, request.assignments)


def heartbeat(group: ClassicGroup, step: Step, caller: Caller) -> Refusal | None:
    member = _current_member(group, caller)
    if isinstance(member, Refusal):
        return member
    group.renew_session(step, member)
    return Refusal.REBALANCE_IN_PROGRESS if group.state is GroupState.PREPARING_REBALANCE else None


def leave(group: ClassicGroup, step: Step, leavers: Sequence[Caller]) -> list[Refusal | None]:
    outcomes = [_remove_leaver(group, step, leaver) for leaver in leavers]
    if None in outcomes and group.state is not GroupState.EMPTY:
        group.rebalance(step, "a member left")
    return outcomes


def authorize_commit(group: ClassicGroup, step: Step, caller: Caller) -> Refusal | None:
    """Anyone may commit for an empty group. A member's commit also counts as its heartbeat."""
    if group.state is GroupState.EMPTY and caller.generation < 0:
        return None
    member = _current_member(group, caller)
    if isinstance(member, Refusal):
        return member
    if group.state is GroupState.COMPLETING_REBALANCE:
        return Refusal.REBALANCE_IN_PROGRESS
    group.renew_session(step, member)
    return None


def authorize_transactional_commit(group: ClassicGroup, caller: Caller) -> Refusal | None:
    """A rebalance is no obstacle: the next owner of a partition waits for its offset to be stable."""
    if group.state is GroupState.EMPTY and caller.generation < 0:
        return None
    member = _current_member(group, caller)
    return member if isinstance(member, Refusal) else None


def describe(group: ClassicGroup) -> GroupDescription:
    is_stable = group.state is GroupState.STABLE
    members = [
        MemberDescription(
            member.id,
            member.instance_id,
            member.client_id,
            member.client_host,
            group.subscription_of(member) if is_stable else b"",
            member.assignment,
        )
        for member in group.roster
    ]
    return GroupDescription(group.state, group.protocol_type, (group.protocol or "") if is_stable else "", members)


def _is_full_for(group: ClassicGroup, member_id: str) -> bool:
    """In a rebalance the places go to the first to join, which is how a group shrinks to a lowered limit."""
    if group.state is GroupState.PREPARING_REBALANCE:
        return member_id not in group.joining and len(group.joining) >= group.settings.group_max_size
    return group.roster.get(member_id) is None and len(group.roster) >= group.settings.group_max_size


def _shares_a_protocol(group: ClassicGroup, request: Join) -> bool:
    if group.state is GroupState.EMPTY:
        return bool(request.protocol_type and request.protocols)
    return request.protocol_type == group.protocol_type and any(map(group.roster.all_support, request.protocols))


def _previous_self(group: ClassicGroup, request: Join) -> Member | Refusal | None:
    if not request.member_id:
        return group.roster.static_member(request.instance_id)
    if request.member_id in group.roster.invited:
        return None if request.instance_id is None else Refusal.UNKNOWN_SERVER_ERROR
    return group.roster.identify(request.member_id, request.instance_id)


def _rejoin(group: ClassicGroup, step: Step, ticket: Ticket[JoinReply], previous: Member, member: Member) -> None:
    """A member that only missed its answer gets it again. A stable leader joins to have partitions dealt anew."""
    is_unchanged = list(previous.protocols.items()) == list(member.protocols.items())
    is_stable_follower = group.state is GroupState.STABLE and member.id != group.leader_id
    if is_unchanged and (is_stable_follower or group.state is GroupState.COMPLETING_REBALANCE):
        step.answer(ticket, group.joined(member.id))
    else:
        group.roster.put(member)
        group.await_generation(step, member.id, ticket, f"{member.id!r} joined again")


def _restart_static_member(
    group: ClassicGroup, step: Step, ticket: Ticket[JoinReply], request: Join, previous: Member, member: Member
) -> None:
    old_leader_id = group.leader_id
    group.succeed(step, previous.id, member)
    if group.state is not GroupState.STABLE or group.roster.elect_protocol() != group.protocol:
        group.await_generation(step, member.id, ticket, f"the instance {member.instance_id!r} restarted")
        return
    group.store(step)
    joined = group.joined(member.id)
    if request.can_skip_assignment:
        step.answer(ticket, joined._replace(skip_assignment=member.id == group.leader_id))
    else:
        # Naming the old id as leader keeps an older client from making assignments that nobody would receive.
        step.answer(ticket, joined._replace(leader_id=old_leader_id, members=()))


def _remove_leaver(group: ClassicGroup, step: Step, leaver: Caller) -> Refusal | None:
    member_id = leaver.member_id
    if not member_id and (static := group.roster.static_member(leaver.instance_id)) is not None:
        member_id = static.id  # Administrators know only the instance id.
    if member_id not in group.roster.invited:
        member = group.roster.identify(member_id, leaver.instance_id)
        if isinstance(member, Refusal):
            return member
    group.remove(step, member_id)
    return None


def _current_member(group: ClassicGroup, caller: Caller) -> Member | Refusal:
    member = group.roster.identify(caller.member_id, caller.instance_id)
    if isinstance(member, Member) and caller.generation != group.generation:
        return Refusal.ILLEGAL_GENERATION
    return member


def _differ(claimed: str | None, actual: str | None) -> bool:
    return claimed is not None and actual is not None and claimed != actual
