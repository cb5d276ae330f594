"""What is measured, and the ratio to Apache Kafka that kop must reach."""

from dataclasses import dataclass, replace
from enum import Enum

PARTITIONS = 16
STEADY_JIT_SHARE = 0.05


class Pair(Enum):
    """What each broker promises when it acknowledges a write."""

    UNSYNCED = "Unsynced"
    SYNCED = "Synced"
    DEFAULTS = "Defaults"


class Load(Enum):
    """The values are commands of the load generator."""

    PRODUCE_THEN_READ = "produce"
    ONE_AT_A_TIME = "latency"
    CROWD = "crowd"
    COMMITS = "commit"
    TRANSACTIONS = "transact"


class Figure(Enum):
    RATE = "rate"
    PRODUCE_RATE = "produce rate"
    READ_RATE = "read rate"
    PRODUCE_CPU = "produce cost"
    P99 = "latency"
    LAUNCH_TIME = "time"
    IDLE_RSS = "idle RSS"
    LOADED_RSS = "loaded RSS"
    QUERY_TIME = "query time"

    @property
    def is_rate(self) -> bool:
        return self in (Figure.RATE, Figure.PRODUCE_RATE, Figure.READ_RATE)


@dataclass(frozen=True)
class Workload:
    """One round's work on a new topic. It ends after `records`, or sooner once `max_seconds` have passed."""

    name: str
    pair: Pair
    records: int
    max_seconds: float = 5
    warm_up_seconds: float = 30  # No warm-up round starts later than this.
    value_bytes: int = 1024
    batch_bytes: int = 128 * 1024  # 0 gives one record per batch.
    linger_ms: int = 10
    lz4: bool = False
    load: Load = Load.PRODUCE_THEN_READ
    partitions: int = PARTITIONS
    clients: int = 1  # A crowd's producers, and also its consumers. Commits and transactions have one per partition.

    def shrunk(self) -> "Workload":
        return replace(self, records=3200 // self.partitions * self.partitions, max_seconds=0.2)


LARGE = Workload("large", Pair.UNSYNCED, 640_000)
SMALL = Workload("small", Pair.UNSYNCED, 3_200_000, value_bytes=100)
LZ4 = Workload("lz4", Pair.UNSYNCED, 400_000, lz4=True)
SINGLE = Workload("single", Pair.UNSYNCED, 160_000, batch_bytes=0, linger_ms=1)
LATENCY = Workload("latency", Pair.UNSYNCED, 4_000, max_seconds=3, load=Load.ONE_AT_A_TIME)
# Batches as the Java producer makes them by default. A crowd has no time limit.
CROWD = Workload(
    "crowd",
    Pair.UNSYNCED,
    450_000,
    warm_up_seconds=15,
    batch_bytes=16 * 1024,
    linger_ms=5,
    load=Load.CROWD,
    partitions=1000,
    clients=100,
)
COMMITS = Workload("commits", Pair.UNSYNCED, 96_000, max_seconds=2, load=Load.COMMITS, partitions=32)
TRANSACTIONS = replace(COMMITS, name="transactions", records=32_000, warm_up_seconds=45, load=Load.TRANSACTIONS)
SYNCED_LARGE = replace(LARGE, name="synced-large", pair=Pair.SYNCED, records=256_000)
SYNCED_SINGLE = replace(SINGLE, name="synced-single", pair=Pair.SYNCED, max_seconds=2)
SYNCED_LATENCY = replace(LATENCY, name="synced-latency", pair=Pair.SYNCED)
DEFAULTS_SINGLE = replace(SINGLE, name="defaults-single", pair=Pair.DEFAULTS, max_seconds=3)

# The baseline of this one is not Apache Kafka, but kop with entryFormat=kafka.
ENTRY_FORMAT = replace(LARGE, name="entry-format", records=1_000_000)

# These topics are filled once, however long that takes, and then queried in every round.
SPARK_SMALL = Workload("spark-small", Pair.UNSYNCED, 12_000_000, value_bytes=100)
SPARK_LARGE = Workload("spark-large", Pair.UNSYNCED, 2_000_000)

SPARK_WORKLOADS = (SPARK_SMALL, SPARK_LARGE)
UNSYNCED_WORKLOADS = (LARGE, SMALL, LZ4, SINGLE, LATENCY, COMMITS, TRANSACTIONS, CROWD)
SYNCING_WORKLOADS = (SYNCED_LARGE, SYNCED_SINGLE, SYNCED_LATENCY, DEFAULTS_SINGLE)


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    workload: Workload | None
    figure: Figure
    floor: float  # Below this ratio the benchmark fails.
    goal: float

    @property
    def label(self) -> str:
        """What the chart and the headline call it."""
        return _LABELS[self.name]


ROWS = (
    Row("produce-large", "Produce 1 KB records in 128 KB batches", LARGE, Figure.PRODUCE_RATE, 0.8, 1.2),
    Row("produce-small", "Produce 100 B records in 128 KB batches", SMALL, Figure.PRODUCE_CPU, 1, 2),
    Row("produce-lz4", "Produce 1 KB records in 128 KB batches, lz4", LZ4, Figure.PRODUCE_CPU, 0.8, 1.3),
    Row("produce-single", "Produce one 1 KB record per batch", SINGLE, Figure.PRODUCE_RATE, 0.8, 2),
    Row("read-large", "Read the 128 KB batches from the start", LARGE, Figure.READ_RATE, 0.5, 1),
    Row("read-single", "Read the one-record batches from the start", SINGLE, Figure.READ_RATE, 0.5, 1),
    Row("latency", "One record at a time, from send to receipt", LATENCY, Figure.P99, 1, 3),
    Row("crowd", "100 producers and 100 consumers on 1,000 partitions", CROWD, Figure.RATE, 0.5, 1),
    Row("commits", "Offset commits from 32 clients", COMMITS, Figure.RATE, 0.5, 1),
    Row("transactions", "One-record transactions from 32 clients", TRANSACTIONS, Figure.RATE, 0.5, 1),
    Row("synced-large", "Produce 1 KB records in 128 KB batches", SYNCED_LARGE, Figure.PRODUCE_RATE, 1.5, 3),
    Row("synced-single", "Produce one 1 KB record per batch", SYNCED_SINGLE, Figure.PRODUCE_RATE, 10, 30),
    Row("synced-latency", "One record at a time, from send to receipt", SYNCED_LATENCY, Figure.P99, 1.2, 3),
    Row("defaults-single", "Produce one 1 KB record per batch", DEFAULTS_SINGLE, Figure.PRODUCE_RATE, 0.4, 1.2),
    Row("launch", "Launch to first ApiVersions reply", None, Figure.LAUNCH_TIME, 5, 10),
    Row("rss-idle", "Resident memory when idle", None, Figure.IDLE_RSS, 4, 6),
    Row("rss-loaded", "Resident memory after all unsynced rounds", None, Figure.LOADED_RSS, 4, 8),
    Row("format-produce", "Produce 128 KB batches, `entryFormat=pulsar`", ENTRY_FORMAT, Figure.PRODUCE_RATE, 0.5, 0.8),
    Row("format-read", "Read 128 KB batches, `entryFormat=pulsar`", ENTRY_FORMAT, Figure.READ_RATE, 0.5, 0.8),
    Row("spark-small", "Spark sums 12 million records of 100 B", SPARK_SMALL, Figure.QUERY_TIME, 2.5, 5),
    Row("spark-large", "Spark sums 2 million records of 1 KB", SPARK_LARGE, Figure.QUERY_TIME, 2, 4),
)
_LABELS = {
    "produce-large": "large-batch writes",
    "produce-small": "CPU per small record",
    "produce-lz4": "CPU per lz4 record",
    "produce-single": "one-record writes",
    "read-large": "large-batch reads",
    "read-single": "one-record reads",
    "latency": "p99 latency",
    "crowd": "200 clients on 1,000 partitions",
    "commits": "offset commits",
    "transactions": "transactions",
    "synced-large": "synced large-batch writes",
    "synced-single": "synced one-record writes",
    "synced-latency": "synced p99 latency",
    "defaults-single": "default one-record writes",
    "launch": "start-up time",
    "rss-idle": "idle memory",
    "rss-loaded": "memory after load",
    "format-produce": "Pulsar-format writes",
    "format-read": "Pulsar-format reads",
    "spark-small": "Spark scans of small records",
    "spark-large": "Spark scans of large records",
}


def workloads_for(rows: list[Row]) -> set[Workload]:
    needed = {row.workload for row in rows if row.workload}
    if any(row.figure is Figure.LOADED_RSS for row in rows):
        needed.update(UNSYNCED_WORKLOADS)
    return needed


@dataclass(frozen=True)
class Reading:
    """One figure from one round, in records per second, seconds or bytes."""

    value: float
    # The share of its core that each side used, for rates.
    broker_busy: float = 0
    client_busy: float = 0
    jit_busy: float = 0  # The share of a core that the broker's JIT compiler used during the round.


Readings = dict[Figure, Reading]
