"""What a release's cluster and Spark jobs stored is understood. Neither needs to run for that."""

import json
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

from kop import formats
from kop.broker.ownership.bundles import BundleTable, point_of
from kop.broker.ownership.members import read_members
from kop.config import Settings
from kop.direct.cluster_catalog import ClusterCatalog
from kop.direct.location import Location
from kop.ledger.bookkeeper.indexes import read_index
from kop.ledger.bookkeeper.metadata import LedgerMetadata, State
from kop.ledger.bookkeeper.pieces import piece_in
from kop.ledger.bookkeeper.wire import Entry
from kop.ledger.frames import verified_size
from kop.ledger.index import LedgerIndex
from kop.ledger.sketches import stored_sketch
from kop.metadata.sqlite import SqliteMetadataStore
from kop.metadata.zookeeper import layout
from kop.names import TopicName, TopicNames
from kop.spark.jobs.backlog import find_backlog
from kop.spark.jobs.commits import CommitLog
from kop.spark.jobs.lease import leased
from kop.spark.jobs.topics import Storage
from kop.spark.streaming import StreamPlanner
from kop.system import System
from tests.compatibility import page
from tests.compatibility.plain_reader import Bytes
from tests.compatibility.seals import FIXTURES
from tests.compatibility.stage import read_json
from tests.spark.jobs.object_store import ObjectStore
from tests.support.spark_topics import options_for, rows_of

MIRRORED = TopicName("public", "default", "mirrored")


@asynccontextmanager
async def metadata_of(sample):
    """The nodes' values, each found where kop would look for its key."""
    metadata = await SqliteMetadataStore.open(Path(":memory:"), System())
    try:
        for key in sample.values:
            node = layout.Layout("/kop").node(key)
            value = layout.unpack(sample.nodes[node], node)
            if isinstance(value, layout.Chunks):
                value = b"".join(sample.nodes[path] for path in value.paths(node))
            await metadata.put(key, value)
        yield metadata
    finally:
        await metadata.close()


def pieces_of(sample, ledger_id):
    entries = (Entry(*Bytes(data).numbers("8xqqq"), memoryview(data)) for data in sample.entries[ledger_id])
    return [piece_in(entry, ledger_id) for entry in entries]


def frames_of(sample, ledger_id):
    return memoryview(b"".join(piece.data for piece in pieces_of(sample, ledger_id)))


async def test_a_clusters_partition_is_found_whole(release):
    sample = page.ClusterSample(FIXTURES / release)
    wanted, log = sample.expected["partitions"][0], f"{sample.expected['id']}-0"

    async def length_bound(ledger_id):
        return pieces_of(sample, ledger_id)[-1].frames_end

    async def read(ledger_id, position, size, _at_least_one):
        return frames_of(sample, ledger_id)[position : position + size]

    async with metadata_of(sample) as metadata:
        catalog = await ClusterCatalog(metadata, length_bound, 0).look(lambda _: True, ask_bookies=True)
        (found,) = (each for each in catalog if each.topic == str(MIRRORED))
        assert (found.start_offset, found.stable_offset, found.end_offset) == (1, wanted["stable"], wanted["end"])
        assert [each[1:] for each in found.aborted] == [(4, 5)]
        for ledger in found.ledgers:
            assert verified_size(frames_of(sample, ledger.ledger_id), ledger.ledger_id, 0) == ledger.length
            if ledger.sealed:
                stored = await read_index(metadata, SimpleNamespace(read=read, forget=lambda _: None), ledger.ledger_id)
                index = LedgerIndex.unpack(stored, ledger.length, "here")
            else:
                index = await stored_sketch(metadata, log, ledger.ledger_id, ledger.length)
            assert index.find_offset(0) == (ledger.first_offset, 0)
        assert {ledger.sealed for ledger in found.ledgers} == {True, False}

    assert any(piece.frames_end < piece.end for each in found.ledgers for piece in pieces_of(sample, each.ledger_id))
    assert any(sample.nodes[path][1] == 1 for path in sample.paths.values())
    for ledger in found.ledgers:
        stored = LedgerMetadata.unpack(sample.nodes[f"/ledgers/00/0000/L{ledger.ledger_id:04d}"], 0, "here")
        assert (stored.state is State.CLOSED, stored.properties["kop.owner"]) == (ledger.sealed, log.encode())
        assert (stored.quorum.ack_racks, sorted(stored.racks.values())) == (2, ["site-0", "site-1", "site-2"])


async def test_a_clusters_brokers_and_bundles_are_known(release):
    sample = page.ClusterSample(FIXTURES / release)
    async with metadata_of(sample) as metadata:
        ((token, member),) = (await read_members(metadata)).items()
    assert member.info.id == 1
    bundles = BundleTable.unpack(sample.values["/bundles"], "here").namespaces[MIRRORED.home]
    assert [(each.start, each.end, each.owner) for each in bundles] == [(0, 2**31, token), (2**31, 2**32, token)]
    assert point_of(MIRRORED, 0) == 0x146C60C3
    assert formats.LEADER_EPOCHS.unpack(sample.values["/broker-epochs/1"], "here")["token"] == token
    assert formats.LOAD_REPORT.unpack(sample.values["/broker-loads/1"], "here")["token"] == token
    assert len(formats.CLUSTER_SECRET.unpack(sample.values["/peer-secret"], "here")) == 32


def test_a_stream_goes_on_from_its_checkpoint(root):
    unstarted, first_end = read_json(root / "spark.json")["stream_offsets"]
    options = options_for(root / "source", subscribe="mirrored")
    planner = StreamPlanner(options)
    batches = (unstarted, first_end), (first_end, planner.next_end(first_end, limited=True))
    values = [rows_of(options, planner.tasks(*each), "value") for each in batches]
    assert [[json.loads(value)["n"] for value in each] for each in values] == [[0, 1], [2]]


def test_an_export_goes_on_from_its_state(root):
    sample = read_json(root / "spark.json")
    store = ObjectStore({name: data.encode() for name, data in (sample["lease"] | sample["export"]).items()})
    with leased(store, 1e-9) as lease:
        state = CommitLog(store, lease).state[str(MIRRORED)]
    (topic,) = Storage(Location.of(Settings(data_directory=root / "source")), TopicNames(Settings())).find(["mirrored"])
    assert (state["table"], state["fields"]) == ("topic=mirrored", {"n": "bigint"})
    assert find_backlog(topic, state["id"], state["offsets"]) == ({0: range(3, 3)}, [])
