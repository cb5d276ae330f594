"""Reads the copy in a child process, which notes in a diary each record, and each end of a partition, that it meets.

librdkafka can deadlock when a broker leaves the metadata (https://github.com/confluentinc/librdkafka/issues/5476).
An alarm then ends the child, and another goes on after the last record that it noted.
"""

import json
import signal
import subprocess
import sys
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from tests.faults.copying.checker import Input, Read
from tests.faults.copying.copier import QUICK_RETRIES, SINK_PARTITIONS

_ROOT = Path(__file__).parents[3]
_STALL_S = 10


def new_notes(diary):
    """The whole lines that have been added since the last call."""
    for line in diary.readlines():
        if not line.endswith(b"\n"):
            diary.seek(-len(line), 1)
            return
        yield json.loads(line)


class Reader:
    def __init__(self, diary_path, servers, sink, isolation="read_committed"):
        self.reads = []
        self._ends = {}
        self._next_offsets = [OFFSET_BEGINNING] * SINK_PARTITIONS
        self._arguments = [diary_path, servers, sink, isolation]
        diary_path.touch(exist_ok=False)
        self._diary = diary_path.open("rb")
        self._launch()

    def poll(self):
        """Returns, for each partition, the latest offset at which it found nothing more to read."""
        status = self._process.poll()
        for partition, offset, value in new_notes(self._diary):
            if value is None:
                self._ends[partition] = offset
            else:
                attempt, *copied = value.split()
                self.reads.append(Read(partition, offset, attempt, Input(*map(int, copied))))
                self._next_offsets[partition] = offset + 1
        if status is not None:
            assert status == -signal.SIGALRM
            self._launch()
        return self._ends

    def close(self):
        self._process.kill()
        self._process.wait()
        self._diary.close()

    def _launch(self):
        command = [sys.executable, "-m", __name__, *self._arguments, *map(str, self._next_offsets)]
        self._process = subprocess.Popen(command, cwd=_ROOT, stdin=subprocess.DEVNULL)


def _read(diary, servers, sink, isolation, *offsets):
    # It starts again from the beginning if its offset vanishes, which the checker then sees as duplicates.
    reading = {"isolation.level": isolation, "auto.offset.reset": "earliest", "enable.partition.eof": True}
    waiting = {"fetch.wait.max.ms": 50, "fetch.error.backoff.ms": 20}
    group = {"group.id": "unused", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": servers} | group | reading | waiting | QUICK_RETRIES)
    consumer.assign([TopicPartition(sink, index, int(offset)) for index, offset in enumerate(offsets)])
    while True:
        signal.alarm(_STALL_S)
        consumer.assignment()  # Returns only if librdkafka's main thread is alive.
        for message in consumer.consume(10_000, 0.02):
            if message.error() is None or message.error().code() == KafkaError._PARTITION_EOF:
                value = None if message.error() else message.value().decode()
                diary.write(json.dumps([message.partition(), message.offset(), value]).encode() + b"\n")


if __name__ == "__main__":
    with open(sys.argv[1], "ab", buffering=0) as diary:
        _read(diary, *sys.argv[2:])
