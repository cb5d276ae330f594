"""Transactions, of which some are aborted, and readers of both protocols that must see exactly the others."""

from functools import partial

from confluent_kafka import TopicPartition

from benchmarks.soak import clients
from benchmarks.soak.records import expect, number_in, value_of
from benchmarks.soak.run import PATIENCE_S, Run
from tests.support.pulsar import EARLIEST

TOPIC = "orders"
_PARTITIONS = 3
_RECORD_SIZE = 300
_RECORDS = 10
"""Of each transaction, in each partition."""
_ABORT_EVERY = 4
_PER_SECOND = 20
_ABORTED = 2**62


class Transactions:
    """Each partition gets the same committed records, numbered from 0. Aborted ones have numbers of their own."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._committed = 0

    def start(self) -> None:
        clients.create_topic(self._run, TOPIC, _PARTITIONS, clients.kept_for_the_horizon(self._run))
        self._run.start_writer("the transactional producer", self._produce)
        self._run.start_reader("the read_committed reader", self._read)
        self._run.start_reader("the Pulsar reader of transactions", self._subscribe)

    def _produce(self) -> None:
        run = self._run
        with clients.producer(run, {"transactional.id": TOPIC}) as producer, clients.consumer(run, "source") as source:
            producer.init_transactions(PATIENCE_S)
            for due in run.paced(max(_PER_SECOND * run.plan.share, 2)):
                for serial in due:
                    aborts = serial % _ABORT_EVERY == 1
                    first = _ABORTED if aborts else self._committed
                    producer.begin_transaction()
                    for number in range(first, first + _RECORDS):
                        for index in range(_PARTITIONS):
                            producer.produce(TOPIC, value_of(number, _RECORD_SIZE), partition=index)
                    offsets = [TopicPartition(TOPIC, 0, first + _RECORDS)]
                    producer.send_offsets_to_transaction(offsets, source.consumer_group_metadata(), PATIENCE_S)
                    clients.flush(producer)  # Or an abort would drop the records before they were sent.
                    (producer.abort_transaction if aborts else producer.commit_transaction)(PATIENCE_S)
                    self._committed += 0 if aborts else _RECORDS
                    run.count("aborts" if aborts else "commits")
            (stored,) = source.committed([TopicPartition(TOPIC, 0)], PATIENCE_S)
            expect(stored.offset, self._committed, "the offset that transactions have committed")

    def _read(self) -> None:
        reached = [0] * _PARTITIONS
        with clients.consumer(self._run, "auditor", {"isolation.level": "read_committed"}) as consumer:
            consumer.assign([TopicPartition(TOPIC, index, 0) for index in range(_PARTITIONS)])
            for message in clients.messages(consumer, partial(self._goes_on, reached)):
                _check(message.value(), message.partition(), reached)

    def _subscribe(self) -> None:
        reached = [0] * _PARTITIONS
        with clients.pulsar_client(self._run) as client:
            consumer = client.subscribe(TOPIC, "bookkeeper", initial_position=EARLIEST)
            for message in clients.pulsar_messages(consumer, partial(self._goes_on, reached)):
                _check(message.data(), message.message_id().partition(), reached)
                consumer.acknowledge(message)

    def _goes_on(self, reached: list[int]) -> bool:
        return self._run.goes_on(lambda: reached == [self._committed] * _PARTITIONS)


def _check(value: bytes, partition: int, reached: list[int]) -> None:
    expect(number_in(value, _RECORD_SIZE), reached[partition], f"the next committed record of partition {partition}")
    reached[partition] += 1
