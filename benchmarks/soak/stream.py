"""The bulk of the load: one producer, two groups whose members come and go, and a reader far behind."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice

from confluent_kafka import KafkaException, Message, TopicPartition

from benchmarks.machine import drop_from_page_cache
from benchmarks.soak import clients
from benchmarks.soak.records import SoakError, value_of
from benchmarks.soak.run import Run

TOPIC = "stream"
_RECORD_SIZE = 2000
_PARTITIONS = 6
_PROTOCOLS = ("classic", "consumer")
_LAG = 0.5
"""Of the horizon."""


class Stream:
    """Record n goes to partition n modulo their count, so its offset says what it must be."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._written = 0
        self._bytes_per_second = run.plan.megabytes_per_second * 1e6
        self._kept_bytes = int(self._bytes_per_second * run.plan.horizon_s / _PARTITIONS)

    def start(self) -> None:
        run = self._run
        clients.create_topic(run, TOPIC, _PARTITIONS, {"retention.bytes": self._kept_bytes})
        run.start_writer("the stream's producer", self._produce)
        for protocol in _PROTOCOLS:
            reached = [0] * _PARTITIONS
            stays = partial(run.goes_on, partial(self._is_all, reached))
            run.start_reader(f"the {protocol} group", partial(self._be_member, protocol, reached, stays))
            run.start_reader(f"the {protocol} group's visitor", partial(self._visit, protocol, reached))
        run.start_reader("the reader far behind", self._lag)
        run.start_writer("the eviction of cached pages", self._evict)

    def _produce(self) -> None:
        with clients.producer(self._run, {"queue.buffering.max.messages": 0}) as producer:
            for numbers in self._run.paced(self._bytes_per_second / _RECORD_SIZE):
                for number in numbers:
                    producer.produce(TOPIC, value_of(number, _RECORD_SIZE), partition=number % _PARTITIONS)
                producer.poll(0)
                self._written = numbers.stop
        self._run.count("stream bytes", self._written * _RECORD_SIZE)

    def _is_all(self, reached: list[int]) -> bool:
        return sum(reached) == self._written

    def _visit(self, protocol: str, reached: list[int]) -> None:
        for stays in self._run.visits():
            if self._be_member(protocol, reached, stays):
                self._run.count(f"{protocol} visits")

    def _be_member(self, protocol: str, reached: list[int], stays: Callable[[], bool]) -> int:
        """Returns how many records it got. A group may read one twice, but may leave none out."""
        settings = {"group.protocol": protocol, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 500}
        if protocol == "classic":
            settings["heartbeat.interval.ms"] = 500
        count = 0
        with clients.consumer(self._run, protocol, settings) as consumer:
            consumer.subscribe([TOPIC])
            for message in clients.messages(consumer, stays):
                _check(message, reached, may_repeat=True)
                count += 1
                with suppress(KafkaException):  # The partition has just been taken from it.
                    consumer.store_offsets(message)
        return count

    def _lag(self) -> None:
        """It has a client for each partition, because librdkafka starves some when their shared queue is full."""
        run, reached = self._run, [0] * _PARTITIONS
        lag = int(self._kept_bytes * _LAG / _RECORD_SIZE)
        ahead = min(self._kept_bytes // 50, 2**20) + _RECORD_SIZE
        settings = {
            "max.partition.fetch.bytes": ahead,
            "queued.max.messages.kbytes": ahead // 1000,
            "fetch.queue.backoff.ms": 20,
        }
        goes_on = partial(run.goes_on, partial(self._is_all, reached))

        def is_due(index: int) -> bool:
            behind = 0 if run.time_is_up.is_set() else lag
            return (reached[index] + behind) * _PARTITIONS + index < self._written and goes_on()

        with ExitStack() as stack:
            consumers = [stack.enter_context(clients.consumer(run, "far-behind", settings)) for _ in reached]
            while not (is_due(0) or run.time_is_up.wait(0.1)):
                pass
            for index, consumer in enumerate(consumers):
                consumer.assign([TopicPartition(TOPIC, index, 0)])
            while goes_on():
                for index, consumer in enumerate(consumers):
                    for message in islice(clients.messages(consumer, partial(is_due, index)), ahead // _RECORD_SIZE):
                        _check(message, reached, may_repeat=False)
                time.sleep(0.02)

    def _evict(self) -> None:
        """Else a machine with memory to spare would serve the reader far behind from its page cache."""
        run = self._run
        while not run.time_is_up.wait(run.plan.horizon_s / 20):
            for path in run.broker.data_directory.glob("ledgers/*.ledger"):
                with suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime > run.plan.horizon_s * _LAG / 3:
                        drop_from_page_cache(path)


def _check(message: Message, reached: list[int], *, may_repeat: bool) -> None:
    partition, offset = message.partition(), message.offset()
    if message.value() != value_of(offset * _PARTITIONS + partition, _RECORD_SIZE):
        raise SoakError(f"offset {offset} of partition {partition} is not what was written")
    if offset == reached[partition]:
        reached[partition] = offset + 1
    elif offset > reached[partition] or not may_repeat:
        raise SoakError(f"offset {offset} of partition {partition} came in the place of {reached[partition]}")
