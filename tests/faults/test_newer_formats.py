"""Each stored structure that a later release has written is refused by name."""

import json
import sqlite3
from contextlib import closing

import pytest

from kop.errors import NewerFormatError, StartupError
from kop.formats import ENVELOPE_SIZE, BinaryFormat
from kop.ledger.local.manifest import ManifestFile
from kop.system.disk import Disk
from tests.support.batches import batch
from tests.support.error_codes import Error

NEWER = 99
HEADER_SIZE = ENVELOPE_SIZE + 8


def refusal(name):
    return rf"The {name} in .* has format version {NEWER}, .*upgrade kop"


def as_newer(data):
    if data.startswith(b"{"):
        return json.dumps(json.loads(data) | {"format": NEWER}).encode()
    return BinaryFormat("", data[:4], NEWER).pack(data[ENVELOPE_SIZE:])


def make_file_newer(path, size=None):
    data = path.read_bytes()
    newer = as_newer(data[:size])
    path.write_bytes(newer + data[len(newer) :])


def make_metadata_newer(rig, parent, prefix=""):
    name, value = next(item for item in rig.stored(parent).items() if item[0].startswith(prefix))
    rig.store(parent, name, as_newer(value))


def assert_logged(caplog, name):
    assert any(f"The {name} in" in line and f"format version {NEWER}" in line for line in caplog.messages), caplog.text


@pytest.fixture
def topic(rig):
    client = rig.start()
    topic = client.create_topic()
    client.append(topic, batch(b"first"), batch(b"second"))
    rig.stop()
    return topic


@pytest.mark.parametrize(
    ("name", "parent", "prefix"),
    [
        ("cluster record", "", "cluster"),
        ("topic record", "/topics", ""),
        ("checkpoint", "/local-store", "checkpoint"),
        ("ledger record", "/local-store/ledgers", ""),
    ],
)
def test_newer_metadata_of_the_whole_broker_stops_the_start(rig, topic, name, parent, prefix):
    make_metadata_newer(rig, parent, prefix)
    with pytest.raises(StartupError, match=refusal(name)):
        rig.start()


def test_a_newer_database_stops_the_start(rig, topic):
    with closing(sqlite3.connect(rig.directory / "metadata.db")) as database:
        database.execute(f"PRAGMA user_version={NEWER}")
    with pytest.raises(StartupError, match=refusal("metadata")):
        rig.start()


def test_a_newer_journal_stops_the_start(rig, topic):
    rig.start().append(topic, batch(b"journaled"))
    rig.crash()
    make_file_newer(rig.file_holding(b"journaled", ".journal"), HEADER_SIZE)
    with pytest.raises(StartupError, match=refusal("journal header")):
        rig.start()


@pytest.mark.parametrize(
    ("name", "parent"), [("ledger list", "/managed-ledgers"), ("partition snapshot", "/snapshots")]
)
def test_newer_metadata_of_a_partition_stops_that_partition(rig, topic, caplog, name, parent):
    make_metadata_newer(rig, parent, topic.id.hex)
    client = rig.start()
    assert client.fetch(topic).error_code == Error.CORRUPT_MESSAGE
    assert client.produce(topic, batch(b"refused")).base_offset == -1
    assert_logged(caplog, name)
    assert client.append(client.create_topic(), batch(b"elsewhere")) == 0


def test_a_newer_id_counter_gives_no_ids(rig, topic, caplog):
    make_metadata_newer(rig, "/local-store", "next-ledger-id")
    assert rig.start().produce(topic, batch(b"refused")).base_offset == -1
    assert_logged(caplog, "id counter")


def test_a_newer_ledger_is_not_served(rig, topic, caplog):
    make_file_newer(rig.file_holding(b"first"), HEADER_SIZE)
    assert rig.start().fetch(topic).error_code == Error.CORRUPT_MESSAGE
    assert_logged(caplog, "ledger header")


def test_a_newer_ledger_is_not_repaired(rig, topic):
    rig.start(journalSyncData=False).append(topic, batch(b"in the tail"))
    rig.crash()
    path = rig.file_holding(b"in the tail")
    make_file_newer(path, HEADER_SIZE)
    newer = path.read_bytes()
    with pytest.raises(StartupError, match=refusal("ledger header")):
        rig.start()
    assert path.read_bytes() == newer


def test_a_newer_index_is_passed_over_for_the_entries(rig, topic, caplog):
    make_file_newer(rig.file_holding(b"first").with_suffix(".index"))
    assert rig.start().read_values(topic, 1) == [b"second"]
    assert_logged(caplog, "ledger index")


def test_a_direct_reader_refuses_a_newer_manifest(rig, topic):
    make_file_newer(rig.directory / "manifest")
    with pytest.raises(NewerFormatError, match=refusal("manifest")):
        ManifestFile(rig.directory, Disk()).read()
