"""Clients that come once and never again, each with a topic, a group, a transactional id and names of its own."""

import time
from collections.abc import Callable

from confluent_kafka import TopicPartition

from benchmarks.soak import clients
from benchmarks.soak.records import expect, value_of
from benchmarks.soak.run import PATIENCE_S, Run
from tests.support.pulsar import EARLIEST

GUEST_BOOK = "guest-book"
"""It stays, so the broker has to forget each producer that wrote to it, and each group that committed on it."""
_RECORD_SIZE = 100
_PER_SECOND = 1


class Churn:
    def __init__(self, run: Run) -> None:
        self._run = run

    def start(self) -> None:
        clients.create_topic(self._run, GUEST_BOOK, 1, clients.kept_for_the_horizon(self._run))
        self._run.start_writer("the short-lived clients", self._churn)

    def _churn(self) -> None:
        run, admin = self._run, clients.admin(self._run)
        for due in run.paced(max(_PER_SECOND * run.plan.share, 0.3)):
            for serial in due:
                name, value = f"brief-{serial}", value_of(serial, _RECORD_SIZE)
                clients.create_topic(run, name, 1, {})
                self._use_kafka(name, value)
                self._use_pulsar(name, value)
                admin.delete_topics([name])[name].result(PATIENCE_S)
                run.count("short lives")
        groups = admin.list_consumer_groups().result(PATIENCE_S).valid
        run.count("groups forgotten", run.counts["short lives"] - sum("brief" in each.group_id for each in groups))

    def _use_kafka(self, name: str, value: bytes) -> None:
        with clients.producer(self._run, {"transactional.id": name, "retry.backoff.ms": 10}) as producer:
            producer.list_topics(timeout=PATIENCE_S)  # Else it looks for its coordinator only after a pause.
            producer.init_transactions(PATIENCE_S)
            producer.begin_transaction()
            producer.produce(name, value)
            producer.produce(GUEST_BOOK, value)
            producer.commit_transaction(PATIENCE_S)
        with clients.consumer(self._run, name, {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 50}) as consumer:
            consumer.subscribe([name])
            message = next(clients.messages(consumer, _patiently()), None)
            expect(message and message.value(), value, f"the record of {name}")
            consumer.commit(offsets=[TopicPartition(name, 0, 1), TopicPartition(GUEST_BOOK, 0, 0)], asynchronous=False)

    def _use_pulsar(self, name: str, value: bytes) -> None:
        with clients.pulsar_client(self._run) as client:
            client.create_producer(GUEST_BOOK, producer_name=name, send_timeout_millis=0).send(value)
            # The client's consumer of a whole topic can crash its process as it unsubscribes.
            client.subscribe(f"{GUEST_BOOK}-partition-0", f"{name}-passer").unsubscribe()
            consumer = client.subscribe(name, f"{name}-reader", initial_position=EARLIEST)
            message = consumer.receive(PATIENCE_S * 1000)
            expect(message.data(), value, f"the message of {name}")
            consumer.acknowledge(message)


def _patiently() -> Callable[[], bool]:
    deadline = time.monotonic() + PATIENCE_S
    return lambda: time.monotonic() < deadline
