"""The requests of the classic group protocol, in short."""

from tests.support.client import Client, only
from tests.support.error_codes import Error
from tests.support.polling import eventually

_LONG_MS = 120_000  # Longer than a connection waits for a reply, so no test passes because a timer ran out.
_NOT_READY = (Error.COORDINATOR_LOAD_IN_PROGRESS, Error.COORDINATOR_NOT_AVAILABLE, Error.NOT_COORDINATOR)


class GroupClient(Client):
    def wait_for_coordinator(self):
        """Kafka creates its offsets topic on first demand, and loads it in the background after a start."""
        eventually(lambda: self.call("FindCoordinator", 0, key="any").error_code == Error.NONE)
        groups = [f"probe-{index}" for index in range(16)]  # These names reach every partition of that topic.
        eventually(lambda: all(each.error_code not in _NOT_READY for each in self.describe_groups(*groups)))

    def describe_groups(self, *groups, version=5, **fields):
        return self.call("DescribeGroups", version, groups=groups, **fields).groups

    def describe_group(self, group, **fields):
        return only(self.describe_groups(group, **fields))

    def wait_for_group(self, group, state, members=None):
        return eventually(
            lambda: self.describe_group(group),
            lambda found: found.group_state == state and members in (None, len(found.members)),
        )

    def list_groups(self, version=5, **fields):
        reply = self.call("ListGroups", version, **fields)
        assert reply.error_code == Error.NONE
        return {each.group_id: each for each in reply.groups}

    def delete_group(self, group, version=2):
        return only(self.call("DeleteGroups", version, groups_names=[group]).results).error_code

    def commit(self, group, topic, offset, partition=0, version=9, metadata="", leader_epoch=-1, **fields):
        """Returns the error code."""
        reply = self.call(
            "OffsetCommit",
            version,
            group_id=group,
            topics=[commit_topic(topic, {partition: offset}, metadata, leader_epoch)],
            **fields,
        )
        return only(only(reply.topics).partitions).error_code

    def fetch_offsets(self, group, topic=None, partitions=(0,), version=9, **fields):
        """The group's part of the reply, which has `error_code` and `topics`. Without a topic, asks for all."""
        wanted = topic and {"name": topic.name, "partition_indexes": partitions}
        if version < 8:
            return self.call("OffsetFetch", version, group_id=group, topics=topic and [wanted], **fields)
        asked = {"group_id": group, "topics": topic and [dict(wanted, topic_id=topic.id)]}
        return only(self.call("OffsetFetch", version, groups=[asked], **fields).groups)

    def committed(self, group, topic, partition=0, version=9):
        reply = self.fetch_offsets(group, topic, [partition], version)
        assert reply.error_code == Error.NONE
        return only(only(reply.topics).partitions)

    def all_committed(self, group, version=9):
        reply = self.fetch_offsets(group, version=version)
        assert reply.error_code == Error.NONE
        return {
            (topic.name, each.partition_index): each.committed_offset
            for topic in reply.topics
            for each in topic.partitions
        }


def commit_topic(topic, offsets, metadata="", leader_epoch=-1):
    shared = {"committed_metadata": metadata, "committed_leader_epoch": leader_epoch}
    partitions = [dict(partition_index=index, committed_offset=offset, **shared) for index, offset in offsets.items()]
    return {"name": topic.name, "topic_id": topic.id, "partitions": partitions}


class Member:
    """One member of a group. It has a connection of its own, because a waiting join blocks all behind it."""

    def __init__(self, client, group, instance_id=None, protocols=None, **join_fields):
        self.client = client
        self.group = group
        self.instance_id = instance_id
        self.protocols = {"range": b"subscription"} if protocols is None else protocols
        self.id = ""
        self.generation = -1
        self.protocol = None
        timeouts = {"session_timeout_ms": _LONG_MS, "rebalance_timeout_ms": _LONG_MS}
        self._join_fields = dict(protocol_type="test", **timeouts) | join_fields

    def send_join(self, version=9, **fields):
        protocols = [{"name": name, "metadata": metadata} for name, metadata in self.protocols.items()]
        self.client.send("JoinGroup", version, **self._identity() | self._join_fields | fields, protocols=protocols)

    def receive_join(self):
        reply = self.client.receive()
        if reply.error_code in (Error.NONE, Error.MEMBER_ID_REQUIRED):
            self.id, self.generation, self.protocol = reply.member_id, reply.generation_id, reply.protocol_name
        return reply

    def join_once(self, version=9, **fields):
        self.send_join(version, **fields)
        return self.receive_join()

    def start_join(self, version=9):
        """Gets a member id if the version demands one first, and sends the join that waits for the rebalance."""
        if version >= 4 and not self.id and (self.instance_id is None or version < 5):
            assert self.join_once(version).error_code == Error.MEMBER_ID_REQUIRED
        self.send_join(version)

    def join(self, version=9):
        self.start_join(version)
        return self.receive_join()

    def send_sync(self, assignments=None, version=5, **fields):
        """`assignments` maps members to their bytes."""
        listed = [{"member_id": member.id, "assignment": data} for member, data in (assignments or {}).items()]
        protocol = {"protocol_type": self._join_fields["protocol_type"], "protocol_name": self.protocol}
        fields = self._identity() | protocol | {"generation_id": self.generation, "assignments": listed} | fields
        self.client.send("SyncGroup", version, **fields)

    def sync(self, assignments=None, version=5, **fields):
        self.send_sync(assignments, version, **fields)
        return self.client.receive()

    def heartbeat(self, version=4, **fields):
        fields = self._identity() | {"generation_id": self.generation} | fields
        return self.client.call("Heartbeat", version, **fields).error_code

    def wait_for_rebalance(self):
        eventually(self.heartbeat, lambda error: error == Error.REBALANCE_IN_PROGRESS)

    def leave(self, version=5):
        """Returns the error code, from wherever the version puts it."""
        leaving = {"member_id": self.id, "group_instance_id": self.instance_id}
        reply = self.client.call("LeaveGroup", version, group_id=self.group, member_id=self.id, members=[leaving])
        return reply.error_code or (only(reply.members).error_code if version >= 3 else Error.NONE)

    def commit(self, topic, offset, **fields):
        identity = {
            "member_id": self.id,
            "group_instance_id": self.instance_id,
            "generation_id_or_member_epoch": self.generation,
        }
        return self.client.commit(self.group, topic, offset, **identity | fields)

    def _identity(self):
        return {"group_id": self.group, "member_id": self.id, "group_instance_id": self.instance_id}


def assignment_of(position):
    return f"assignment-{position}".encode()


def join_all(leader, *followers):
    """Brings new members into one generation that awaits its assignments, and returns their join replies."""
    replies = [leader.join()]
    if followers:
        for follower in followers:
            follower.start_join()
        eventually(lambda: len(leader.client.describe_group(leader.group).members) == 1 + len(followers))
        replies = [leader.join(), *(follower.receive_join() for follower in followers)]
    assert all(reply.error_code == Error.NONE for reply in replies), replies
    return replies


def sync_all(leader, *followers):
    members = (leader, *followers)
    replies = [leader.sync({member: assignment_of(position) for position, member in enumerate(members)})]
    replies += [follower.sync() for follower in followers]
    assert [reply.assignment for reply in replies] == [assignment_of(position) for position in range(len(members))]


def stabilize(*members):
    """Makes a Stable group of new members, led by the first, and returns them."""
    join_all(*members)
    sync_all(*members)
    return members
