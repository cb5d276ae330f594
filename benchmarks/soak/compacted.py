"""A compacted topic, and a reader that rebuilds the table from it again and again."""

from confluent_kafka import TopicPartition

from benchmarks.soak import clients
from benchmarks.soak.records import SoakError, expect, value_of
from benchmarks.soak.run import Run

TOPIC = "table"
_RECORD_SIZE = 200
_PER_SECOND = 2000
_TOMBSTONE_EVERY = 17


class Compacted:
    """Record n has offset n, and the keys take turns. So the table is always the last round of records."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._per_second = _PER_SECOND * run.plan.share
        self._keys = int(self._per_second * run.plan.horizon_s / 4) + 1
        self._written = self._rebuilt_to = self._rebuilt_size = 0

    def start(self) -> None:
        settings = {"cleanup.policy": "compact", "delete.retention.ms": int(self._run.plan.horizon_s * 100)}
        clients.create_topic(self._run, TOPIC, 1, settings)
        self._run.start_writer("the table's producer", self._produce)
        self._run.start_reader("the table's reader", self._read)

    def _record(self, number: int) -> tuple[bytes | None, bytes]:
        value = value_of(number, _RECORD_SIZE) if number % _TOMBSTONE_EVERY else None
        return value, b"key-%d" % (number % self._keys)

    def _produce(self) -> None:
        with clients.producer(self._run, {"compression.type": "lz4", "linger.ms": 50}) as producer:
            for numbers in self._run.paced(self._per_second):
                for number in numbers:
                    producer.produce(TOPIC, *self._record(number))
                producer.poll(0)
                self._written = numbers.stop

    def _read(self) -> None:
        while self._run.goes_on(self._has_rebuilt_all):
            self._run.time_is_up.wait(self._run.plan.horizon_s / 4)
            self._rebuild()

    def _has_rebuilt_all(self) -> bool:
        """If the last record is a tombstone, compaction may have removed it."""
        return all(number % _TOMBSTONE_EVERY == 0 for number in range(self._rebuilt_to, self._written))

    def _rebuild(self) -> None:
        """Reads until it has caught up, so that nothing can have outdated the last round before it was read."""
        offsets: set[int] = set()
        end = 0
        with clients.consumer(self._run, "rebuilder", {"enable.partition.eof": True}) as consumer:
            consumer.assign([start := TopicPartition(TOPIC, 0, 0)])
            for message in clients.messages(consumer, lambda: self._run.goes_on(lambda: False)):
                offset = message.offset()
                if offset < end:
                    raise SoakError(f"offset {offset} came after {end - 1}")
                expect((message.value(), message.key()), self._record(offset), f"the record at offset {offset}")
                offsets.add(offset)
                end = offset + 1
                if end == consumer.get_watermark_offsets(start, cached=True)[1]:
                    break
        if self._run.failures:
            return
        for offset in range(max(end - self._keys, 0), end):
            if offset % _TOMBSTONE_EVERY and offset not in offsets:
                raise SoakError(f"offset {offset}, the latest of its key, is gone")
        self._run.count("compacted away", end - len(offsets) - (self._rebuilt_to - self._rebuilt_size))
        self._rebuilt_to, self._rebuilt_size = end, len(offsets)
