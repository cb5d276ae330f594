"""Groups that move between the classic protocol and that of KIP-848."""

from contextlib import ExitStack

import confluent_kafka
import pytest

from tests.support.batches import batch
from tests.support.client import only
from tests.support.consumer_client import (
    Consumer,
    assigned_by,
    assignment,
    describe_consumers,
    partitions_of,
    subscription,
)
from tests.support.error_codes import Error
from tests.support.group_client import stabilize
from tests.support.polling import eventually


@pytest.fixture
def topic(client):
    return client.create_topic(2)


@pytest.fixture
def classic(member, topic):
    return lambda *instance: member(*instance, protocols={"range": subscription(topic.name)}, protocol_type="consumer")


def lead(member, topic, user_data=None):
    assert member.join().leader == member.id
    assert member.sync({member: assignment({topic.name: [0, 1]}, user_data)}).error_code == Error.NONE
    return member


def rejoin(member, topic):
    reply = member.join()
    assert (reply.error_code, reply.leader, reply.members) == (Error.NONE, "", [])
    return partitions_of(topic, *assigned_by(member.sync().assignment).get(topic.name, []))


def type_of(client, group):
    return client.list_groups()[group].group_type


def test_an_empty_group_takes_the_protocol_of_its_next_member_and_keeps_its_offsets(client, group, topic, classic):
    old = lead(classic(), topic)
    assert (old.commit(topic, 7), old.leave()) == (Error.NONE, Error.NONE)
    new = Consumer(client, group, topic).join()
    assert (type_of(client, group), new.epoch) == ("consumer", 2)
    new.heartbeat(member_epoch=-1)
    assert lead(classic(), topic).generation == 1
    assert (type_of(client, group), client.all_committed(group)) == ("classic", {(topic.name, 0): 7})


def test_a_live_group_is_upgraded_and_downgraded(client, group, topic, classic):
    old = lead(classic(), topic)
    new = Consumer(client, group, topic).join()
    assert (type_of(client, group), new.epoch, new.assigned) == ("consumer", 2, set())
    types = {each.member_id: each.member_type for each in describe_consumers(client, group).members}
    assert types == {old.id: 0, new.id: 1}
    assert (old.heartbeat(), old.commit(topic, 1, version=8)) == (Error.REBALANCE_IN_PROGRESS, Error.NONE)
    kept = rejoin(old, topic)
    assert (len(kept), old.generation, old.heartbeat()) == (1, 2, Error.NONE)
    assert new.acknowledge() == partitions_of(topic, 0, 1) - kept
    assert old.commit(topic, 1, generation_id_or_member_epoch=3) == Error.ILLEGAL_GENERATION

    new.heartbeat(member_epoch=-1)
    assert (type_of(client, group), old.heartbeat()) == ("classic", Error.REBALANCE_IN_PROGRESS)
    assert lead(old, topic).generation == 3


def test_a_cooperative_member_gives_up_a_partition_between_two_joins(client, group, topic, classic):
    old = lead(classic(), topic)
    new = Consumer(client, group, topic).join()
    old.protocols = {"range": subscription(topic.name, owned={topic.name: [0, 1]})}
    _, kept = only(list(rejoin(old, topic)))
    assert (old.generation, old.heartbeat(), new.acknowledge()) == (1, Error.REBALANCE_IN_PROGRESS, set())
    old.protocols = {"range": subscription(topic.name, owned={topic.name: [kept]})}
    assert (rejoin(old, topic), old.generation) == (partitions_of(topic, kept), 2)
    assert new.acknowledge() == partitions_of(topic, 1 - kept)


def test_a_classic_member_joins_a_consumer_group(client, group, topic, classic, member):
    first, second = Consumer(client, group, topic).join(), classic()
    assert member().join_once().error_code == Error.INCONSISTENT_GROUP_PROTOCOL
    assert (rejoin(second, topic), second.heartbeat()) == (set(), Error.NONE)
    first.heartbeat()
    first.acknowledge()
    assert second.heartbeat() == Error.REBALANCE_IN_PROGRESS
    assert rejoin(second, topic) == partitions_of(topic, 0, 1) - first.assigned
    assert second.heartbeat(generation_id=9) == Error.ILLEGAL_GENERATION
    assert second.heartbeat(member_id=first.id) == Error.UNKNOWN_MEMBER_ID
    assert second.sync(protocol_name="other").error_code == Error.INCONSISTENT_GROUP_PROTOCOL
    assert second.leave() == Error.NONE
    first.wait_for(partitions_of(topic, 0, 1))


def test_a_static_member_changes_protocol_without_a_rebalance(client, group, topic, classic):
    lead(classic("one"), topic)
    new = Consumer(client, group, topic, instance_id="one").join()
    assert (new.epoch, new.assigned) == (1, partitions_of(topic, 0, 1))
    new.heartbeat(member_epoch=-2)
    back = classic("one")
    assert (rejoin(back, topic), back.heartbeat()) == (partitions_of(topic, 0, 1), Error.NONE)
    assert (type_of(client, group), client.describe_group(group).group_state) == ("classic", "Stable")


@pytest.mark.parametrize("obstacle", ["other protocol type", "user data"])
def test_a_group_that_cannot_be_upgraded_is_left_alone(client, group, topic, classic, member, obstacle):
    old = lead(classic(), topic, b"state") if obstacle == "user data" else only(stabilize(member()))
    assert Consumer(client, group, topic).try_join().error_code == Error.GROUP_ID_NOT_FOUND
    assert (type_of(client, group), old.heartbeat()) == ("classic", Error.NONE)


class Fleet:
    """Consumers of confluent-kafka, which commit what they read."""

    def __init__(self, broker, client, group, topic, cleanup):
        self.consumers, self.received = [], []
        self._config = {"bootstrap.servers": broker.bootstrap_servers, "group.id": group}
        self._config |= {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        self._client, self._topic, self._cleanup, self._sent = client, topic, cleanup, []

    def start(self, subscription, **config):
        self.consumers.append(consumer := confluent_kafka.Consumer(self._config | config))
        self._cleanup.callback(consumer.close)
        consumer.subscribe([subscription])
        self.share_the_work()

    def stop_oldest(self):
        self.consumers.pop(0).close()
        self.share_the_work()

    def share_the_work(self):
        share = 4 // len(self.consumers)
        eventually(self._poll, lambda hands: [len(hand) for hand in hands] == [share] * len(hands))
        for partition in range(4):
            self._sent.append(str(len(self._sent)).encode())
            self._client.append(self._topic, batch(self._sent[-1]), partition=partition)
        eventually(self._poll, lambda _: len(self.received) >= len(self._sent))
        assert sorted(self.received) == sorted(self._sent)

    def _poll(self):
        for consumer in self.consumers:
            if (message := consumer.poll(0.01)) is not None:
                assert message.error() is None
                self.received.append(message.value())
                consumer.commit(message, asynchronous=False)
        hands = [[each.partition for each in consumer.assignment()] for consumer in self.consumers]
        assert sum(map(len, hands)) == len(set().union(*hands)), f"a partition has two owners: {hands}"
        return hands


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_confluent_kafka_migrates_there_and_back_and_reads_everything_once(broker, client, group, strategy):
    topic = client.create_topic(4)
    old = {"group.protocol": "classic", "partition.assignment.strategy": strategy, "heartbeat.interval.ms": 100}
    new = {"group.protocol": "consumer"}
    with ExitStack() as cleanup:
        fleet = Fleet(broker, client, group, topic, cleanup)
        fleet.start(topic.name, **old)
        fleet.start(topic.name, **new)
        assert sorted(each.member_type for each in describe_consumers(client, group).members) == [0, 1]
        fleet.stop_oldest()
        fleet.start(f"^{topic.name[:-1]}.", **new)
        fleet.stop_oldest()
        fleet.start(topic.name, **old)
        fleet.stop_oldest()
        assert type_of(client, group) == "classic"
