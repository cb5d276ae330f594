"""What every release has stored opens whole, and takes new writes."""

import pulsar
import pytest
from pulsar.schema import JsonSchema, String
from pulsar.schema import Record as Typed

from kop.config import load_settings
from kop.direct.local import open_directory
from kop.direct.reader import OffsetRange
from kop.records import iter_records
from kop.records.batch import CONTROL, read_header
from tests.cli.running import Kop
from tests.compatibility import page, plain_reader
from tests.compatibility.comparing import assert_hold, partitions_of
from tests.compatibility.observing import observe, observe_topic, row_of
from tests.compatibility.seals import CONTENTS, FIXTURES, SEALS, digest, lines_of_files
from tests.compatibility.stage import PASSWORD, Stage
from tests.support.batches import Record, batch
from tests.support.client import Topic
from tests.support.error_codes import Error
from tests.support.group_client import GroupClient
from tests.support.polling import eventually
from tests.support.pulsar import take
from tests.support.secured import SCRAM_MECHANISMS, scram_login
from tests.support.transactional import Transactor, committed_values, stable_offset

HOME = "persistent://public/default/"
YEAR_MS = 365 * 86_400_000


def within(seen, expected):
    """What was seen, without the keys that a later release has added to an answer."""
    if isinstance(seen, dict) and isinstance(expected, dict):
        return {key: within(seen[key], each) for key, each in expected.items() if key in seen}
    if isinstance(seen, list) and isinstance(expected, list) and len(seen) == len(expected):
        return list(map(within, seen, expected))
    return seen


def assert_whole(running, expected):
    seen = observe(running) | {"written_ms": expected["written_ms"]}
    for part, wanted in expected.items():
        assert within(seen[part], wanted) == wanted, part
    for part in ("topics", "groups", "transactions", "quotas"):
        assert seen[part].keys() == expected[part].keys()


def first_partition(expected, name):
    return expected["topics"][HOME + name]["partitions"][0]


def test_no_fixture_has_been_changed_or_removed():
    assert {path.name for path in FIXTURES.iterdir()} == SEALS.keys() >= {"0.1.0"}
    for release, seal in SEALS.items():
        contents = (FIXTURES / release / CONTENTS).read_bytes()
        assert digest(contents) == seal, "A release's fixture stays as it is. Mend the code that cannot open it."
        listed = [line for line in contents.decode().splitlines() if not line.startswith("empty ")]
        assert lines_of_files(FIXTURES / release) == listed


def test_a_broker_serves_all_of_it_and_its_clients_go_on(root, expected, caplog):
    leftovers = leftovers_in(root)
    with Stage(root, expected["written_ms"]) as stage, stage.source() as source:
        with stage.broker() as running:
            assert_whole(running, expected)
            assert running.client.list_offset(Topic("indexed"), 1_700_000_016_500).offset == 17
            go_on_producing(running.client, expected, stage.now_ms())
            go_on_in_groups(running.client, expected)
            go_on_with_pulsar(running, stage.now_ms())
            log_in(running)
            source.client.append(Topic("mirrored"), batch(Record(b"news", timestamp=stage.now_ms())))
            eventually(lambda: running.client.read_values(Topic("mirrored"), 3) == [b"news"])
            eventually(lambda: not any(path.exists() for path in leftovers))
            later = observe(running)["topics"]
        with stage.broker() as running:
            assert {name: observe_topic(running.client, name) for name in later} == later
    assert [each.message for each in caplog.records if each.levelname == "ERROR"] == []
    assert_written_as_the_page_says(root, later)


def assert_written_as_the_page_says(root, topics):
    """A change to a writer need not spoil the reading of old data, so what this release has added is read too."""
    directory = plain_reader.Directory(root / "data", root / "s3")
    assert page.undescribed(page.in_directory(root / "data", root / "s3")) == set()
    for name, index, served in partitions_of(topics):
        assert_hold(directory.entries(name, index), served)
        snapshot = plain_reader.snapshot_in(directory.values[f"/snapshots/{directory.log(name, index)}"])
        producers = sorted([id_, epoch] for id_, (epoch, _) in snapshot.producers.items())
        assert (snapshot.offset, producers) == (served["end"], [each[:2] for each in served["producers"]])
    cursor = directory.values[f"/cursors/{directory.log('queue', 0)}/holes%2F1%2E0"]
    assert plain_reader.cursor_in(cursor) == (5, ["Shared", {}, 0], [(7, 11)])
    records = directory.coordinator_records()
    assert plain_reader.transaction_in(records[(1000).to_bytes(2) + b"stalled"])[0] == "CompleteCommit"
    commits = (plain_reader.commit_in(key, value)[:4] for key, value in records.items() if key[:2] == b"\0\1")
    assert ("classic", "orders", 0, 4) in commits


def leftovers_in(root):
    """The ledgers of the topic that was being deleted, and the objects of the ledger that was."""
    directory = plain_reader.Directory(root / "data")
    (deleted,) = directory.children("/deleted-topics")
    ledgers = directory.children("/local-store/ledgers")
    files = [root / f"data/ledgers/{int(id_):012d}.ledger" for id_, each in ledgers.items() if deleted in each["owner"]]
    removals = [each for each in directory.children("/offload-pending").values() if not each["is_upload"]]
    objects = [root / "s3" / bucket / prefix / "index" for each in removals for _, bucket, prefix in each["suspects"]]
    assert files and objects and all(path.exists() for path in files + objects)
    return files + objects


def go_on_producing(client, expected, now_ms):
    def numbered(producer, count):
        return batch(*[Record(b"new", timestamp=now_ms)] * count, producer=tuple(producer))

    # One producer is known from a snapshot alone, and the other from the journal.
    ((producer_id, epoch, _, _),) = first_partition(expected, "emptied")["producers"]
    assert client.append(Topic("emptied"), numbered((producer_id, epoch, 0), 3)) == 0
    assert client.append(Topic("emptied"), numbered((producer_id, epoch, 3), 1)) == 3
    offset, last_epoch, _, *producer = first_partition(expected, "orders")["batches"][-1]
    assert client.append(Topic("orders"), numbered(producer, 2)) == offset
    assert client.leader_epoch(Topic("orders")) > last_epoch
    assert client.init_producer().producer_id > producer[0]
    for name in ("mixed", "indexed", "trimmed", "offloaded"):
        assert client.append(Topic(name), numbered((-1, -1, -1), 1)) == first_partition(expected, name)["end"]
    assert client.produce(Topic("mirrored"), numbered((-1, -1, -1), 1)).error_code == Error.INVALID_TOPIC_EXCEPTION

    stalled = Transactor(client, transactional_id="stalled")
    stalled.id, stalled.epoch = expected["transactions"]["stalled"]["producer"]
    stalled.commit()
    assert committed_values(client, Topic("payments"))[2:] == [b"open in a snapshot", b"committed in the tail"]
    assert client.all_committed("ledger") == {("orders", 0): 3}


def go_on_in_groups(client, expected):
    ((member_id, instance_id, _),) = expected["groups"]["classic"]["members"]
    classic = {"member_id": member_id, "group_instance_id": instance_id, "generation_id_or_member_epoch": 1}
    ((member_id, epoch, *_),) = expected["groups"]["modern"]["members"]
    modern = {"member_id": member_id, "generation_id_or_member_epoch": epoch}
    for group, member in (("classic", classic), ("modern", modern)):
        assert client.commit(group, Topic("orders"), 4, **member) == Error.NONE


def go_on_with_pulsar(running, now_ms):
    class First(Typed):
        name = String()

    with running.pulsar() as client:
        consumer = client.subscribe("queue", "holes/1.0", pulsar.ConsumerType.Shared, batch_index_ack_enabled=True)
        messages = take(consumer, 4)
        assert [each.data() for each in messages] == [b"job 2", b"job 5", b"job 6", b"job 11"]
        consumer.acknowledge(messages[0])
        consumer.close()
        client.create_producer("mixed").send(b"new from Pulsar", event_timestamp=now_ms)
        exclusive = {"producer_name": "steady", "access_mode": pulsar.ProducerAccessMode.Exclusive}
        assert client.create_producer("orders-partition-1", **exclusive).last_sequence_id() == 41
        client.create_producer("typed", schema=JsonSchema(First))
    assert running.http.get("schemas/public/default/typed/schema")["version"] == 1  # It was known, as version 0.


def log_in(running):
    for mechanism in SCRAM_MECHANISMS:
        with GroupClient(running.port) as tenant:
            assert scram_login(tenant, "acme/prod/app", PASSWORD, mechanism).error_code == Error.NONE
            assert tenant.read_values(Topic("invoices")) == [b"first", b"second"]
            assert tenant.all_committed("billing") == {("invoices", 0): 1}
            assert tenant.produce(Topic("invoices"), batch()).error_code == Error.TOPIC_AUTHORIZATION_FAILED


def test_years_later_it_has_its_records_and_the_open_transaction_has_timed_out(root, expected):
    with Stage(root, expected["written_ms"] + 20 * YEAR_MS) as stage, stage.broker() as running:
        payments = first_partition(expected, "payments")
        eventually(lambda: stable_offset(running.client, Topic("payments")) > payments["end"])
        assert committed_values(running.client, Topic("payments"))[2:] == [b"committed in the tail"]
        for name in expected["topics"].keys() - {HOME + "compacted"}:
            seen, wanted = observe_topic(running.client, name)["partitions"], expected["topics"][name]["partitions"]
            assert [each["records"] for each in seen] == [each["records"] for each in wanted]


def test_the_backup_restores_all_of_it(root, expected):
    Kop()("backup", "verify", root / "backup")
    Kop()("restore", root / "backup", "--data-directory", root / "restored")
    with Stage(root, expected["written_ms"]) as stage, stage.broker("restored") as running:
        assert_whole(running, expected)
        Kop()("backup", "create", root / "backup", "--config", root / "broker.conf", "-d", root / "restored")
    Kop()("backup", "verify", root / "backup", "--all")


def test_the_offline_tools_read_it_unrepaired(root, expected):
    kop = Kop("--config", root / "broker.conf", "--data-directory", root / "data")
    with Stage(root):
        kop("ledger", "verify")
        assert "and no damage" in kop("ledger", "repair").text
        for name in ("mixed", "payments", "doubled", "compacted"):
            entries = kop("ledger", "dump", name, "--records", "--json").json_lines
            data = [each for each in entries if each["kind"] not in ("commit", "abort")]
            offsets = [record["offset"] for each in data for record in each["records"]]
            assert offsets == [row[0] for row in first_partition(expected, name)["records"]]


@pytest.mark.parametrize("is_repaired", [False, True])
def test_the_direct_reader_reads_it(root, expected, is_repaired):
    """Unrepaired, only the old manifest's sealed ledgers are whole."""
    with Stage(root, expected["written_ms"]) as stage:
        if is_repaired:
            with stage.broker():
                pass
        reader = open_directory(root / "data", settings=load_settings(root / "broker.conf", environ={}))
        catalog = (reader.catalog.current if is_repaired else reader.catalog.published)(lambda _: True)
        by_place = {(each.topic, each.index): each for each in catalog}
        for name, topic in expected["topics"].items():
            for index, wanted in enumerate(topic["partitions"]):
                partition = by_place[name, index]
                edges = partition.start_offset, partition.stable_offset, partition.end_offset
                assert edges == (wanted["start"], wanted["stable"], wanted["end"])
                end = max((each.end_offset for each in partition.ledgers if each.sealed), default=wanted["start"])
                assert end == wanted["end"] or not is_repaired
                assert rows_in(reader, partition, end) == [row for row in wanted["records"] if row[0] < end]
        assert [each[1:] for each in by_place[HOME + "payments", 0].aborted] == [(2, 3), (6, 7), (11, 12)]


def rows_in(reader, partition, end):
    batches = [entry.batch() for entry in reader.read(OffsetRange(partition, partition.start_offset, end))]
    records = [each for data in batches if not read_header(data).attributes & CONTROL for each in iter_records(data)]
    return [
        row_of(each.offset, each.timestamp, each.key, each.value, each.headers)
        for each in records
        if each.offset >= partition.start_offset
    ]
