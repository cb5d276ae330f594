"""CreateTopics, CreatePartitions and DeleteTopics."""

import uuid

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import batch
from tests.support.client import Topic, fetch_topic, fetched, new_topic, only, unique_name
from tests.support.error_codes import Error


def errors(results):
    return sorted((result.name, result.error_code) for result in results)


def assigned(name, replicas_by_partition, partitions=-1, replication_factor=-1):
    assignments = [{"partition_index": index, "broker_ids": ids} for index, ids in replicas_by_partition]
    return new_topic(name, partitions, replication_factor, assignments=assignments)


def exists(client, name):
    """Asks by a dry run, which Kafka's controller answers, so the answer never lags."""
    error = only(client.create_topics(new_topic(name), validate_only=True)).error_code
    assert error in (Error.NONE, Error.TOPIC_ALREADY_EXISTS)
    return error == Error.TOPIC_ALREADY_EXISTS


def grow(client, *topics, version=3, **fields):
    topics = [{"assignments": None, **topic} for topic in topics]
    return client.call("CreatePartitions", version, topics=topics, timeout_ms=30_000, **fields).results


def delete(client, *topics):
    return client.call("DeleteTopics", 6, topics=topics, timeout_ms=30_000).responses


@every_version("CreateTopics")
def test_a_created_topic_has_the_partitions_asked_for(client, version):
    name = unique_name()
    created = only(client.create_topics(new_topic(name, 3), version=version))
    assert (created.name, created.error_code, created.error_message) == (name, Error.NONE, None)
    client.wait_for_leaders(Topic(name), 3)
    described = client.describe_topic(name)
    assert len(described.partitions) == 3
    if version >= 5:
        assert (created.num_partitions, created.replication_factor) == (3, 1)
    assert created.topic_id == (described.topic_id if version >= 7 else None)


def test_minus_one_asks_for_the_brokers_defaults(client):
    created = only(client.create_topics(new_topic(unique_name(), -1, -1)))
    assert (created.error_code, created.num_partitions, created.replication_factor) == (Error.NONE, 1, 1)


@pytest.mark.parametrize("validate_only", [False, True])
def test_creating_a_topic_that_exists_is_refused(client, module_topic, validate_only):
    refused = only(client.create_topics(new_topic(module_topic.name, 2), validate_only=validate_only))
    assert (refused.error_code, refused.topic_id, refused.num_partitions) == (Error.TOPIC_ALREADY_EXISTS, None, -1)
    assert module_topic.name in refused.error_message


def test_of_racing_creations_exactly_one_wins(connect):
    name, clients = unique_name(), [connect() for _ in range(5)]
    for client in clients:
        client.send("CreateTopics", 7, topics=[new_topic(name)])
    outcomes = sorted(only(client.receive().topics).error_code for client in clients)
    assert outcomes == [Error.NONE] + [Error.TOPIC_ALREADY_EXISTS] * 4


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "a b", "a/t", "../up", "a\\b", "a:b", "nul\0", "line\n", "é", "x" * 250],
    ids=lambda name: repr(name[:5]),
)
def test_an_invalid_name_is_refused(client, name):
    assert errors(client.create_topics(new_topic(name))) == [(name, Error.INVALID_TOPIC_EXCEPTION)]


@pytest.mark.parametrize("pattern", ["{:x<249}", "...{}", "-{}_", "__{}", "{}-partition-0"])
def test_an_odd_but_valid_name_works(client, pattern):
    topic = client.create_topic(name=pattern.format(unique_name()))
    client.append(topic, batch(b"odd"))
    assert client.read_values(topic) == [b"odd"]


def test_names_that_differ_in_case_are_different_topics(client):
    name = unique_name()
    lower, upper = client.create_topic(name=name), client.create_topic(name=name.upper())
    client.append(lower, batch(b"lower"))
    client.append(upper, batch(b"upper"))
    assert (client.read_values(lower), client.read_values(upper)) == ([b"lower"], [b"upper"])


@pytest.mark.parametrize("validate_only", [False, True])
@pytest.mark.parametrize(
    ("partitions", "replication_factor", "error"),
    [
        (0, 1, Error.INVALID_PARTITIONS),
        (-2, 1, Error.INVALID_PARTITIONS),
        (2**31 - 1, 1, Error.POLICY_VIOLATION),
        (1, 0, Error.INVALID_REPLICATION_FACTOR),
        (1, -2, Error.INVALID_REPLICATION_FACTOR),
    ],
)
def test_an_impossible_count_is_refused(client, partitions, replication_factor, error, validate_only):
    name = unique_name()
    asked = new_topic(name, partitions, replication_factor)
    assert errors(client.create_topics(asked, validate_only=validate_only)) == [(name, error)]
    assert not exists(client, name)


def test_an_assignment_sets_the_partition_count(client):
    node = client.node_id()
    created = only(client.create_topics(assigned(unique_name(), [(1, [node]), (0, [node])])))
    assert (created.error_code, created.num_partitions, created.replication_factor) == (Error.NONE, 2, 1)


BAD_ASSIGNMENTS = {
    "unknown broker": lambda node: [(0, [node + 1])],
    "no broker": lambda node: [(0, [])],
    "broker twice": lambda node: [(0, [node, node])],
    "partition twice": lambda node: [(0, [node]), (0, [node])],
    "gap": lambda node: [(0, [node]), (2, [node])],
    "not from zero": lambda node: [(1, [node])],
}


@pytest.mark.parametrize("flaw", BAD_ASSIGNMENTS)
def test_a_bad_assignment_is_refused(client, flaw):
    name = unique_name()
    asked = assigned(name, BAD_ASSIGNMENTS[flaw](client.node_id()))
    assert errors(client.create_topics(asked)) == [(name, Error.INVALID_REPLICA_ASSIGNMENT)]


@pytest.mark.parametrize("count", ["partitions", "replication_factor"])
def test_an_assignment_together_with_a_count_is_refused(client, count):
    asked = assigned(unique_name(), [(0, [client.node_id()])], **{count: 1})
    assert only(client.create_topics(asked)).error_code == Error.INVALID_REQUEST


@pytest.mark.parametrize("setting", [("cleanup.policy", "compcat"), ("no.such.setting", "1"), ("retention.ms", None)])
def test_a_bad_topic_setting_is_refused_on_a_connection_that_stays_open(client, setting):
    name = unique_name()
    asked = new_topic(name, configs=[{"name": setting[0], "value": setting[1]}])
    assert errors(client.create_topics(asked)) == [(name, Error.INVALID_CONFIG)]
    assert not exists(client, name)


def test_each_topic_of_a_creation_has_its_own_result_and_a_repeated_name_is_refused(client):
    good, twice = unique_name("a"), unique_name("b")
    results = client.create_topics(new_topic(twice), new_topic(good), new_topic(twice), new_topic("c d"))
    assert errors(results) == [
        (good, Error.NONE),
        (twice, Error.INVALID_REQUEST),
        ("c d", Error.INVALID_TOPIC_EXCEPTION),
    ]
    assert (exists(client, good), exists(client, twice)) == (True, False)


def test_validate_only_creates_nothing(client):
    name = unique_name()
    checked = only(client.create_topics(new_topic(name, 4), validate_only=True))
    assert (checked.error_code, checked.num_partitions) == (Error.NONE, 4)
    assert only(client.create_topics(new_topic(name))).error_code == Error.NONE


@every_version("CreatePartitions")
def test_added_partitions_start_empty_beside_the_old(client, topic, version):
    client.append(topic, batch(b"old"))
    result = only(grow(client, {"name": topic.name, "count": 3}, version=version))
    assert (result.name, result.error_code, result.error_message) == (topic.name, Error.NONE, None)
    client.wait_for_leaders(topic, 3)
    described = client.describe_topic(topic.name)
    assert (described.topic_id, len(described.partitions)) == (topic.id, 3)
    assert client.append(topic, batch(b"new"), partition=2) == 0
    assert client.read_values(topic) == [b"old"]


@pytest.mark.parametrize("count", [2, 1, 0, -1])
def test_the_partition_count_can_only_grow(client, count):
    topic = client.create_topic(partitions=2)
    assert only(grow(client, {"name": topic.name, "count": count})).error_code == Error.INVALID_PARTITIONS


@pytest.mark.parametrize("name", ["never-created", "a b"])
def test_a_missing_topic_cannot_grow(client, name):
    assert errors(grow(client, {"name": name, "count": 2})) == [(name, Error.UNKNOWN_TOPIC_OR_PARTITION)]


def test_growing_a_topic_twice_in_one_request_is_refused(client, topic):
    results = grow(client, {"name": topic.name, "count": 2}, {"name": topic.name, "count": 3})
    assert errors(results) == [(topic.name, Error.INVALID_REQUEST)]


def test_validate_only_adds_no_partition(client, topic):
    assert only(grow(client, {"name": topic.name, "count": 5}, validate_only=True)).error_code == Error.NONE
    assert only(grow(client, {"name": topic.name, "count": 2})).error_code == Error.NONE


def test_an_assignment_must_place_each_new_partition_on_a_real_broker(client, topic):
    node = client.node_id()

    def error(*replicas):
        assignments = [{"broker_ids": ids} for ids in replicas]
        return only(grow(client, {"name": topic.name, "count": 3, "assignments": assignments})).error_code

    refused = [error(), error([node]), error([node], [node + 1]), error([node], []), error([node], [node, node])]
    assert refused == [Error.INVALID_REPLICA_ASSIGNMENT] * 5
    assert error([node], [node]) == Error.NONE


@every_version("DeleteTopics")
def test_a_deleted_topic_is_gone_and_cannot_be_deleted_again(client, topic, version):
    fields = {"topic_names": [topic.name], "topics": [{"name": topic.name}], "timeout_ms": 30_000}
    assert errors(client.call("DeleteTopics", version, **fields).responses) == [(topic.name, Error.NONE)]
    assert not exists(client, topic.name)
    again = client.call("DeleteTopics", version, **fields).responses
    assert errors(again) == [(topic.name, Error.UNKNOWN_TOPIC_OR_PARTITION)]


@pytest.mark.parametrize("by", ["name", "topic_id"])
def test_a_deletion_by_either_name_or_id_is_answered_with_both(client, topic, by):
    result = only(delete(client, {by: topic.name if by == "name" else topic.id}))
    assert (result.error_code, result.name, result.topic_id) == (Error.NONE, topic.name, topic.id)


def test_deleting_an_unknown_id_is_refused(client):
    unknown = uuid.uuid4()
    result = only(delete(client, {"topic_id": unknown}))
    assert (result.error_code, result.name, result.topic_id) == (Error.UNKNOWN_TOPIC_ID, None, unknown)


def test_deleting_an_invalid_name_finds_no_topic(client):
    assert errors(delete(client, {"name": "a b"})) == [("a b", Error.UNKNOWN_TOPIC_OR_PARTITION)]


AMBIGUOUS_DELETIONS = {
    "neither name nor id": lambda topic: [{"name": None}],
    "both name and id": lambda topic: [{"name": topic.name, "topic_id": topic.id}],
    "name twice": lambda topic: [{"name": topic.name}] * 2,
    "id twice": lambda topic: [{"topic_id": topic.id}] * 2,
    "name and then id": lambda topic: [{"name": topic.name}, {"topic_id": topic.id}],
}


@pytest.mark.parametrize("flaw", AMBIGUOUS_DELETIONS)
def test_an_ambiguous_deletion_is_refused(client, topic, flaw):
    assert only(delete(client, *AMBIGUOUS_DELETIONS[flaw](topic))).error_code == Error.INVALID_REQUEST
    assert exists(client, topic.name)


def test_a_topic_created_again_is_a_new_topic(client, topic):
    client.append(topic, batch(b"old", b"older"))
    client.delete_topic(topic)
    reborn = client.create_topic(name=topic.name)
    assert reborn.id != topic.id
    assert client.append(reborn, batch(b"new")) == 0
    assert client.read_values(reborn) == [b"new"]
    assert client.fetch(topic, version=13).error_code == Error.UNKNOWN_TOPIC_ID
    assert client.produce(topic, batch(), version=13).error_code == Error.UNKNOWN_TOPIC_ID


def test_deleting_a_topic_ends_the_fetches_that_wait_on_it(client, connect, topic):
    reader = connect()
    reader.send("Fetch", 12, max_wait_ms=120_000, min_bytes=1, topics=[fetch_topic(topic, {0: 0})])
    assert reader.stays_silent()
    client.delete_topic(topic)
    assert fetched(reader.receive()).error_code in (Error.UNKNOWN_TOPIC_OR_PARTITION, Error.NOT_LEADER_OR_FOLLOWER)
