"""`kill -9` under load. KOP_KILL_ROUNDS sets the number of kills."""

import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from tests.support.core import ledgers_of
from tests.support.group_client import GroupClient
from tests.support.kop_process import KopProcess
from tests.support.polling import eventually

ROUNDS = int(os.environ.get("KOP_KILL_ROUNDS", "3"))
PARTITIONS = 3
QUICK_RETRIES = {"reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 100, "retry.backoff.ms": 20, "log_level": 0}


class Writer:
    def __init__(self, name, bootstrap_servers, topic):
        self.sent = 0
        self.acknowledged = {}
        self.errors = []
        self._name = name
        self._topic = topic
        settings = {"enable.idempotence": True, "linger.ms": 1, "batch.num.messages": 10, "message.timeout.ms": 0}
        self._producer = Producer({"bootstrap.servers": bootstrap_servers, **settings, **QUICK_RETRIES})

    def run(self, stopping):
        while not stopping.is_set():
            for _ in range(max(0, min(20, 300 - len(self._producer)))):
                value = b"%s %d " % (self._name, self.sent) + b"." * 100
                self._producer.produce(self._topic, value, partition=self.sent % PARTITIONS, on_delivery=self._report)
                self.sent += 1
            self._producer.poll(0)
            stopping.wait(0.005)
        assert self._producer.flush(60) == 0

    def _report(self, error, message):
        if error is None:
            self.acknowledged[message.value()] = (message.partition(), message.offset())
        else:
            self.errors.append(error)


class Committer:
    """Each commit goes to a partition of its own for a long while, so that no later one can hide its loss."""

    SLOTS = 200

    def __init__(self, bootstrap_servers, topic):
        self.acknowledged = {}
        self.latest = 0
        self._topic = topic
        self._consumer = Consumer({"bootstrap.servers": bootstrap_servers, "group.id": "group", **QUICK_RETRIES})

    def run(self, stopping):
        try:
            for offset in itertools.takewhile(lambda _: not stopping.is_set(), itertools.count(1)):
                slot = offset % self.SLOTS
                try:
                    self._consumer.commit(offsets=[TopicPartition(self._topic, slot, offset)], asynchronous=False)
                except KafkaException:
                    continue  # Its outcome is unknown.
                self.acknowledged[slot] = self.latest = offset
                stopping.wait(0.002)
        finally:
            self._consumer.close()


def assert_commits_are_kept(broker, topic, committer):
    acknowledged = dict(committer.acknowledged)
    with GroupClient(broker.port) as client:
        client.wait_for_coordinator()
        stored = client.all_committed("group")
    assert {slot: at for slot, at in acknowledged.items() if stored.get((topic.name, slot), -1) < at} == {}


def assert_records_are_kept(broker, topic, writers):
    with GroupClient(broker.port) as client:
        logs = [client.read_all(topic, partition=partition) for partition in range(PARTITIONS)]
    stored = {record.value: (partition, record.offset) for partition, log in enumerate(logs) for record in log}
    assert [writer.errors for writer in writers] == [[], []]
    assert sum(map(len, logs)) == len(stored) == sum(writer.sent for writer in writers)
    assert stored == writers[0].acknowledged | writers[1].acknowledged
    for log in logs:
        assert [record.offset for record in log] == list(range(len(log)))
        for name in (b"a", b"b"):
            numbers = [int(record.value.split()[1]) for record in log if record.value.startswith(name)]
            assert numbers == sorted(numbers)


def wait_for_progress(writers, committer, tasks):
    def progress():
        for task in tasks:
            assert not task.done(), task.result()
        return [*(len(writer.acknowledged) for writer in writers), committer.latest]

    amounts = [random.randint(400, 1500), random.randint(400, 1500), random.randint(5, 20)]
    goals = [done + amount for done, amount in zip(progress(), amounts, strict=True)]
    eventually(progress, lambda now: all(done >= goal for done, goal in zip(now, goals, strict=True)), timeout_s=60)


@pytest.mark.timeout(120 + 15 * ROUNDS)
@pytest.mark.parametrize("journal", [True, False])
def test_nothing_acknowledged_is_lost_duplicated_or_moved(tmp_path, journal):
    with KopProcess(tmp_path, {"journalSyncData": journal, **ledgers_of(40)}) as broker:
        with GroupClient(broker.port) as client:
            records, commits = client.create_topic(PARTITIONS), client.create_topic(Committer.SLOTS)
        writers = [Writer(name, broker.bootstrap_servers, records.name) for name in (b"a", b"b")]
        committer = Committer(broker.bootstrap_servers, commits.name)
        stopping = threading.Event()
        with ThreadPoolExecutor(3) as pool:
            tasks = [pool.submit(each.run, stopping) for each in (*writers, committer)]
            try:
                for _ in range(ROUNDS):
                    wait_for_progress(writers, committer, tasks)
                    broker.kill()
                    broker.start()
                    assert_commits_are_kept(broker, commits, committer)
                wait_for_progress(writers, committer, tasks)
            finally:
                stopping.set()
        for task in tasks:
            task.result()
        broker.kill()
        broker.start()

        assert_records_are_kept(broker, records, writers)
        assert_commits_are_kept(broker, commits, committer)
        assert "Repairing the tails" in broker.log
        assert "Traceback" not in broker.log
        assert len(list(broker.data_directory.rglob("*.ledger"))) > (ROUNDS + 1) * (PARTITIONS + 1)
