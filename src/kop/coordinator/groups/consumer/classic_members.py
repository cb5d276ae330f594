"""How a consumer group answers members that speak the classic protocol.

Nobody leads and nothing waits: a member's generation is its epoch, its join stands for a heartbeat that reports what it
owns, and it is told to join again whenever it can move towards its target.
"""

from collections.abc import Sequence

from kop.coordinator.consumer_schemas import ClassicProfile, Phase, Profile
from kop.coordinator.groups.classic_payloads import CONSUMER, pack_assignment, read_subscription
from kop.coordinator.groups.consumer.group import ConsumerGroup
from kop.coordinator.groups.messages import Caller, Join, Joined, JoinReply, NotJoined, Sync, Synced
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.schemas import is_storable
from kop.errors import MalformedError


def join(group: ConsumerGroup, step: Step, request: Join, member_id: str) -> JoinReply | Refusal:
    """`member_id` is the request's, or a new one if it has none."""
    if not is_storable(member_id):
        return Refusal.UNKNOWN_MEMBER_ID
    records = group.records
    is_shared = any(records.classic_protocols[name] == records.classic_count for name in request.protocols)
    if request.protocol_type != CONSUMER or not is_shared:
        return Refusal.INCONSISTENT_GROUP_PROTOCOL
    try:
        # A return to the classic protocol may elect any of them, so each must be readable.
        subscription, *_ = [
            read_subscription(data, group.topics, request.may_describe) for data in request.protocols.values()
        ]
    except MalformedError:
        return Refusal.INCONSISTENT_GROUP_PROTOCOL
    profile = Profile(
        instance_id=request.instance_id,
        rack_id=subscription.rack_id,
        client_id=request.client_id,
        client_host=request.client_host,
        topic_names=subscription.topic_names,
        rebalance_timeout_ms=request.rebalance_timeout_ms,
        classic=ClassicProfile(request.session_timeout_ms, request.protocols),
    )
    if (refusal := group.check_room(member_id, profile)) is not None:
        return refusal
    if request.instance_id is None:
        if not request.member_id and request.accepts_member_id_required:
            return NotJoined(Refusal.MEMBER_ID_REQUIRED, member_id)
    elif request.member_id:
        if isinstance(known := group.identify(member_id, request.instance_id), Refusal):
            return known
    elif (predecessor := group.static_member(request.instance_id)) is not None:
        group.succeed(step, predecessor, member_id)
    resubscribed = group.update(step, member_id, profile)
    if not group.has_only_classic_members:
        group.assign(step, at_once=True)
    progress = group.reconcile(step, member_id, subscription.owned, resubscribed)
    group.renew_session(step, member_id)
    group.cancel_deadline(step, member_id)
    group.start_deadline(step, member_id)
    return Joined(member_id, progress.epoch, CONSUMER, next(iter(request.protocols)), leader_id="")


def sync(group: ConsumerGroup, step: Step, request: Sync) -> Synced | Refusal:
    member_id = request.caller.member_id
    if isinstance(classic := _current_member(group, request.caller), Refusal):
        return classic
    protocol, subscription = next(iter(classic.protocols.items()))
    if request.protocol_type not in (None, CONSUMER) or request.protocol not in (None, protocol):
        return Refusal.INCONSISTENT_GROUP_PROTOCOL
    progress = group.progress_of(member_id)
    # A member that must give up partitions learns which from this answer.
    if progress.epoch < group.records.target_epoch.epoch and progress.phase is not Phase.REVOKING:
        return _tell_to_join(group, step, member_id)
    if member_id not in group.told_to_join:
        group.cancel_deadline(step, member_id)
    group.renew_session(step, member_id)
    return Synced(CONSUMER, protocol, pack_assignment(progress.assigned, subscription, group.topics))


def heartbeat(group: ConsumerGroup, step: Step, caller: Caller) -> Refusal | None:
    if isinstance(classic := _current_member(group, caller), Refusal):
        return classic
    group.renew_session(step, caller.member_id)
    progress = group.progress_of(caller.member_id)
    can_move = progress.epoch < group.records.target_epoch.epoch or progress.phase is Phase.REVOKING
    if not can_move and progress.phase is Phase.AWAITING_RELEASE:
        awaited = group.target_of(caller.member_id) - progress.assigned.keys()
        can_move = not any(where in group.records.held for where in awaited)
    return _tell_to_join(group, step, caller.member_id) if can_move else None


def leave(group: ConsumerGroup, step: Step, leavers: Sequence[Caller]) -> list[Refusal | None]:
    """Administrators use this for members of either protocol, and know only the instance id of a static one."""
    outcomes: list[Refusal | None] = []
    for leaver in leavers:
        member_id = leaver.member_id or group.static_member(leaver.instance_id) or ""
        known = group.identify(member_id, leaver.instance_id)
        if not isinstance(known, Refusal):
            group.remove(step, member_id, "left")
        outcomes.append(known if isinstance(known, Refusal) else None)
    return outcomes


def _current_member(group: ConsumerGroup, caller: Caller) -> ClassicProfile | Refusal:
    if isinstance(profile := group.identify(caller.member_id, caller.instance_id), Refusal):
        return profile
    if profile.classic is None:
        return Refusal.UNKNOWN_MEMBER_ID
    is_current = caller.generation == group.progress_of(caller.member_id).epoch
    return profile.classic if is_current else Refusal.ILLEGAL_GENERATION


def _tell_to_join(group: ConsumerGroup, step: Step, member_id: str) -> Refusal:
    if member_id not in group.told_to_join:
        group.told_to_join.add(member_id)
        group.start_deadline(step, member_id)
    return Refusal.REBALANCE_IN_PROGRESS
