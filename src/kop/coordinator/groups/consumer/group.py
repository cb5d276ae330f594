"""The life of a consumer group.

A change of members, subscriptions or topics raises the group's epoch. The assignor then makes a target for that epoch,
and each member moves towards its part at the pace of its own heartbeats.
"""

import hashlib
import logging
from collections.abc import Hashable, Set
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from kop.config.settings import Settings
from kop.coordinator.consumer_schemas import Epoch, Kind, Matches, Phase, Profile, Progress, Target, TopicPartition
from kop.coordinator.groups.classic_group import SessionTimer
from kop.coordinator.groups.classic_payloads import CONSUMER
from kop.coordinator.groups.consumer.assignors import ASSIGNORS, DEFAULT_ASSIGNOR, Candidate
from kop.coordinator.groups.consumer.patterns import Scan
from kop.coordinator.groups.consumer.reconciliation import has_reached, next_progress
from kop.coordinator.groups.consumer.records import GroupRecords, size_of
from kop.coordinator.groups.directory import TopicDirectory, TopicShape
from kop.coordinator.groups.limits import PARTITION_OVERHEAD
from kop.coordinator.groups.messages import GroupState
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.names import Permit
from kop.coordinator.quota import Account

log = logging.getLogger(__name__)

_PAUSE_BETWEEN_SLICES_MS = 1


@dataclass(frozen=True, slots=True)
class RebalanceTimer:
    """Ends the wait for a member to give up partitions, or for a classic member to join or to sync."""

    group_id: str
    member_id: str


@dataclass(frozen=True, slots=True)
class ScanTimer:
    """Carries on the matching of the group's patterns."""

    group_id: str


class ConsumerGroup:
    protocol_type = CONSUMER

    def __init__(self, group_id: str, settings: Settings, memory: Account, topics: TopicDirectory) -> None:
        self.id = group_id
        self.settings = settings
        self.topics = topics
        self.records = GroupRecords(group_id, memory)
        self.members = self.records.profiles
        self.told_to_join: set[str] = set()
        """Classic members whose time to join again is running."""
        self._shapes: dict[str, TopicShape] = {}
        self._topics_version: Hashable = None
        self._unmatched: dict[str, None] = {}  # Patterns that await a scan, in order.
        self._permits: dict[str, Permit] = {}  # For each pattern, that of the last member to be heard with it.
        self._scan: Scan | None = None

    @property
    def state(self) -> GroupState:
        target_epoch = self.records.target_epoch.epoch
        if not self.members:
            return GroupState.EMPTY
        if self.records.group_epoch.epoch > target_epoch:
            return GroupState.ASSIGNING
        is_stable = all(has_reached(self.progress_of(member_id), target_epoch) for member_id in self.members)
        return GroupState.STABLE if is_stable else GroupState.RECONCILING

    @property
    def assignor(self) -> str:
        """The one that most members ask for. The default wins a tie."""
        votes = self.records.assignor_votes
        return max(ASSIGNORS, key=lambda name: (votes[name], name == DEFAULT_ASSIGNOR))

    @property
    def has_only_classic_members(self) -> bool:
        return 0 < self.records.classic_count == len(self.members)

    def progress_of(self, member_id: str) -> Progress:
        return self.records.progress.get(member_id, Progress())

    def target_of(self, member_id: str) -> frozenset[TopicPartition]:
        return self.records.targets.get(member_id, Target()).partitions

    def static_member(self, instance_id: str | None) -> str | None:
        return None if instance_id is None else self.records.by_instance.get(instance_id)

    def identify(self, member_id: str, instance_id: str | None) -> Profile | Refusal:
        known_id = member_id if instance_id is None else self.static_member(instance_id)
        if known_id is None or known_id not in self.members:
            return Refusal.UNKNOWN_MEMBER_ID
        return self.members[member_id] if known_id == member_id else Refusal.FENCED_INSTANCE_ID

    def check_room(self, member_id: str, profile: Profile) -> Refusal | None:
        replaced_id = self.static_member(profile.instance_id) or member_id
        if replaced_id not in self.members and len(self.members) >= self.settings.group_max_size:
            return Refusal.GROUP_MAX_SIZE_REACHED
        return self.records.check_profile(member_id, profile, replaced_id)

    def resume(self, step: Step) -> None:
        for member_id, profile in self.members.items():
            self.renew_session(step, member_id)
            if profile.classic is None and self.progress_of(member_id).phase is Phase.REVOKING:
                self.start_deadline(step, member_id)

    def cancel_timers(self, step: Step) -> None:
        step.cancel(ScanTimer(self.id))
        for member_id in self.members:
            step.cancel(SessionTimer(self.id, member_id))
            self.cancel_deadline(step, member_id)

    def renew_session(self, step: Step, member_id: str) -> None:
        classic = self.members[member_id].classic
        timeout_ms = classic.session_timeout_ms if classic else self.settings.group_consumer_session_timeout_ms
        step.schedule(SessionTimer(self.id, member_id), timeout_ms)

    def start_deadline(self, step: Step, member_id: str) -> None:
        step.schedule(RebalanceTimer(self.id, member_id), self.members[member_id].rebalance_timeout_ms)

    def cancel_deadline(self, step: Step, member_id: str) -> None:
        step.cancel(RebalanceTimer(self.id, member_id))
        self.told_to_join.discard(member_id)

    def succeed(self, step: Step, old_id: str, member_id: str) -> None:
        """Gives a static member's place and partitions to its new instance."""
        profile, target, progress = self.members[old_id], self.target_of(old_id), self.progress_of(old_id)
        if old_id != member_id and member_id in self.members:
            self.remove(step, member_id, "joined as another instance")
        self._drop(step, old_id)
        self.records.write(step, Kind.PROFILE, member_id, profile)
        self.records.write(step, Kind.TARGET, member_id, Target(target))
        self.records.write(step, Kind.PROGRESS, member_id, progress._replace(epoch=0, previous_epoch=0))

    def match_as(self, pattern: str, may_describe: Permit) -> None:
        """As in Kafka, a pattern matches what one of its members may describe. It is not scanned until one is heard."""
        if pattern:
            if pattern not in self._permits:
                self._unmatched[pattern] = None
            self._permits[pattern] = may_describe

    def update(self, step: Step, member_id: str, profile: Profile) -> bool:
        """Adds or changes a member, and takes in any news of topics. Returns whether its subscription changed."""
        before, assignor = self.members.get(member_id, Profile()), self.assignor
        self.records.write(step, Kind.PROFILE, member_id, profile)
        resubscribed = (before.topic_names, before.pattern) != (profile.topic_names, profile.pattern)
        if resubscribed:
            self._release_pattern(step, before.pattern)
        self._refresh(step, has_changed=resubscribed or assignor != self.assignor)
        return resubscribed

    def remove(self, step: Step, member_id: str, reason: str) -> None:
        pattern = self.members[member_id].pattern
        self._drop(step, member_id)
        self._release_pattern(step, pattern)
        self._refresh(step, has_changed=True)
        if not self.members:
            self.records.write(step, Kind.TARGET_EPOCH, "", Epoch(self.records.group_epoch.epoch))
        step.effects.append(partial(log.info, "The member %r of the group %r %s", member_id, self.id, reason))

    def assign(self, step: Step, *, at_once: bool = False) -> None:
        """Makes a target for the group's epoch if it has none. Changes that come close together share one."""
        epoch, (target_epoch, made_at_ms) = self.records.group_epoch.epoch, self.records.target_epoch
        is_recent = made_at_ms and 0 <= step.now_ms - made_at_ms < self.settings.group_consumer_assignment_interval_ms
        if epoch == target_epoch or (is_recent and not at_once):
            return
        counts = dict(self._shapes.values())
        growth = sum(counts.values()) - sum(len(target.partitions) for target in self.records.targets.values())
        if not self.records.has_room(PARTITION_OVERHEAD * growth):
            return
        for member_id, partitions in ASSIGNORS[self.assignor](self._candidates(), counts).items():
            self.records.write(step, Kind.TARGET, member_id, Target(frozenset(partitions)))
        self.records.write(step, Kind.TARGET_EPOCH, "", Epoch(epoch, step.now_ms))
        news = "The group %r has a new assignment in epoch %d, for %d members"
        step.effects.append(partial(log.info, news, self.id, epoch, len(self.members)))

    def reconcile(self, step: Step, member_id: str, owned: Set[TopicPartition] | None, resubscribed: bool) -> Progress:
        progress, target_epoch = self.progress_of(member_id), self.records.target_epoch.epoch
        if has_reached(progress, target_epoch) and not resubscribed:
            return progress
        # The target may be older than the subscription.
        subscribed = self._topic_ids(self.members[member_id])
        target = {where for where in self.target_of(member_id) if where.topic_id in subscribed}
        progress = next_progress(progress, target_epoch, target, owned, self.records.held)
        self.records.write(step, Kind.PROGRESS, member_id, progress)
        return progress

    def continue_scan(self, step: Step) -> None:
        if self._scan_a_slice(step):
            self._advance_epoch(step, has_changed=True)

    def read_topics(self) -> int:
        """Looks up the subscribed topics, and returns a hash that changes when they do."""
        names = sorted(self.records.subscribed_names())
        self._shapes = {name: shape for name in names if (shape := self.topics.find(name)) is not None}
        text = "".join(f"{name} {shape.id.int} {shape.partition_count}\n" for name, shape in self._shapes.items())
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True) if text else 0

    def _refresh(self, step: Step, *, has_changed: bool) -> None:
        version = self.topics.version()
        has_news = version != self._topics_version
        if has_news:
            self._topics_version = version
            self._unmatched.update(dict.fromkeys(self._permits))
        if self._scan is None and self._scan_a_slice(step):
            has_changed = True
        if has_changed or has_news:
            self._advance_epoch(step, has_changed=has_changed)

    def _advance_epoch(self, step: Step, *, has_changed: bool) -> None:
        epoch, known_hash = self.records.group_epoch
        topics_hash = self.read_topics()
        if has_changed or topics_hash != known_hash:
            self.records.write(step, Kind.GROUP_EPOCH, "", Epoch(epoch + 1, topics_hash))

    def _scan_a_slice(self, step: Step) -> bool:
        """Returns whether a pattern now matches other topics than before."""
        if self._scan is None:
            if not self._unmatched:
                return False
            pattern = next(iter(self._unmatched))
            del self._unmatched[pattern]
            self._scan = Scan(pattern, self.topics.short_names(), self._permits[pattern])
        scan = self._scan
        is_finished = scan.advance()
        if not is_finished or self._unmatched:
            step.schedule(ScanTimer(self.id), _PAUSE_BETWEEN_SLICES_MS)
        if not is_finished:
            return False
        self._scan = None
        before, matches = self.records.matches.get(scan.pattern, Matches()), Matches(frozenset(scan.found), step.now_ms)
        growth = size_of(scan.pattern, matches) - size_of(scan.pattern, before)
        if matches.topic_names == before.topic_names or not self.records.has_room(growth):
            return False
        self.records.write(step, Kind.MATCHES, scan.pattern, matches)
        return True

    def _release_pattern(self, step: Step, pattern: str) -> None:
        if pattern and pattern not in self.records.patterns:
            self.records.write(step, Kind.MATCHES, pattern, None)
            self._unmatched.pop(pattern, None)
            self._permits.pop(pattern, None)
            if self._scan is not None and self._scan.pattern == pattern:
                self._scan = None

    def _drop(self, step: Step, member_id: str) -> None:
        step.cancel(SessionTimer(self.id, member_id))
        self.cancel_deadline(step, member_id)
        for kind in (Kind.PROGRESS, Kind.TARGET, Kind.PROFILE):
            self.records.write(step, kind, member_id, None)

    def _candidates(self) -> list[Candidate]:
        resolved: dict[tuple[frozenset[str], str], frozenset[UUID]] = {}
        candidates = []
        for member_id, profile in self.members.items():
            subscription = profile.topic_names, profile.pattern
            if (topic_ids := resolved.get(subscription)) is None:
                topic_ids = resolved[subscription] = self._topic_ids(profile)
            candidates.append(Candidate(member_id, profile.instance_id, topic_ids, self.target_of(member_id)))
        return candidates

    def _topic_ids(self, profile: Profile) -> frozenset[UUID]:
        names = profile.topic_names | self.records.matches.get(profile.pattern, Matches()).topic_names
        return frozenset(self._shapes[name].id for name in names if name in self._shapes)
