"""`python -m benchmarks.failover`: how soon do writes resume when an owner goes, and does a new broker copy data?"""

import datetime
import os
import random
import signal
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer

from benchmarks import machine
from benchmarks.load_generator import REPOSITORY, BenchmarkError
from benchmarks.pages import write_results
from benchmarks.rounds import log
from tests.support.batches import batch
from tests.support.client import Topic
from tests.support.cluster import Cluster
from tests.support.cluster_client import ClusterClient
from tests.support.cluster_peers import Bookies, ZooKeeper
from tests.support.stored_ledgers import stored_ledgers

PAGE = REPOSITORY / "docs" / "cluster.md"
LEASE_SECONDS = 10
TARGET_SECONDS = {signal.SIGTERM: 2, signal.SIGKILL: LEASE_SECONDS + 3}
MOST_GROWTH = 0.01
"""What the bookies may gain, as a share of what a new broker takes over. It leaves room for indexes."""

_SIZES, _QUICK_SIZES = (10_000_000, 2_000_000_000), (10_000_000, 100_000_000)
_RECORD_BYTES = 1000
_FLUSH_SECONDS = 1


@dataclass(frozen=True)
class Failover:
    ending: signal.Signals
    size: int
    seconds: float

    @property
    def missed(self) -> bool:
        return self.seconds > TARGET_SECONDS[self.ending]

    @property
    def cells(self) -> tuple[str, str, str]:
        event = f"{self.ending.name}, with {self.size / 1e6:,.0f} MB in the partition"
        return event, f"Writes resume after {self.seconds:.2f} s", f"{TARGET_SECONDS[self.ending]} s"


@dataclass(frozen=True)
class Joining:
    bundles: int
    bytes_taken_over: int
    bytes_added: int
    ledgers_changed: int

    @property
    def missed(self) -> bool:
        """A broker that is given nothing would prove nothing."""
        is_given_data = self.bundles > 0 and self.bytes_taken_over > 0
        return not is_given_data or self.ledgers_changed > 0 or self.bytes_added > MOST_GROWTH * self.bytes_taken_over

    @property
    def cells(self) -> tuple[str, str, str]:
        return (
            f"A new broker takes {self.bundles} bundles, with {self.bytes_taken_over / 1e6:,.0f} MB",
            f"Bookies gain {self.bytes_added / 1e6:.2f} MB; {self.ledgers_changed} ledgers move or go",
            f"{MOST_GROWTH:.0%}; none",
        )


def table(outcomes: list[Failover | Joining]) -> str:
    rows = [f"| {' | '.join(each.cells)} | {'no' if each.missed else 'yes'} |" for each in outcomes]
    return "\n".join(["| Event | Result | At most | Met |", "|---|---|---|---|", *rows])


def _fill(cluster: Cluster, topic: Topic, size: int) -> None:
    settings = {"enable.idempotence": True, "batch.size": 256 * 1024, "linger.ms": 20, "log_level": 0}
    producer, value = (
        Producer({"bootstrap.servers": cluster.bootstrap_servers, **settings}),
        random.randbytes(_RECORD_BYTES),
    )
    for _ in range(size // _RECORD_BYTES):
        while len(producer) >= 20_000:
            producer.poll(0.01)
        producer.produce(topic.name, value, partition=0)
    if producer.flush(120):
        raise BenchmarkError("the partition could not be filled")


def _fail_over(cluster: Cluster, topic: Topic, size: int, ending: signal.Signals) -> Failover:
    owner = cluster.owner(topic.name)
    others = [broker for broker in cluster if broker is not owner]
    with ClusterClient(lambda: others) as client:
        record = batch(b"next", producer=(client.init_producer().producer_id, 0, 0))
        began = time.monotonic()
        os.kill(owner.pid, ending)
        offset = client.append(topic, record)
        seconds = time.monotonic() - began
    if offset != size // _RECORD_BYTES:
        raise BenchmarkError(f"the partition holds {offset} records, and should hold {size // _RECORD_BYTES}")
    while owner.running and time.monotonic() < began + 60:
        time.sleep(0.05)
    cluster.start()
    return Failover(ending, size, seconds)


def _settled_bytes(bookies: Bookies) -> int:
    """The size of the bookies' entry logs, once they have stopped growing."""
    sizes = [-1]
    while len(sizes) < 4 or len(set(sizes[-3:])) > 1:
        time.sleep(_FLUSH_SECONDS)
        with suppress(FileNotFoundError):
            logs = [path for bookie in bookies for path in bookie.directory.glob("data/ledgers/current/*.log")]
            sizes.append(sum(path.stat().st_size for path in logs))
    return sizes[-1]


def _join(cluster: Cluster, zookeeper: ZooKeeper, bookies: Bookies, sizes: dict[Topic, int]) -> Joining:
    bytes_before, before = _settled_bytes(bookies), stored_ledgers(zookeeper)
    if bytes_before < sum(sizes.values()):
        raise BenchmarkError("the records are not where they are being counted")
    newcomer, largest = cluster.add(), max(sizes, key=sizes.__getitem__)
    cluster.wait_until_settled()
    bundles = sum(each["owner"] == newcomer.id for each in newcomer.admin("GET", "/cluster")["bundles"])
    if cluster.owner(largest.name) is not newcomer:
        cluster.move(largest.name, to=newcomer)
    taken = [topic for topic in sizes if cluster.owner(topic.name) is newcomer]
    with ClusterClient(lambda: [newcomer]) as client:
        if not all(client.fetch(topic).records for topic in taken):
            raise BenchmarkError("the new broker does not serve its partitions")
    bytes_after, after = _settled_bytes(bookies), stored_ledgers(zookeeper)
    # An open ledger's index is replaced when a hand-over closes that ledger.
    of_records = [each for each in before if not before[each].properties["kop.owner"].startswith(b"index-of-")]
    changed = sum(each not in after or after[each].fragments != before[each].fragments for each in of_records)
    return Joining(bundles, sum(sizes[topic] for topic in taken), bytes_after - bytes_before, changed)


def _measure_on(cluster: Cluster, zookeeper: ZooKeeper, bookies: Bookies, sizes: tuple[int, ...]) -> list:
    outcomes, filled = [], {}
    for ending in TARGET_SECONDS:
        for size in sizes:
            log(f"{ending.name} with {size / 1e6:,.0f} MB")
            with ClusterClient(lambda: cluster.live) as client:
                topic = client.create_topic()
            _fill(cluster, topic, size)
            filled[topic] = size
            outcomes.append(_fail_over(cluster, topic, size, ending))
    log("A new broker")
    return [*outcomes, _join(cluster, zookeeper, bookies, filled)]


def measure(sizes: tuple[int, ...]) -> list[Failover | Joining]:
    settings = {
        "metadataStoreSessionTimeoutMillis": LEASE_SECONDS * 1000,
        "loadBalancerAutoBundleSplitEnabled": False,  # A split during the filling would close the ledger early.
    }
    overrides = {"flushInterval": _FLUSH_SECONDS * 1000, "zkTimeout": 30_000}
    with (
        tempfile.TemporaryDirectory(prefix="kop-failover-") as directory,
        closing(ZooKeeper(Path(directory))) as zookeeper,
        closing(Bookies(Path(directory), zookeeper, overrides=overrides)) as bookies,
    ):
        zookeeper.start()
        bookies.start()
        with Cluster(Path(directory), settings | {"metadataStoreUrl": zookeeper.fresh_url()}) as cluster:
            try:
                return _measure_on(cluster, zookeeper, bookies, sizes)
            except Exception as error:
                error.add_note(cluster.logs)
                raise


def main(arguments: list[str]) -> int:
    parser = ArgumentParser(
        prog="python -m benchmarks.failover",
        description="Measure failover and the adding of a broker, and rewrite the results in docs/cluster.md.",
        epilog="Needs 14 GB in the temporary directory. Exits with 1 on a miss, and with 2 if it could not measure.",
    )
    parser.add_argument("--quick", action="store_true", help="use 100 MB for 2 GB, and leave the page as it is")
    is_quick = parser.parse_args(arguments).quick
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the cluster and its data are cleaned up.
    try:
        outcomes = measure(_QUICK_SIZES if is_quick else _SIZES)
    except (BenchmarkError, RuntimeError, TimeoutError, AssertionError) as error:
        log("\n".join([f"error: {error}", *getattr(error, "__notes__", [])]))
        return 2
    results = f"Measured on {datetime.date.today()}: {machine.describe_hardware()}.\n\n{table(outcomes)}\n"
    print(results, end="", flush=True)
    if not is_quick:
        write_results(PAGE, "bench-cluster", results)
    return 1 if any(outcome.missed for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
