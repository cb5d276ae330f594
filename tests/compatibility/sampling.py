"""Writes a fixture's samples of what only a cluster or Spark stores. Bytes are kept as Latin-1 text."""

import asyncio
import shutil
import subprocess
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from unittest.mock import patch

from kazoo.exceptions import NoNodeError

import kop
from kop.ledger.bookkeeper.connect import connect
from kop.ledger.bookkeeper.reading import EntryReader
from kop.spark.jobs.lease import STATE, leased
from kop.spark.streaming import UNSTARTED, StreamPlanner
from kop.system.clock import Clock
from tests.cli.running import KOP, Kop
from tests.compatibility.observing import observe_topic
from tests.compatibility.stage import write_json
from tests.spark.jobs.object_store import ObjectStore
from tests.support.admin import delete_records
from tests.support.batches import batch
from tests.support.client import Topic
from tests.support.cluster_peers import Bookies, ZooKeeper
from tests.support.error_codes import Error
from tests.support.group_client import GroupClient
from tests.support.polling import eventually
from tests.support.spark_topics import options_for
from tests.support.stored_ledgers import stored_ledgers
from tests.support.transactional import Transactor

_AWAITED = ("/kop/broker-loads/", "/kop/broker-epochs/", "/kop/catalog/", "/kop/index-sketches/")


def write_samples(root, scratch):
    source = shutil.copytree(root / "source", scratch / "source")
    write_json(root / "spark.json", _of_spark(source, scratch / "export"), 2)
    with closing(ZooKeeper(scratch)) as zookeeper, closing(Bookies(scratch, zookeeper.start(), 3)) as bookies:
        write_json(root / "cluster.json", _of_cluster(source, zookeeper, bookies.start()), 3)


def _of_spark(source, destination):
    export = ["spark", "export", "mirrored", destination, "--data-directory", source, "--json-values"]
    subprocess.run([*KOP, *export], check=True)
    files = {f"{STATE}/{path.name}": path.read_text() for path in sorted((destination / STATE).iterdir())}
    store = ObjectStore()
    with patch("socket.gethostname", lambda: "driver"), patch("os.getpid", lambda: 1), leased(store):
        lease = {name: data.decode() for name, data in store.files.items()}
    options = options_for(source, subscribe="mirrored", startingOffsets="earliest", maxOffsetsPerTrigger=2)
    offsets = [UNSTARTED, StreamPlanner(options).next_end(UNSTARTED, limited=True)]
    return {"export": files, "lease": lease, "stream_offsets": offsets}


def _of_cluster(source, zookeeper, bookies):
    settings = {
        "metadataStoreUrl": f"zk:{zookeeper.address}/kop",
        "bookkeeperRacks": ",".join(f"{each.id}=site-{number}" for number, each in enumerate(bookies)),
        "bookkeeperClientMinNumRacksPerAckQuorum": 2,
        "defaultNumberOfNamespaceBundles": 2,
    }
    Kop()("migrate", "--data-directory", source, *(f"--set={key}={value}" for key, value in settings.items()))
    topic = Topic("mirrored")
    # With these limits lowered, small data takes the forms that large data does.
    with (
        patch("kop.ledger.bookkeeper.frame_writer.MAX_PIECE_SIZE", 256),
        patch("kop.ledger.bookkeeper.indexes._MAX_INLINE_SIZE", 0),
        _broker(settings) as (_, client),
    ):
        client.wait_for_leaders(topic)
        client.append(topic, batch(b"in several entries " * 30))
    with (
        patch("kop.metadata.zookeeper.calls.CHUNK_SIZE", 512),
        patch("kop.metadata.zookeeper.layout.CHUNK_SIZE", 512),
        _broker(settings) as (broker, client),
    ):
        client.wait_for_leaders(topic)
        transactor = Transactor(client, transactional_id="clerk").start()
        transactor.write(topic, b"aborted")
        transactor.abort()
        client.create_topic(name="empty")
        assert delete_records(client, topic, 1) == (Error.NONE, 1)
        eventually(lambda: all(any(path.startswith(each) for path in _nodes(zookeeper, "/kop")) for each in _AWAITED))
        ledgers = stored_ledgers(zookeeper)
        return {
            "expected": observe_topic(client, topic.name),
            "entries": asyncio.run(_entries(broker.settings, ledgers)),
            "nodes": _nodes(zookeeper, "/kop") | _nodes(zookeeper, "/ledgers/00"),
        }


@contextmanager
def _broker(settings):
    with kop.Broker(**settings) as broker, GroupClient(broker.listeners["kafka"][0].port) as client:
        client.wait_for_coordinator()
        yield broker, client


def _nodes(zookeeper, root):
    """Those that have data."""
    with zookeeper.client() as client:
        paths, found = [root], {}
        for path in paths:
            with suppress(NoNodeError):  # A lock comes and goes.
                found[path] = client.get(path)[0]
                paths += [f"{path}/{name}" for name in client.get_children(path)]
        return {path: data.decode("latin-1") for path, data in sorted(found.items()) if data}


async def _entries(settings, ledgers):
    """By ledger, as the bookies hold them."""
    found = {}
    async with AsyncExitStack() as parts:
        client, _ = await connect(settings, Clock(), parts)
        for ledger_id, metadata in sorted(ledgers.items()):
            reader = EntryReader(client, ledger_id, metadata)
            found[str(ledger_id)] = [bytes(each.data).decode("latin-1") for each in await reader.read(0, 1024 * 1024)]
    return found
