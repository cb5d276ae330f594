"""Transactions as confluent-kafka makes them."""

from contextlib import ExitStack, closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition

from tests.support.batches import batch
from tests.support.client import unique_name
from tests.support.polling import eventually

TIMEOUT_S = 30


@pytest.fixture
def new_producer(broker):
    name = unique_name("transactor")

    def start(topic):
        producer = Producer({"bootstrap.servers": broker.bootstrap_servers, "transactional.id": name})
        producer.list_topics(topic.name, TIMEOUT_S)  # Or it waits for its next periodic look at the metadata.
        producer.init_transactions(TIMEOUT_S)
        return producer

    return start


@pytest.fixture
def new_consumer(broker, group):
    shared = {"bootstrap.servers": broker.bootstrap_servers, "group.id": group, "fetch.wait.max.ms": 20}
    shared |= {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
    with ExitStack() as cleanup:
        yield lambda settings=None: cleanup.enter_context(closing(Consumer(shared | (settings or {}))))


@pytest.fixture
def read(new_consumer):
    def to_the_end(topic, isolation="read_committed"):
        consumer = new_consumer({"isolation.level": isolation, "enable.partition.eof": True})
        consumer.assign([TopicPartition(topic.name, 0, OFFSET_BEGINNING)])
        values = []
        while (message := consumer.poll(TIMEOUT_S)).error() is None:
            values.append(message.value())
        assert message.error().code() == KafkaError._PARTITION_EOF
        return values

    return to_the_end


def begin_with(producer, topic, *values):
    producer.begin_transaction()
    for value in values:
        producer.produce(topic.name, value)
    assert producer.flush(TIMEOUT_S) == 0


def test_aborted_and_open_writes_are_seen_only_by_read_uncommitted(topic, new_producer, read):
    producer = new_producer(topic)
    begin_with(producer, topic, b"aborted")
    producer.abort_transaction(TIMEOUT_S)
    begin_with(producer, topic, b"committed")
    producer.commit_transaction(TIMEOUT_S)
    begin_with(producer, topic, b"open")
    assert read(topic) == [b"committed"]
    assert read(topic, "read_uncommitted") == [b"aborted", b"committed", b"open"]


def test_a_replaced_producer_learns_that_it_is_fenced(topic, new_producer, read):
    old = new_producer(topic)
    begin_with(old, topic, b"old")
    new = new_producer(topic)
    with pytest.raises(KafkaException) as failure:
        old.commit_transaction(TIMEOUT_S)
    assert failure.value.args[0].code() == KafkaError._FENCED
    begin_with(new, topic, b"new")
    new.commit_transaction(TIMEOUT_S)
    assert eventually(lambda: read(topic)) == [b"new"]


def test_a_transformer_that_dies_mid_transaction_is_resumed_exactly_once(client, new_producer, new_consumer, read):
    def transform(count):
        messages = consumer.consume(count, TIMEOUT_S)
        begin_with(producer, sink, *(message.value().upper() for message in messages))
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata(), TIMEOUT_S)

    source, sink = client.create_topic(), client.create_topic()
    client.append(source, batch(b"a", b"b", b"c", b"d", b"e"))
    producer, consumer = new_producer(sink), new_consumer()
    consumer.subscribe([source.name])
    transform(2)
    producer.commit_transaction(TIMEOUT_S)
    transform(2)
    consumer.close()

    producer, consumer = new_producer(sink), new_consumer()
    consumer.subscribe([source.name])
    transform(3)
    producer.commit_transaction(TIMEOUT_S)
    assert [each.offset for each in consumer.committed([TopicPartition(source.name, 0)], TIMEOUT_S)] == [5]
    assert eventually(lambda: read(sink), lambda values: len(values) >= 5) == [b"A", b"B", b"C", b"D", b"E"]
    assert read(sink, "read_uncommitted").count(b"C") == 2
