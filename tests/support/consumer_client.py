"""Members of a KIP-848 group, and the bytes that consumers embed in the classic protocol."""

import struct
import uuid

from tests.support.client import only, unique_name
from tests.support.error_codes import Error
from tests.support.polling import eventually


def describe_consumers(client, group, version=1, **fields):
    return only(client.call("ConsumerGroupDescribe", version, group_ids=[group], **fields).groups)


def partitions_of(topic, *indexes):
    return {(topic.id, index) for index in indexes}


def listed(assignment):
    return {(each.topic_id, index) for each in assignment.topic_partitions for index in each.partitions}


class Consumer:
    """Remembers what it was last told. It gives up partitions only when a test calls `acknowledge`."""

    def __init__(self, client, group, *topics, member_id=None, version=1, **join_fields):
        self.client, self.group, self.version = client, group, version
        self.id = uuid.uuid4().hex if member_id is None else member_id
        self.epoch = 0
        self.assigned = set()
        self.instance_id = join_fields.get("instance_id")
        names = [topic.name for topic in topics]
        self._join_fields = {"rebalance_timeout_ms": 120_000, "subscribed_topic_names": names} | join_fields
        for name in names:
            _wait_until_assignable(client, name)

    def heartbeat(self, owned=None, **fields):
        if owned is not None:
            fields["topic_partitions"] = [{"topic_id": id, "partitions": [index]} for id, index in owned]
        identity = {"member_id": self.id, "member_epoch": self.epoch, "instance_id": self.instance_id}
        reply = self.client.call("ConsumerGroupHeartbeat", self.version, **{"group_id": self.group} | identity | fields)
        if reply.error_code == Error.NONE:
            self.id, self.epoch = reply.member_id, reply.member_epoch
            if reply.assignment is not None:
                self.assigned = listed(reply.assignment)
        return reply

    def try_join(self, **fields):
        return self.heartbeat(**{"member_epoch": 0, "topic_partitions": []} | self._join_fields | fields)

    def join(self):
        reply = self.try_join()
        assert reply.error_code == Error.NONE, reply
        return self

    def acknowledge(self):
        reply = self.heartbeat(self.assigned)
        assert reply.error_code == Error.NONE, reply
        return self.assigned

    def wait_for(self, partitions):
        eventually(self.acknowledge, lambda assigned: assigned == partitions)

    def commit(self, topic, offset, epoch=None, **fields):
        identity = {"member_id": self.id, "generation_id_or_member_epoch": self.epoch if epoch is None else epoch}
        return self.client.commit(self.group, topic, offset, **identity | fields)


def _wait_until_assignable(client, name):
    """Kafka's group coordinator hears of a new topic some time after its partitions have leaders."""

    def assignment():
        who = {"group_id": unique_name("probe"), "member_id": "probe"}
        fields = {"rebalance_timeout_ms": 120_000, "subscribed_topic_names": [name], "topic_partitions": []}
        reply = client.call("ConsumerGroupHeartbeat", 1, member_epoch=0, **who, **fields)
        client.call("ConsumerGroupHeartbeat", 1, member_epoch=-1, **who)
        return reply.assignment and listed(reply.assignment)

    if client.describe_topic(name).error_code == Error.NONE:
        eventually(assignment)


def settle(*members):
    """Lets members heartbeat until their group is Stable."""

    def state():
        for member in members * 2:
            member.acknowledge()
        return describe_consumers(members[0].client, members[0].group).group_state

    eventually(state, lambda found: found == "Stable")


def subscription(*names, owned=None):
    """Version 1. `owned` maps topic names to partitions."""
    topics = struct.pack(">hi", 1, len(names)) + b"".join(map(_string, names))
    return topics + struct.pack(">i", -1) + _partitions(owned or {})


def assignment(partitions, user_data=None):
    tail = struct.pack(">i", -1) if user_data is None else struct.pack(">i", len(user_data)) + user_data
    return struct.pack(">h", 1) + _partitions(partitions) + tail


def assigned_by(data):
    """Reads an assignment, as a map of topic names to sorted partitions."""
    (count,), position, found = struct.unpack_from(">i", data, 2), 6, {}
    for _ in range(count):
        (size,) = struct.unpack_from(">h", data, position)
        name, length = struct.unpack_from(f">{size}si", data, position + 2)
        found[name.decode()] = sorted(struct.unpack_from(f">{length}i", data, position + 6 + size))
        position += 6 + size + 4 * length
    return found


def _string(text):
    return struct.pack(">h", len(text)) + text.encode()


def _partitions(by_name):
    topics = (_string(name) + struct.pack(f">i{len(each)}i", len(each), *each) for name, each in by_name.items())
    return struct.pack(">i", len(by_name)) + b"".join(topics)
