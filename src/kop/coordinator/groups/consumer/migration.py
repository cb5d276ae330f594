"""Carries members from a group of one protocol to a group of the other. They keep their ids and their partitions."""

from collections.abc import Sequence
from typing import NamedTuple

from kop.coordinator.consumer_schemas import ClassicProfile, Epoch, Kind, Profile, Progress, Target, TopicPartition
from kop.coordinator.groups.classic_group import ClassicGroup
from kop.coordinator.groups.classic_payloads import CONSUMER, pack_assignment, read_assignment, read_subscription
from kop.coordinator.groups.consumer.group import ConsumerGroup
from kop.coordinator.groups.consumer.messages import Heartbeat, Refused
from kop.coordinator.groups.consumer.records import FIRST_EPOCH, size_of
from kop.coordinator.groups.consumer.requests import explained, updated_profile
from kop.coordinator.groups.directory import TopicDirectory
from kop.coordinator.groups.messages import GroupState
from kop.coordinator.groups.roster import Member
from kop.coordinator.machine import Refusal, Step
from kop.errors import MalformedError


class Migrant(NamedTuple):
    member_id: str
    profile: Profile
    partitions: frozenset[TopicPartition]


def plan_upgrade(old: ClassicGroup, topics: TopicDirectory, joiner: Heartbeat) -> list[Migrant] | Refused:
    """Changes nothing, so that a join that is refused leaves the group classic."""
    if old.roster and old.protocol_type != CONSUMER:
        return _cannot_upgrade("its members are not consumers")

    def permit(name: str) -> bool:
        """Nobody has checked the names that classic members wrote. The joiner answers for those with a namespace."""
        return "/" not in name or joiner.may_describe(name)

    migrants, taken = [], set[TopicPartition]()
    for member in old.roster:
        try:
            subscriptions = {name: read_subscription(data, topics, permit) for name, data in member.protocols.items()}
            assignment = read_assignment(member.assignment, topics, permit)
        except MalformedError:
            return _cannot_upgrade("a member's subscription or assignment cannot be read")
        if assignment.has_user_data:
            return _cannot_upgrade("its assignor sends data of its own")
        subscription = subscriptions.get(old.protocol or "") or next(iter(subscriptions.values()))
        profile = Profile(
            instance_id=member.instance_id,
            rack_id=subscription.rack_id,
            client_id=member.client_id,
            client_host=member.client_host,
            topic_names=subscription.topic_names,
            rebalance_timeout_ms=member.rebalance_timeout_ms,
            classic=ClassicProfile(member.session_timeout_ms, member.protocols),
        )
        migrants.append(Migrant(member.id, profile, assignment.partitions - taken))
        taken |= assignment.partitions
    replaced = old.roster.static_member(joiner.instance_id) or old.roster.get(joiner.member_id)
    if replaced is None and len(old.roster) >= old.settings.group_max_size:
        return explained(Refusal.GROUP_MAX_SIZE_REACHED)
    size = size_of(joiner.member_id, updated_profile(Profile(), joiner))
    size += sum(size_of(name, profile) + size_of(name, Target(owned)) for name, profile, owned in migrants)
    refusal = old.roster.check_growth(size - sum(member.size for member in old.roster))
    return migrants if refusal is None else explained(refusal)


def upgrade(new: ConsumerGroup, step: Step, migrants: Sequence[Migrant], generation: int) -> None:
    for member_id, profile, partitions in migrants:
        progress = Progress(generation, generation, assigned=dict.fromkeys(partitions, generation))
        new.records.write(step, Kind.PROFILE, member_id, profile)
        new.records.write(step, Kind.TARGET, member_id, Target(partitions))
        new.records.write(step, Kind.PROGRESS, member_id, progress)
    epoch = max(generation if migrants else 0, FIRST_EPOCH.epoch)
    new.records.write(step, Kind.GROUP_EPOCH, "", Epoch(epoch, new.read_topics()))
    new.records.write(step, Kind.TARGET_EPOCH, "", Epoch(epoch))
    new.resume(step)


def downgrade(old: ConsumerGroup, new: ClassicGroup, step: Step) -> None:
    """Fills `new` from a group that has only classic members. The caller stores it, once `old` is erased."""
    for member_id, profile in old.members.items():
        assert profile.classic is not None
        session_timeout_ms, protocols = profile.classic
        assignment = pack_assignment(old.progress_of(member_id).assigned, next(iter(protocols.values())), old.topics)
        names = (member_id, profile.instance_id, profile.client_id, profile.client_host)
        new.roster.put(Member(*names, session_timeout_ms, profile.rebalance_timeout_ms, protocols, assignment))
    new.state, new.state_timestamp = GroupState.STABLE, step.now_ms
    new.protocol_type, new.protocol = CONSUMER, new.roster.elect_protocol()
    new.generation = old.records.target_epoch.epoch
    # A group without a leader rebalances when it resumes, so that this is not forgotten in a restart.
    new.leader_id = next(iter(old.members)) if old.state is GroupState.STABLE else None


def _cannot_upgrade(reason: str) -> Refused:
    return Refused(Refusal.GROUP_ID_NOT_FOUND, f"The classic group cannot become a consumer group: {reason}.")
