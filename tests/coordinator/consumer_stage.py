"""A stage on which members of both protocols consume."""

from kop.coordinator.consumer_schemas import ConsumerKey, Epoch, Matches, Profile, Progress, unpack_consumer_value
from kop.coordinator.groups.consumer.messages import ConsumerGroupDescription, Heartbeat, Refused, Standing
from kop.coordinator.groups.consumer.requests import check_heartbeat
from kop.coordinator.groups.messages import (
    Caller,
    Commit,
    GroupDescription,
    Join,
    Joined,
    PartitionOffset,
    Sync,
    Synced,
    TopicPartition,
)
from kop.coordinator.schemas import GroupKey, unpack_group_value, unpack_key
from tests.coordinator.stage import Stage
from tests.support.consumer_client import assigned_by, assignment, subscription


class ConsumerStage(Stage):
    """A KIP-848 member's id is its name. Every member remembers the partitions that it was last given."""

    def __init__(self):
        self.given = {}
        super().__init__()
        self.do_restart(group_consumer_assignment_interval_ms=0)

    def do_grow(self, topic, count):
        self.partition_counts[self._topic_id(topic)] = int(count)

    def do_beat(self, name, epoch=None, owns=None, topics=None, rebalance=30_000, instance=None, **options):
        """Joins if the member has no epoch. `owns=given` reports what it was last given."""
        known = self._caller(name, instance=instance)
        epoch = max(known.generation, 0) if epoch is None else int(epoch)
        if epoch == 0:
            owns, topics = "", "t" if topics is None else topics
        request = Heartbeat(
            name,
            epoch,
            instance_id=known.instance_id,
            rebalance_timeout_ms=int(rebalance) if epoch == 0 else -1,
            topic_names=None if topics is None else frozenset(filter(None, topics.split(","))),
            owned=None if owns is None else self._owned(name, owns),
            **options,
        )

        def beat(step, group):
            reply = check_heartbeat(group, request) or self.machine.membership.consumer_heartbeat(step, group, request)
            if isinstance(reply, Standing):
                self._clients[name] = Caller(name, known.instance_id, reply.epoch)
                if reply.assignment is not None or reply.epoch < 0:
                    self.given[name] = frozenset(reply.assignment or ())
            return reply

        self._ask(name, beat)

    def do_join_consumer(self, name, owns="", rebalance=30_000, **options):
        """A join in the classic protocol, subscribed to `t`."""
        caller = self._clients[name] = self._caller(name, **options)
        protocols = {"range": subscription("t", owned=self._by_name(self._owned(name, owns)))}
        timeouts = (10_000, int(rebalance))
        request = Join(caller.member_id, caller.instance_id, name, "", *timeouts, "consumer", protocols, False, True)
        self._step(self.machine.membership.join, self._ticket(name), self.group, request)

    def do_sync_consumer(self, name, **shares):
        """A leader gives each share as `client=t:0,t:1`."""
        given = {
            self._caller(client).member_id: assignment(self._by_name(self._owned(client, share)))
            for client, share in shares.items()
        }
        request = Sync(self._caller(name), "consumer", None, given)
        self._step(self.machine.membership.sync, self._ticket(name), self.group, request)

    def do_commit_in_transaction(self, name, topic, offset, **options):
        listed = [PartitionOffset(TopicPartition(self._topic_id(topic), 0), int(offset))]
        self._ask(name, self.machine.commit_in_transaction, Commit(self._caller(name, **options), listed), (1, 0))

    def do_end_transaction(self, outcome):
        self.machine.replay_marker(1, outcome == "commit")

    def do_delete_offset(self, topic):
        self._ask("admin", self.machine.delete_offsets, [TopicPartition(self._topic_id(topic), 0)])

    def do_describe_consumers(self):
        self._output.append(self.show(self.machine.describe_consumers(self.group)))

    def do_compact(self):
        self.log = compacted(self.log)

    def show(self, reply):
        match reply:
            case Standing():
                news = "" if reply.assignment is None else f" has {self._text(reply.assignment)}"
                return f"epoch {reply.epoch}{news}"
            case Refused():
                return reply.refusal.name
            case Joined():
                return f"{reply.member_id} in generation {reply.generation}, led by {reply.leader_id or 'nobody'}"
            case Synced():
                return f"assigned {assigned_by(reply.assignment) if reply.assignment else {}}"
            case GroupDescription():
                return " ".join(["classic", reply.state.value, *(member.member_id for member in reply.members)])
            case ConsumerGroupDescription():
                members = (
                    f"{each.member_id}@{each.epoch}({self._text(each.assigned)} of {self._text(each.target)})"
                    for each in reply.members
                )
                return " ".join([reply.state.value, f"{reply.epoch}/{reply.target_epoch}", reply.assignor, *members])
        return super().show(reply)

    def show_record(self, record):
        key = unpack_key(record.key)
        if isinstance(key, GroupKey) and record.value is not None:
            value = unpack_group_value(record.value)
            return " ".join([f"group generation {value.generation}", *(each.member_id for each in value.members)])
        if not isinstance(key, ConsumerKey):
            return super().show_record(record)
        subject = f"{key.kind.name.lower()} {key.name}".strip()
        if record.value is None:
            return f"{subject} deleted"
        match value := unpack_consumer_value(key.kind, record.value):
            case Epoch():
                return f"{subject} {value.epoch}"
            case Profile():
                return subject + " classic" * bool(value.classic)
            case Matches():
                return f"{subject}: {' '.join(sorted(value.topic_names)) or 'nothing'}"
            case Progress():
                revoking = f" less {self._text(value.revoking)}" if value.revoking else ""
                return f"{subject}@{value.epoch} {value.phase.name.lower()}: {self._text(value.assigned)}{revoking}"
        return f"{subject}: {self._text(value.partitions)}"

    def _owned(self, name, text):
        if text == "given":
            return self.given.get(name, frozenset())
        parts = [each.split(":") for each in text.split(",") if each]
        return frozenset(TopicPartition(self._topic_id(topic), int(index)) for topic, index in parts)

    def _by_name(self, partitions):
        names = {}
        for topic_id, index in sorted(partitions):
            names.setdefault(self.topics.get(topic_id, "gone"), []).append(index)
        return names

    def _text(self, partitions):
        texts = (f"{name}:{index}" for name, indexes in self._by_name(partitions).items() for index in indexes)
        return " ".join(sorted(texts)) or "nothing"


def compacted(log, upto=None, *, keep_tombstones=False):
    """Cleans the first `upto` records, as a compaction does."""
    head, tail = log[:upto], [] if upto is None else log[upto:]
    latest = {record.key: record for record in head}
    return [each for each in head if latest[each.key] is each and (keep_tombstones or each.value is not None)] + tail
