"""Consumer groups and their offsets."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition, errors

from kop.cli.client.connection import EARLIEST, LATEST, Admin, check_answer
from kop.cli.client.consumer_groups import describe_consumer_group
from kop.cli.options import CommandError
from kop.cli.output import counted


class Destination(NamedTuple):
    """At most one is set. With none, it is the end of the partition."""

    offset: int | None
    timestamp: int | None
    shift: int | None


class Move(NamedTuple):
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int


class _Member(NamedTuple):
    member: str
    instance: str | None
    client: str
    host: str


class _Membership(NamedTuple):
    type: str | None
    state: str
    members: dict[_Member, list[TopicPartition]]


class GroupAdmin(Admin):
    def listing(self) -> list[dict[str, Any]]:
        found = sorted(self.ask("list the groups", self.client.list_groups), key=lambda group: group["group_id"])
        return [
            {
                "group": each["group_id"],
                "type": each.get("group_type") or None,
                "state": each.get("group_state") or None,
            }
            for each in found
        ]

    def describe(self, group: str) -> dict[str, Any]:
        membership = self._membership(group)
        if membership is None:
            raise CommandError(f"There is no group {group!r}.")
        owners = {partition: each.member for each, assigned in membership.members.items() for partition in assigned}
        committed = self._committed(group)
        partitions = sorted({*owners, *committed})
        ends = self.offsets(set(partitions) & set(self.with_leaders({each.topic for each in partitions})), LATEST)
        lags = {each: ends[each] - committed[each] for each in partitions if each in ends and each in committed}
        return {
            "group": group,
            "type": membership.type,
            "state": membership.state,
            "lag": sum(lag for lag in lags.values() if lag > 0),
            "members": [member._asdict() for member in membership.members],
            "partitions": [
                {
                    **each._asdict(),
                    "committed_offset": committed.get(each),
                    "end_offset": ends.get(each),
                    "lag": lags.get(each),
                    "member": owners.get(each),
                }
                for each in partitions
            ],
        }

    def plan_reset(self, group: str, topics: Sequence[str], indexes: Collection[int], to: Destination) -> list[Move]:
        """No topics means those for which the group has offsets. A group that does not exist is made by its reset."""
        self._require_no_members(group, "move its offsets")
        committed = self._committed(group)
        partitions = sorted({each for topic in topics for each in self.choose(topic, indexes)} or committed)
        if not partitions:
            raise CommandError(f"The group {group!r} has no offsets, so name a topic with --topic.")
        starts, ends = self.offsets(partitions, EARLIEST), self.offsets(partitions, LATEST)
        if to.shift is not None:
            if missing := [each for each in partitions if each not in committed]:
                topic, index = missing[0]
                raise CommandError(f"The group {group!r} has no offset to shift in partition {index} of {topic!r}.")
            wanted = {each: committed[each] + to.shift for each in partitions}
        elif to.timestamp is not None:
            wanted = self.offsets(partitions, to.timestamp)
        else:
            wanted = ends if to.offset is None else dict.fromkeys(partitions, to.offset)
        return [
            Move(each.topic, each.partition, committed.get(each), min(max(wanted[each], starts[each]), ends[each]))
            for each in partitions
        ]

    def reset(self, group: str, moves: Sequence[Move]) -> None:
        """The broker refuses it if a member has joined since the plan was made."""
        offsets = {
            TopicPartition(each.topic, each.partition): OffsetAndMetadata(each.new_offset, "", -1) for each in moves
        }
        action = f"move the offsets of the group {group!r}"
        for (topic, index), error in self.ask(action, lambda: self.client.alter_group_offsets(group, offsets)).items():
            check_answer(f"{action} in partition {index} of {topic!r}", error.errno)

    def delete(self, group: str) -> None:
        if self._require_no_members(group, "delete it") is None:
            raise CommandError(f"There is no group {group!r}.")
        action = f"delete the group {group!r}"
        if (outcome := self.ask(action, lambda: self.client.delete_groups([group]))[group]) != "OK":
            check_answer(action, getattr(errors, outcome, errors.UnknownError).errno)

    def _require_no_members(self, group: str, action: str) -> _Membership | None:
        membership = self._membership(group)
        if membership is not None and membership.members:
            members = counted(len(membership.members), "live member")
            raise CommandError(f"The group {group!r} has {members}: stop its consumers, and then {action}.")
        return membership

    def _committed(self, group: str) -> dict[TopicPartition, int]:
        found = self.ask(f"read the offsets of the group {group!r}", lambda: self.client.list_group_offsets(group))
        return {partition: each.offset for partition, each in found[group].items() if each.offset >= 0}

    def _membership(self, group: str) -> _Membership | None:
        action = f"describe the group {group!r}"
        listed = next((each for each in self.listing() if each["group"] == group), None)
        if listed is None:
            return None
        if listed["type"] == "consumer":
            described = self.ask(action, lambda: describe_consumer_group(self.client, group))
            return _Membership(listed["type"], described.group_state, dict(_consumer_members(described)))
        described = self.ask(action, lambda: self.client.describe_groups([group]))[group]
        if described["error"]:
            raise CommandError(f"Cannot {action}: {described['error'].rstrip('.')}.")
        return _Membership(listed["type"], described["group_state"], dict(_classic_members(described)))


def _consumer_members(group: Any) -> Iterator[tuple[_Member, list[TopicPartition]]]:
    for each in group.members:
        topics = each.assignment.topic_partitions
        assigned = [TopicPartition(topic.topic_name, index) for topic in topics for index in topic.partitions]
        yield _Member(each.member_id, each.instance_id, each.client_id, each.client_host), assigned


def _classic_members(group: dict[str, Any]) -> Iterator[tuple[_Member, list[TopicPartition]]]:
    for each in group["members"]:
        assignment = each["member_assignment"]
        # Other kinds of group, such as Kafka Connect's, assign something other than partitions.
        is_consumer = group["protocol_type"] == "consumer" and isinstance(assignment, dict)
        topics = assignment["assigned_partitions"] if is_consumer else ()
        assigned = [TopicPartition(topic["topic"], index) for topic in topics for index in topic["partitions"]]
        yield (
            _Member(each["member_id"], each.get("group_instance_id"), each["client_id"], each["client_host"]),
            assigned,
        )
