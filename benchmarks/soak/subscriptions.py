"""A Pulsar producer, subscriptions whose consumers come and go and refuse messages, and a Kafka reader of it all."""

from collections.abc import Callable
from functools import partial

import pulsar
from confluent_kafka import TopicPartition

from benchmarks.soak import clients
from benchmarks.soak.records import Coverage, expect, number_in, value_of
from benchmarks.soak.run import Run
from tests.support.pulsar import EARLIEST

TOPIC = "queue"
_RECORD_SIZE = 1000
_PER_SECOND = 1000
_KEYS = 101
_REFUSE_EVERY = 500
_TYPES = (pulsar.ConsumerType.Shared, pulsar.ConsumerType.KeyShared, pulsar.ConsumerType.Failover)


class Subscriptions:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._written = 0

    def start(self) -> None:
        run = self._run
        clients.create_topic(run, TOPIC, 1, clients.kept_for_the_horizon(run))
        run.start_writer("the Pulsar producer", self._produce)
        for kind in _TYPES:
            seen = Coverage()
            stays = partial(run.goes_on, lambda seen=seen: seen.first_missing == self._written)
            run.start_reader(f"the {kind.name} subscription", partial(self._consume, kind, "stayer", seen, stays))
            run.start_reader(f"the {kind.name} subscription's visitor", partial(self._visit, kind, seen))
        run.start_reader("the Kafka reader of Pulsar's messages", self._read)

    def _produce(self) -> None:
        run = self._run

        def note_failure(result: pulsar.Result, _id: pulsar.MessageId) -> None:
            if result != pulsar.Result.Ok and not run.failures:
                run.fail(f"a Pulsar send failed: {result}")

        with clients.pulsar_client(run) as client:
            producer = client.create_producer(
                TOPIC, batching_enabled=True, block_if_queue_full=True, send_timeout_millis=0
            )
            for numbers in run.paced(_PER_SECOND * run.plan.share):
                for number in numbers:
                    producer.send_async(value_of(number, _RECORD_SIZE), note_failure, partition_key=str(number % _KEYS))
                self._written = numbers.stop
            producer.flush()
        run.count("Pulsar written", self._written)

    def _visit(self, kind: pulsar.ConsumerType, seen: Coverage) -> None:
        for stays in self._run.visits():
            # Of Failover's consumers, the one whose name sorts first is served.
            if self._consume(kind, "guest", seen, stays):
                self._run.count(f"{kind.name} visits")

    def _consume(self, kind: pulsar.ConsumerType, name: str, seen: Coverage, stays: Callable[[], bool]) -> int:
        """Returns how many messages it got. One that it refuses counts as seen only when it has come again."""
        count = 0
        with clients.pulsar_client(self._run) as client:
            consumer = client.subscribe(
                TOPIC,
                kind.name,
                kind,
                consumer_name=name,
                initial_position=EARLIEST,
                negative_ack_redelivery_delay_ms=200,
            )
            for message in clients.pulsar_messages(consumer, stays):
                number = number_in(message.data(), _RECORD_SIZE)
                count += 1
                if (
                    kind == pulsar.ConsumerType.Shared
                    and number % _REFUSE_EVERY == 0
                    and not message.redelivery_count()
                ):
                    consumer.negative_acknowledge(message)
                    self._run.count("refusals")
                else:
                    seen.add(number)
                    consumer.acknowledge(message)
        return count

    def _read(self) -> None:
        reached = 0
        goes_on = partial(self._run.goes_on, lambda: reached == self._written)
        with clients.consumer(self._run, "converter") as consumer:
            consumer.assign([TopicPartition(TOPIC, 0, 0)])
            for message in clients.messages(consumer, goes_on):
                expect(number_in(message.value(), _RECORD_SIZE), reached, f"the message at offset {message.offset()}")
                reached += 1
