"""Metadata, DescribeCluster and FindCoordinator: what a client learns about the cluster."""

import uuid

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import batch
from tests.support.broker_process import HOST
from tests.support.client import Topic, new_topic, only, unique_name
from tests.support.error_codes import Error

NOT_ASKED = -(2**31)
ALL_TOPIC_OPERATIONS = 0b1101_1111_1000
ALL_CLUSTER_OPERATIONS = 0b1_1111_1010_0000
OFFSETS_TOPIC = "__consumer_offsets"


@every_version("Metadata")
def test_metadata_describes_the_broker_and_each_partition(broker, client, version):
    topic = client.create_topic(partitions=3)
    reply = client.metadata(topic.name, version=version)
    node, described = only(reply.brokers), only(reply.topics)
    assert (reply.error_code, node.host, node.port, node.rack) == (Error.NONE, HOST, broker.port, None)
    assert reply.controller_id == (node.node_id if version >= 1 else -1)
    assert bool(reply.cluster_id) == (version >= 2)
    assert (described.error_code, described.name, described.is_internal) == (Error.NONE, topic.name, False)
    assert described.topic_id == (topic.id if version >= 10 else None)
    assert sorted(partition.partition_index for partition in described.partitions) == [0, 1, 2]
    for partition in described.partitions:
        assert (partition.error_code, partition.leader_id) == (Error.NONE, node.node_id)
        assert partition.replica_nodes == partition.isr_nodes == [node.node_id]
        assert partition.leader_epoch == (0 if version >= 7 else -1)
        assert not partition.offline_replicas


def test_an_empty_list_means_all_topics_in_version_0_and_none_after_it(client, module_topic):
    def names(version, topics):
        return [topic.name for topic in client.call("Metadata", version, topics=topics).topics]

    assert module_topic.name in names(0, [])
    assert names(1, []) == []
    assert module_topic.name in names(1, None)


def test_a_topic_named_twice_is_described_once(client, module_topic):
    assert only(client.metadata(module_topic.name, module_topic.name).topics).name == module_topic.name


@every_version("Metadata", since=12)
def test_topics_are_found_by_id(client, module_topic, version):
    unknown = uuid.uuid4()
    asked = [{"topic_id": topic_id, "name": None} for topic_id in (module_topic.id, unknown)]
    found = {each.topic_id: each for each in client.call("Metadata", version, topics=asked).topics}
    assert (found[module_topic.id].error_code, found[module_topic.id].name) == (Error.NONE, module_topic.name)
    assert (found[unknown].error_code, found[unknown].name) == (Error.UNKNOWN_TOPIC_ID, None)


@pytest.mark.parametrize("version", [10, 11])
def test_lookup_by_id_is_refused_before_version_12(client, module_topic, version):
    reply = client.call("Metadata", version, topics=[{"topic_id": module_topic.id, "name": None}])
    assert only(reply.topics).error_code == Error.INVALID_REQUEST


@every_version("Metadata", since=4)
def test_a_missing_topic_stays_missing_unless_the_client_allows_creation(client, version):
    name = unique_name()
    described = client.describe_topic(name, version=version)
    assert (described.error_code, described.name, described.partitions) == (Error.UNKNOWN_TOPIC_OR_PARTITION, name, [])
    assert only(client.create_topics(new_topic(name))).error_code == Error.NONE


@every_version("Metadata")
def test_asking_for_a_topic_creates_it(client, version):
    name = unique_name()
    first = client.describe_topic(name, version=version, allow_auto_topic_creation=True)
    assert first.error_code in (Error.NONE, Error.UNKNOWN_TOPIC_OR_PARTITION)  # Kafka creates it after answering.
    client.wait_for_leaders(Topic(name))
    assert len(client.describe_topic(name).partitions) == 1


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("name", ["", ".", "..", "a b", "a/t", "é", "x" * 250], ids=lambda name: repr(name[:5]))
def test_metadata_refuses_an_invalid_name(client, name, create):
    described = client.describe_topic(name, allow_auto_topic_creation=create)
    assert (described.error_code, described.name) == (Error.INVALID_TOPIC_EXCEPTION, name)


def test_the_offsets_topic_is_internal(client):
    described = client.describe_topic(OFFSETS_TOPIC)
    assert (described.error_code, described.is_internal, len(described.partitions)) == (Error.NONE, True, 8)
    assert OFFSETS_TOPIC in [topic.name for topic in client.call("Metadata", 12, topics=None).topics]
    assert client.produce(Topic(OFFSETS_TOPIC), batch()).error_code == Error.INVALID_TOPIC_EXCEPTION


def test_authorized_operations_are_given_only_on_request(client, module_topic):
    def operations(**fields):
        reply = client.metadata(module_topic.name, version=10, **fields)
        return only(reply.topics).topic_authorized_operations, reply.cluster_authorized_operations

    assert operations() == (NOT_ASKED, NOT_ASKED)
    assert operations(include_topic_authorized_operations=True) == (ALL_TOPIC_OPERATIONS, NOT_ASKED)
    assert operations(include_cluster_authorized_operations=True) == (NOT_ASKED, ALL_CLUSTER_OPERATIONS)


@every_version("DescribeCluster")
def test_describe_cluster_agrees_with_metadata(broker, client, version):
    metadata = client.metadata()
    reply = client.call("DescribeCluster", version)
    node = only(reply.brokers)
    assert (reply.error_code, reply.cluster_id, reply.endpoint_type) == (Error.NONE, metadata.cluster_id, 1)
    assert (node.host, node.port, node.rack, node.is_fenced) == (HOST, broker.port, None, False)
    assert node.broker_id == reply.controller_id == only(metadata.brokers).node_id
    assert reply.cluster_authorized_operations == NOT_ASKED
    asked = client.call("DescribeCluster", version, include_cluster_authorized_operations=True)
    assert asked.cluster_authorized_operations == ALL_CLUSTER_OPERATIONS


@pytest.mark.parametrize(
    ("endpoint_type", "error"),
    [(2, Error.MISMATCHED_ENDPOINT_TYPE), (0, Error.UNSUPPORTED_ENDPOINT_TYPE), (9, Error.UNSUPPORTED_ENDPOINT_TYPE)],
)
def test_describe_cluster_describes_brokers_only(client, endpoint_type, error):
    assert client.call("DescribeCluster", 1, endpoint_type=endpoint_type).error_code == error


@every_version("FindCoordinator")
def test_the_broker_coordinates_every_group(broker, client, group, version):
    reply = client.call("FindCoordinator", version, key=group, coordinator_keys=[group])
    found = only(reply.coordinators) if version >= 4 else reply
    assert (found.error_code, found.node_id, found.host, found.port) == (0, client.node_id(), HOST, broker.port)


def test_several_coordinators_are_found_at_once(client):
    keys = ["b", "", "a/ü"]
    found = client.call("FindCoordinator", 4, coordinator_keys=keys).coordinators
    assert [(each.key, each.error_code) for each in found] == [(key, Error.NONE) for key in keys]


@pytest.mark.parametrize("version", [3, 4])
def test_an_unknown_kind_of_coordinator_is_refused(client, version):
    reply = client.call("FindCoordinator", version, key_type=9, key="k", coordinator_keys=["k"])
    found = only(reply.coordinators) if version >= 4 else reply
    assert (found.error_code, found.node_id) == (Error.INVALID_REQUEST, -1)
