"""All that clients can see of a broker, as JSON. Looking changes nothing."""

import hashlib
import json

import pulsar

from tests.support import acls
from tests.support.admin import own_settings
from tests.support.batches import CONTROL, TRANSACTIONAL, read_batches
from tests.support.client import Topic, only
from tests.support.consumer_client import describe_consumers
from tests.support.error_codes import Error
from tests.support.polling import eventually
from tests.support.quotas import quotas_of
from tests.support.transactional import committed_values, stable_offset

_ROUTES = (
    "tenants",
    "tenants/acme",
    "namespaces/acme",
    "namespaces/acme/prod/retention",
    "namespaces/acme/prod/limits",
    "namespaces/acme/prod/permissions",
    "persistent/acme/prod/invoices/permissions",
    "schemas/public/default/typed/schema/0",
    "schemas/public/default/typed/schema/1",
    "links",
)


def observe(running):
    client, http = running.client, running.http
    namespaces = [each for tenant in ("public", "acme") for each in http.get(f"namespaces/{tenant}")]
    names = [name for each in namespaces if "__" not in each for name in http.get(f"persistent/{each}/partitioned")]
    seen = {
        "cluster_id": client.metadata().cluster_id,
        "topics": {name: observe_topic(client, name) for name in sorted(names)},
        "groups": {name: _group(client, name, each.group_type) for name, each in sorted(client.list_groups().items())},
        "transactions": _transactions(client),
        "subscriptions": {name: _cursors(http, name) for name in ("queue", "orders")},
        "pulsar_messages": _pulsar_messages(running, "mixed"),
        "acls": sorted(acls.described(client)),
        "quotas": quotas_of(client),
        "routes": {path: http.get(path) for path in _ROUTES},
    }
    return json.loads(json.dumps(seen))


def text(data):
    if data is None:
        return None
    return bytes(data).decode("latin-1") if len(data) <= 40 else f"sha256:{hashlib.sha256(data).hexdigest()[:16]}"


def row_of(offset, timestamp, key, value, headers):
    return [offset, timestamp, text(key), text(value), [[text(name), text(each)] for name, each in headers]]


def observe_topic(client, name):
    described = client.describe_topic(name)
    topic, count = Topic(name, described.topic_id), len(described.partitions)
    client.wait_for_leaders(topic, count)
    partitions = [_partition(client, topic, index) for index in range(count)]
    return {"id": topic.id.hex, "settings": own_settings(client, topic), "partitions": partitions}


def _partition(client, topic, index):
    start, end = client.offset_range(topic, index)
    batches, offset = [], start
    while offset < end:
        result = client.fetch(topic, offset, index)
        assert result.error_code == Error.NONE
        batches += (fetched := read_batches(result.records))
        offset = fetched[-1].records[-1].offset + 1
    records = [(batch, each) for batch in batches for each in batch.records if each.offset >= start]
    asked = [{"name": topic.name, "partition_indexes": [index]}]
    producers = only(only(client.call("DescribeProducers", 0, topics=asked).topics).partitions).active_producers
    seen = {
        "start": start,
        "stable": stable_offset(client, topic, index),
        "end": end,
        "records": [
            row_of(each.offset, each.timestamp, each.key, each.value, each.headers)
            for batch, each in records
            if not batch.attributes & CONTROL
        ],
        "batches": [[each.base_offset, each.leader_epoch, each.attributes, *each.producer] for each in batches],
        "producers": sorted(
            [each.producer_id, each.producer_epoch, each.last_sequence, each.current_txn_start_offset]
            for each in producers
        ),
    }
    if any(each.attributes & TRANSACTIONAL for each in batches):
        seen["committed_values"] = [text(value) for value in committed_values(client, topic, start, index)]
    return seen


def _group(client, name, kind):
    offsets = sorted(
        [topic.name, each.partition_index, each.committed_offset, each.metadata]
        for topic in client.fetch_offsets(name).topics
        for each in topic.partitions
    )
    if kind == "consumer":
        group = describe_consumers(client, name)
        members = [
            [each.member_id, each.member_epoch, each.subscribed_topic_regex, _assigned(each)] for each in group.members
        ]
    else:
        group = client.describe_group(name)
        members = [[each.member_id, each.group_instance_id, text(each.member_assignment)] for each in group.members]
    return {"type": kind, "state": group.group_state, "members": members, "offsets": offsets}


def _assigned(member):
    return sorted([each.topic_name, sorted(each.partitions)] for each in member.assignment.topic_partitions)


def _transactions(client):
    listed = eventually(lambda: client.call("ListTransactions", 0), lambda reply: reply.error_code == Error.NONE)
    names = sorted(each.transactional_id for each in listed.transaction_states)
    return {
        each.transactional_id: {
            "state": each.transaction_state,
            "producer": [each.producer_id, each.producer_epoch],
            "times": [each.transaction_start_time_ms, each.transaction_timeout_ms],
            "partitions": sorted([topic.topic, sorted(topic.partitions)] for topic in each.topics),
        }
        for each in client.call("DescribeTransactions", 0, transactional_ids=names).transaction_states
    }


def _cursors(http, topic):
    cursors = http.get(f"persistent/public/default/{topic}-partition-0/internalStats")["cursors"]
    fields = ("markDeletePosition", "totalNonContiguousDeletedMessagesRange", "properties")
    return {name: [each[field] for field in fields] for name, each in cursors.items()}


def _pulsar_messages(running, topic):
    found = []
    with running.pulsar() as client:
        reader = client.create_reader(f"{topic}-partition-0", pulsar.MessageId.earliest)
        while reader.has_message_available():
            message = reader.read_next(30_000)
            place = [message.message_id().entry_id(), message.message_id().batch_index()]
            times = [message.publish_timestamp(), message.event_timestamp()]
            found.append([*place, *times, message.partition_key(), text(message.data()), message.properties()])
    return found
