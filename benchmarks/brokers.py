"""The two brokers, set up to make equal promises."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.load_generator import BenchmarkError
from benchmarks.rows import Pair
from tests.support.broker_process import BrokerProcess
from tests.support.kafka_peer import ApacheKafka
from tests.support.kop_process import KopProcess
from tests.support.peers import PEERS_DIRECTORY

KAFKA = "kafka"
KOP = "kop"
KOP_PULSAR = "kop-pulsar"
"""kop with entryFormat=pulsar."""
# By default Kafka keeps a deleted topic's files for a minute, which would fill the disk and the page cache.
_PROMPT_DELETION = {"log.initial.task.delay.ms": 200, "log.segment.delete.delay.ms": 200}
# Kafka's coordinators at their best on one core: as few partitions as kop's, one thread, and no waits on purpose.
_PROMPT_COORDINATORS = {
    "offsets.topic.num.partitions": 8,
    "transaction.state.log.num.partitions": 8,
    "group.coordinator.threads": 1,
    "group.coordinator.append.linger.ms": -1,
    "add.partitions.to.txn.retry.backoff.ms": 1,
}


@dataclass(frozen=True)
class Contender:
    name: str
    process: BrokerProcess

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def has_jit(self) -> bool:
        return self.name == KAFKA

    def topic_configs(self, pair: Pair) -> list[str]:
        # The topic's form of log.flush.interval.messages, which lets one warm JVM serve every pair.
        return ["flush.messages=1"] if self.name == KAFKA and pair is Pair.SYNCED else []

    def is_deleting(self) -> bool:
        """Kafka renames a deleted partition's directory, and removes it in the background."""
        return self.name == KAFKA and any(name.endswith("-delete") for name in os.listdir(self.process.data_directory))


@contextmanager
def prepared(name: str, cpu: int | None, *, kop_syncs: bool = True) -> Iterator[Contender]:
    """A broker that is ready to start on a new directory. Both are gone afterwards. `cpu` pins it to a core."""
    # The system's temporary directory may be in memory, where a sync is free.
    with tempfile.TemporaryDirectory(prefix=f"bench-{name}-", dir=PEERS_DIRECTORY) as directory:
        if name == KAFKA:
            process: BrokerProcess = ApacheKafka(Path(directory), _PROMPT_DELETION | _PROMPT_COORDINATORS, cpu)
        else:
            settings = {
                "journalSyncData": kop_syncs,
                "entryFormat": "pulsar" if name == KOP_PULSAR else "kafka",
                "groupInitialRebalanceDelayMs": 0,  # As Kafka has it here. It only shortens a round's set-up.
            }
            process = KopProcess(Path(directory), settings, cpu)
        process.prepare()
        try:
            yield Contender(name, process)
        except BenchmarkError as error:
            error.add_note(f"The end of {name}'s log:\n{process.log[-2000:]}")
            raise
        finally:
            if process.running:
                process.stop()
