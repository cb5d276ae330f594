"""A program that copies one topic to another exactly once, and notes in a diary what it tries and what it is told."""

import faulthandler
import itertools
import json
import random
import signal
import sys
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

GROUP = "copiers"
SINK_PARTITIONS = 3
QUICK_RETRIES = {"reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 100, "retry.backoff.ms": 20, "log_level": 0}
GAVE_UP_STATUS = 3

_SESSION = {"heartbeat.interval.ms": 100, "fetch.error.backoff.ms": 20}
_RECORDS_PER_TRANSACTION = 5
_SHARE_ABORTED = 0.2
_STALL_AFTER_TIMEOUT_S = 4


class Copier:
    def __init__(self, servers, name, source, sink, timeout_s, diary):
        timeout_ms, self._stall_s = int(timeout_s) * 1000, int(timeout_s) + _STALL_AFTER_TIMEOUT_S
        shared = {"bootstrap.servers": servers, **QUICK_RETRIES}
        transactions = {"transactional.id": name, "transaction.timeout.ms": timeout_ms}
        reading = {"isolation.level": "read_committed", "auto.offset.reset": "earliest", "enable.auto.commit": False}
        self._producer = Producer(shared | transactions | {"linger.ms": 1})
        membership = {"group.id": GROUP, "group.instance.id": name, "session.timeout.ms": timeout_ms}
        self._consumer = Consumer(shared | _SESSION | reading | membership)
        self._source, self._sink, self._diary = source, sink, diary
        self._held = []
        self._membership = None

    def run(self):
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(self._stall_s)
        _retry(self._producer.init_transactions)
        _retry(lambda: self._producer.list_topics(self._sink), whatever_the_error=True)
        self._consumer.subscribe([self._source], on_assign=self._reassigned, on_revoke=self._reassigned)
        for count in itertools.count():
            # After a broker's restart, librdkafka can wait for ever with no request under way. The alarm ends that.
            if self._consumer.assignment():  # It can also wait for ever to join, for metadata that it has given up on.
                signal.alarm(self._stall_s)
            self._gather()
            if self._held:
                self._attempt(f"{Path(self._diary.name).stem}.{count}")

    def _reassigned(self, consumer, _partitions):
        """Offsets are committed in the name of the generation in which their records were read."""
        self._held.clear()
        self._membership = consumer.consumer_group_metadata()

    def _gather(self):
        while (message := self._consumer.poll(0 if self._held else 0.1)) is not None:
            if message.error() is None:
                self._held.append((message.partition(), int(message.value()), message.offset()))
            elif message.error().fatal() or message.error().name() == "_FATAL":
                raise KafkaException(message.error())
            if len(self._held) >= _RECORDS_PER_TRANSACTION:
                return

    def _attempt(self, attempt):
        producer = self._producer
        self._note(attempt, "aborted")  # Which is what it is until a commit is asked for.
        ends = {partition: offset + 1 for partition, _, offset in self._held}
        offsets = [TopicPartition(self._source, *each) for each in ends.items()]
        try:
            producer.begin_transaction()
            for partition, number, _ in self._held:
                producer.produce(self._sink, f"{attempt} {partition} {number}", partition=number % SINK_PARTITIONS)
            _retry(lambda: producer.send_offsets_to_transaction(offsets, self._membership))
            if random.random() >= _SHARE_ABORTED:
                self._note(attempt, "unknown")
                _retry(producer.commit_transaction)
                self._note(attempt, "committed")
                self._held.clear()
                return
            producer.flush()
        except KafkaException as failure:
            print(attempt, failure, flush=True)
        _retry(producer.abort_transaction)

    def _note(self, attempt, outcome):
        inputs = [(partition, number) for partition, number, _ in self._held]
        self._diary.write(json.dumps([attempt, inputs, outcome]).encode() + b"\n")


def _retry(call, whatever_the_error=False):
    while True:
        try:
            return call()
        except KafkaException as failure:
            if not (whatever_the_error or failure.args[0].retriable()):
                raise


if __name__ == "__main__":
    *arguments, diary_path = sys.argv[1:]
    with open(diary_path, "ab", buffering=0) as diary:
        try:
            Copier(*arguments, diary).run()
        except KafkaException as failure:
            print("gave up:", failure, flush=True)
            sys.exit(GAVE_UP_STATUS)
