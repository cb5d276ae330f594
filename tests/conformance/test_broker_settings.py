"""Broker-wide settings that change what clients see."""

import time

import pytest

from tests.conformance.brokers import BROKER, make_broker
from tests.support.batches import Record, batch
from tests.support.broker_process import HOST, free_port
from tests.support.client import Topic, new_topic, only
from tests.support.error_codes import Error
from tests.support.group_client import GroupClient, Member
from tests.support.polling import eventually


def test_the_default_partition_count_applies_to_both_ways_of_creating(own_broker, connect_to):
    client = connect_to(own_broker({"defaultNumPartitions": 4}, {"num.partitions": 4}))
    assert only(client.create_topics(new_topic("asked", -1))).num_partitions == 4
    client.describe_topic("automatic", allow_auto_topic_creation=True)
    client.wait_for_leaders(Topic("automatic"))
    assert len(client.describe_topic("automatic").partitions) == 4


def test_automatic_creation_can_be_switched_off(own_broker, connect_to):
    client = connect_to(own_broker({"allowAutoTopicCreation": False}, {"auto.create.topics.enable": False}))
    assert client.describe_topic("t", allow_auto_topic_creation=True).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert only(client.create_topics(new_topic("t"))).error_code == Error.NONE


def test_a_new_group_waits_for_more_members_up_to_its_size_limit(own_broker, connect_to, group):
    broker = own_broker(
        {"groupInitialRebalanceDelayMs": 700, "groupMaxSize": 2},
        {"group.initial.rebalance.delay.ms": 700, "group.max.size": 2},
    )
    first, second, third = (Member(connect_to(broker), group) for _ in range(3))
    first.client.wait_for_coordinator()
    first.join_once()
    second.join_once()
    started = time.monotonic()
    first.send_join()
    second.send_join()
    assert (first.receive_join().generation_id, second.receive_join().generation_id) == (1, 1)
    assert time.monotonic() - started >= 0.69
    assert third.join_once().error_code == Error.GROUP_MAX_SIZE_REACHED


def test_a_producer_is_forgotten_when_idle_and_may_then_send_any_sequence(own_broker, connect_to):
    kafka = {"producer.id.expiration.ms": 1000, "producer.id.expiration.check.interval.ms": 100}
    client = connect_to(own_broker({"producerIdExpirationMs": 1000}, kafka))
    topic, producer_id = client.create_topic(), client.init_producer().producer_id
    client.append(topic, batch(producer=(producer_id, 0, 0)))
    after_a_gap = batch(producer=(producer_id, 0, 9))
    eventually(lambda: client.produce(topic, after_a_gap).error_code, lambda error: error == Error.NONE)
    assert client.offset_range(topic) == (0, 2)


@pytest.mark.ours
def test_a_producer_does_not_expire_by_its_own_timestamps(own_broker, connect_to):
    client = connect_to(own_broker({"defaultRetentionTimeInMinutes": 0.005}))
    topic, producer_id = client.create_topic(), client.init_producer().producer_id
    ancient = batch(Record(timestamp=1), producer=(producer_id, 0, 0))
    client.append(topic, ancient)
    eventually(lambda: client.offset_range(topic) == (1, 1))  # Proof that the periodic clean-up has run.
    assert client.append(topic, ancient) == 0


def test_each_listener_gives_its_clients_its_own_advertised_address(tmp_path):
    broker, outer_port = make_broker(tmp_path), free_port()
    inner = f"PLAINTEXT://{broker.bootstrap_servers}"
    bound, advertised = f"{inner},OUTER://{HOST}:{outer_port}", f"{inner},OUTER://outside.invalid:4321"
    if BROKER == "kafka":
        broker.overrides |= {
            "listeners": f"{bound},CONTROLLER://{HOST}:{broker.controller_port}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,OUTER:PLAINTEXT,CONTROLLER:PLAINTEXT",
        }
    else:
        broker.settings |= {
            "kafkaListeners": bound,
            "kafkaAdvertisedListeners": advertised,
            "kafkaProtocolMap": "OUTER:PLAINTEXT",
        }
    with broker:
        for port, address in [(broker.port, (HOST, broker.port)), (outer_port, ("outside.invalid", 4321))]:
            with GroupClient(port) as client:
                client.wait_for_coordinator()
                nodes = [
                    only(client.metadata().brokers),
                    only(client.call("DescribeCluster", 0).brokers),
                    client.call("FindCoordinator", 3, key="group"),
                ]
            assert [(node.host, node.port) for node in nodes] == [address] * 3
