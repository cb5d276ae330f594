"""The jobs and the streaming sink, on one session that the commands borrow."""

import contextlib
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from pyarrow import parquet

import kop as library
from kop.cli import spark_jobs
from kop.spark.jobs.files import Directory
from kop.spark.jobs.topics import Storage
from tests.cli import stored
from tests.cli.running import Kop
from tests.support.admin import delete_records, replace_settings, topic_with
from tests.support.batches import Record, batch
from tests.support.certificates import Authority
from tests.support.crossing import KAFKA_RECORDS, PULSAR_RECORDS, producers_on
from tests.support.error_codes import Error
from tests.support.group_client import GroupClient
from tests.support.manual import example
from tests.support.polling import eventually
from tests.support.pulsar import BOTH_PROTOCOLS
from tests.support.secured import SUPER_USER, secured_settings, token
from tests.support.spark import QUICK_JVM, SPARK_ENVIRONMENT, spark_session
from tests.support.spark_topics import broker_and_client
from tests.support.transactional import Transactor

MIDNIGHT_MS = 1_740_787_200_000  # 2025-03-01 in UTC.
ANY_TIME = {"message.timestamp.after.max.ms": 2**63 - 1, "retention.ms": -1}
EAGER_COMPACTION = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "segment.ms": 100}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_session(tmp_path_factory.mktemp("spark")) as session:
        session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        yield session


@pytest.fixture
def kop(spark, broker):
    def run(job, *arguments, status=0):
        directory = [] if job == "import" else ["-d", broker.data_directory]
        address = ["-b", broker.bootstrap_servers] if job in ("import", "export") else []
        return Kop(*directory, *address)("spark", job, *arguments, status=status)

    return run


def connected(broker):
    return GroupClient(int(broker.bootstrap_servers.rpartition(":")[2]))


def rows(spark, path, *columns):
    return sorted(map(tuple, spark.read.parquet(str(path)).selectExpr(*columns).collect()), key=repr)


def before_first_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def interposed(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interposed)


def test_export_adds_only_what_is_new_by_utc_date_on_a_file_system_that_only_hadoop_knows(spark, kop, client, tmp_path):
    spark.conf.set("fs.viewfs.mounttable.lake.link./tables", tmp_path.as_uri())
    out = "viewfs://lake/tables/a b"
    topic, hidden = topic_with(client, ANY_TIME, partitions=2), client.create_topic(name="public/default/_.")
    times = [MIDNIGHT_MS - 1, MIDNIGHT_MS, -1, MIDNIGHT_MS * 1000, -(2**62)]
    client.append(topic, *(batch(Record(b"%d" % at, b"k", ((b"h", None),), at)) for at in times))
    client.append(hidden, batch(Record(None, timestamp=MIDNIGHT_MS)))
    writer = Transactor(client).start()
    writer.write(topic, b"aborted", partition=1)
    writer.abort()
    writer.write(topic, Record(b"open", timestamp=MIDNIGHT_MS), partition=1)

    def export():
        return [each["records"] for each in kop("export", topic.name, "_.", out, "--json", "-g", "lake").json_lines]

    assert export() == [5, 1]
    assert [client.committed("lake", topic, index).committed_offset for index in (0, 1)] == [5, 2]
    writer.commit()
    assert export() == [1, 0]
    assert rows(spark, out, "topic", "partition", "offset", "date", "unix_millis(timestamp)", "size(headers)") == [
        ("_.", 0, 0, date(2025, 3, 1), MIDNIGHT_MS, None),
        (topic.name, 0, 0, date(2025, 2, 28), MIDNIGHT_MS - 1, 1),
        (topic.name, 0, 1, date(2025, 3, 1), MIDNIGHT_MS, 1),
        (topic.name, 0, 2, None, None, 1),
        (topic.name, 0, 3, None, None, 1),
        (topic.name, 0, 4, None, None, 1),
        (topic.name, 1, 2, date(2025, 3, 1), MIDNIGHT_MS, None),
    ]
    assert parquet.read_table(tmp_path / "a b").num_rows == 7
    assert "without --json-values" in kop("export", topic.name, out, "--json-values", status=2).errors
    shutil.rmtree(tmp_path / "a b/_kop")
    assert "holds another table" in kop("export", topic.name, out, status=1).errors


def test_json_columns_evolve_for_a_plain_reader_and_misfits_go_to_the_side_table(spark, kop, client, tmp_path):
    topic = client.create_topic(name="shop/eu/a.b")
    first = b'{"id":1,"ID":"x","offset":true,"a.b":18446744073709551616,"items":[{"price":1}]}'
    client.append(topic, batch(first, None, b"\xff", b"[1]"))
    options = (topic.name, tmp_path, "--json-values", "--type", "items[].price=double", "--json")
    assert kop("export", *options).json.items() >= {"records": 2, "rejected": 2}.items()
    client.append(topic, batch('{"new":"é","items":[{"price":0.5,"n":2}]}'.encode(), b'{"id":"one"}'))
    kop("export", *options)

    table = tmp_path / "topic=shop%2Feu%2Fa.b"
    columns = ("offset", "tombstone", "id", "ID_2", "offset_2", "a_b", "new", "items.price", "items.n")
    assert rows(spark, table, *columns) == [
        (0, False, 1, "x", True, Decimal(2**64), None, [1.0], [None]),
        (1, True, *[None] * 7),
        (4, False, None, None, None, None, "é", [0.5], [2]),
    ]
    assert rows(spark, tmp_path / "_kop/rejected", "topic", "offset", "value", "reason") == [
        (topic.name, 2, b"\xff", "the value is not UTF-8"),
        (topic.name, 3, b"[1]", "the value is an array, not an object"),
        (topic.name, 5, b'{"id":"one"}', "'id' is a string, but its column is bigint"),
    ]


def test_export_stops_at_lost_records_and_at_a_new_topic_until_that_is_accepted(spark, kop, client, tmp_path):
    topic = client.create_topic()
    kop("export", topic.name, tmp_path)
    client.append(topic, batch(b"lost", b"old"))
    delete_records(client, topic, 1)
    assert "offsets 0-0 of partition 0" in kop("export", topic.name, tmp_path, status=1).errors
    assert "Going on, although offsets 0-0" in kop("export", topic.name, tmp_path, "--accept-data-loss").errors
    client.delete_topic(topic)
    client.append(client.create_topic(name=topic.name), batch(b"new 0", b"new 1"))
    assert "deleted and made again" in kop("export", topic.name, tmp_path, status=1).errors
    kop("export", topic.name, tmp_path, "--accept-data-loss")
    found = rows(spark, tmp_path, "string(value)", "offset", "topicId")
    assert [each[:2] for each in found] == [("new 0", 0), ("new 1", 1), ("old", 1)]
    assert found[1][2] != found[2][2]


def test_an_export_that_starts_slowly_does_not_go_back_behind_one_that_ran_meanwhile(
    spark, kop, client, tmp_path, monkeypatch
):
    topic = client.create_topic()

    def other_run():
        client.append(topic, batch(b"0"))
        kop("export", topic.name, tmp_path)

    before_first_call(monkeypatch, spark_jobs, "exporter", other_run)
    slow = kop("export", topic.name, tmp_path, "--accept-data-loss", "--json").json
    assert (slow["records"], slow["losses"], slow["next_offsets"]) == (0, [], [1])


def test_retention_under_a_running_export_is_a_loss_that_can_be_accepted(spark, kop, client, tmp_path, monkeypatch):
    topic = client.create_topic()
    kop("export", topic.name, tmp_path)
    client.append(topic, batch(b"lost", b"kept"))
    before_first_call(monkeypatch, Storage, "read", lambda: delete_records(client, topic, 1))
    assert "Going on, although offsets 0-0" in kop("export", topic.name, tmp_path, "--accept-data-loss").errors
    assert rows(spark, tmp_path, "string(value)") == [("kept",)]


def test_a_following_export_outlasts_a_crash_of_the_broker(spark, tmp_path, monkeypatch):
    def restart():
        with library.Broker(dataDirectory=tmp_path / "data", topics="t"):
            pass

    restart()
    interrupt = partial(signal.default_int_handler, signal.SIGINT, None)
    pauses = iter([partial((tmp_path / "data/manifest").write_bytes, b""), restart, interrupt])
    monkeypatch.setattr(spark_jobs, "sleep", lambda _seconds: next(pauses)())
    result = Kop("-d", tmp_path / "data")("spark", "export", "t", tmp_path / "out", "--follow", "--json")
    assert len(result.json_lines) == 2
    assert "The export waits" in result.errors


def test_files_have_the_size_that_is_asked_for(kop, client, tmp_path):
    topic = topic_with(client, ANY_TIME, partitions=8)
    for index in range(8):
        large = [Record(os.urandom(50_000), timestamp=MIDNIGHT_MS) for _ in range(9)]
        client.append(topic, batch(*large, Record(b"small", timestamp=MIDNIGHT_MS - 1)), partition=index)
    kop("export", topic.name, tmp_path, "--file-size", 1)
    assert len(list(tmp_path.glob("*/date=2025-02-28/*"))) == 1
    sizes = [path.stat().st_size for path in tmp_path.glob("*/date=2025-03-01/*")]
    assert len(sizes) > 1
    assert all(400_000 < size < 1_500_000 for size in sizes)


def test_an_export_that_ends_after_any_change_to_its_directory_is_completed_by_the_next(spark, tmp_path, monkeypatch):
    with library.Broker(dataDirectory=tmp_path / "data") as broker, connected(broker) as client:
        topic = topic_with(client, ANY_TIME)
        client.append(topic, batch(*(Record(timestamp=MIDNIGHT_MS - before) for before in (0, 1))))
    kop = Kop("-d", tmp_path / "data")
    out, remains = tmp_path / "out", tmp_path / "remains"

    def then_copy(change):
        def changed(directory, path, *more):
            change(directory, path, *more)
            if not path.endswith(".lease"):
                copy = remains / f"{len(list(remains.glob('*'))):02}"
                shutil.copytree(out, copy, ignore=shutil.ignore_patterns("*.lease"))

        return changed

    with monkeypatch.context() as patch:
        for name in ("write", "rename", "delete"):
            patch.setattr(Directory, name, then_copy(getattr(Directory, name)))
        kop("spark", "export", topic.name, out)
    copies = sorted(remains.iterdir())
    assert {len(list(copy.glob("topic=*/*/*.parquet"))) for copy in copies} == {0, 1, 2}
    for copy in copies:
        kop("spark", "export", topic.name, copy)
        assert rows(spark, copy, "offset") == [(0,), (1,)], copy.name
        assert not list(copy.glob("_kop/staging/*"))


def test_a_following_export_keeps_others_out_and_one_killed_with_sigkill_does_not(spark, kop, broker, client, tmp_path):
    topic = client.create_topic()
    client.append(topic, batch(b"0"))
    command = Kop("-d", broker.data_directory, "--conf", f"spark.driver.extraJavaOptions={QUICK_JVM}")
    arguments = ("spark", "export", topic.name, tmp_path, "--follow", "--interval", 0, "--master", "local[1]")
    with command.start(*arguments, stderr=None, env=os.environ | SPARK_ENVIRONMENT, process_group=0) as follower:
        try:
            assert b"Exported 1 new record" in follower.stdout.readline()
            assert f"is running (process {follower.pid} " in kop("export", topic.name, tmp_path, status=1).errors
            client.append(topic, batch(b"1", b"2"))
            eventually(lambda: list(tmp_path.glob("_kop/staging/*")), timeout_s=120)
        finally:
            os.killpg(follower.pid, signal.SIGKILL)
    client.append(topic, batch(b"3"))
    kop("export", topic.name, tmp_path)
    assert rows(spark, tmp_path, "string(value)") == [("0",), ("1",), ("2",), ("3",)]


def test_snapshot_has_the_latest_value_of_each_key_that_is_not_deleted(spark, kop, client, tmp_path):
    topic, out = topic_with(client, ANY_TIME, partitions=2), tmp_path / "out [1]"
    # Key, value and time. The clock of a's producer goes back, and c moves to another partition.
    first = [(b"a", b"1", 9), (b"b", b"1", 1), (b"a", b"2", 2), (b"b", None, 3), (None, b"x", 4), (b"c", b"2", 6)]
    for index, records in enumerate([first, [(b"", b"", 1)] * 9 + [(b"c", b"1", 5)]]):
        client.append(topic, batch(*(Record(value, key, (), at) for key, value, at in records)), partition=index)
    assert "holds something other than a snapshot" in kop("snapshot", topic.name, tmp_path.parent, status=1).errors
    assert kop("snapshot", topic.name, out, "--json").json == {"topic": topic.name, "keys": 3, "without_key": 1}
    assert "add --overwrite" in kop("snapshot", topic.name, out, status=1).errors
    client.append(topic, batch(Record(b"back", b"b")))
    kop("snapshot", topic.name, out, "--overwrite")
    table = parquet.read_table(out).sort_by("key").to_pydict()
    assert (table["key"], table["value"]) == ([b"", b"a", b"b", b"c"], [b"", b"2", b"back", b"2"])


def test_snapshot_has_a_key_whose_record_is_compacted_away_under_it(spark, tmp_path, monkeypatch):
    with broker_and_client(retentionCheckIntervalInSeconds=0.05) as (broker, client):
        topic = client.create_topic()
        client.append(topic, batch(*(Record(b"old", key) for key in (b"changed", b"deleted", b"same"))))

        def plan_then_compact(*arguments, **options):
            monkeypatch.undo()
            records = Storage.read(*arguments, **options)
            assert records.count() == 3  # That fixes the range.
            client.append(topic, batch(Record(b"new", b"changed"), Record(None, b"deleted")))
            assert replace_settings(client, topic.name, EAGER_COMPACTION) == Error.NONE
            eventually(lambda: client.read_values(topic).count(b"old") == 1 and not first.exists())
            return records

        ledgers = broker.data_directory.glob("ledgers/*.ledger")
        (first,) = [path for path in ledgers if b"changed" in path.read_bytes()]
        monkeypatch.setattr(Storage, "read", plan_then_compact)
        assert Kop("-d", broker.data_directory)("spark", "snapshot", topic.name, tmp_path, "--json").json["keys"] == 2
    table = parquet.read_table(tmp_path).sort_by("key").to_pydict()
    assert (table["key"], table["value"]) == ([b"changed", b"same"], [b"new", b"old"])


def sent(client, topic):
    return [(each.key, json.loads(each.value)) for each in client.read_all(topic)]


def test_import_checks_every_csv_row_before_it_sends_one(kop, client, tmp_path):
    topic, path = client.create_topic(), tmp_path / "in put.csv.gz"
    path.write_bytes(gzip.compress('\ufeffid,note\r\n007,"a,\r\n""b"""\r\nshort\r\n\r\n1e3,Zoë\r\n'.encode()))
    assert f"line 4 of '{path}' is malformed" in kop("import", path, topic.name, "-k", "id", status=1).errors
    assert sent(client, topic) == []
    result = kop("import", path, topic.name, "-k", "id", "--rejected", tmp_path / "bad", "--json").json
    assert result == {"topic": topic.name, "records": 2, "rejected": 1, "blank": 1}
    assert sent(client, topic) == [(b"007", {"id": "007", "note": 'a,\r\n"b"'}), (b"1e3", {"id": "1e3", "note": "Zoë"})]
    (rejected,) = [json.loads(line) for each in tmp_path.glob("bad/*.json") for line in each.read_text().splitlines()]
    assert (rejected["line"], rejected["text"]) == (4, "short")


def test_import_reads_a_directory_of_json_lines_into_a_new_topic(kop, client, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text("".join(f'{{"k": "{name}", "n": {n}.10}}\n' for n in range(3)))
    kop("import", tmp_path, "lines", "--key", "k", "--create", "--producer", "compression.type=lz4")
    records = sorted(client.read_all(stored.Topic("lines", None)), key=lambda each: each.key)
    assert b"".join(each.value + b"\n" for each in records) == b"".join(
        map(Path.read_bytes, sorted(tmp_path.iterdir()))
    )


def test_import_sends_parquet_rows_as_json_and_names_what_it_cannot_read(kop, client, tmp_path):
    topic = client.create_topic()
    at = pa.array([MIDNIGHT_MS * 1000 + 1], pa.timestamp("us", "UTC"))
    parquet.write_table(
        pa.table({"a.id": [7], "at": at, "raw": [b"\xff"], "no": pa.nulls(1, pa.int8())}), tmp_path / "x.parquet"
    )
    kop("import", tmp_path, topic.name, "--key", "a.id")
    assert sent(client, topic) == [(b"7", {"a.id": 7, "at": "2025-03-01T00:00:00.000001Z", "raw": "/w==", "no": None})]
    kop("import", tmp_path, topic.name, "--value", "raw")
    assert client.read_values(topic, 1) == [b"\xff"]
    assert "did you mean 'a.id'" in kop("import", tmp_path, topic.name, "--key", "aid", status=1).errors
    for option in ("--encoding", "cp1252"), ("--delimiter", ";"):
        assert f"{option[0]} is for CSV" in kop("import", tmp_path, topic.name, *option, status=2).errors
    (tmp_path / "y.parquet").write_text("not Parquet")
    for path, reason in [(tmp_path, "y.parquet"), (tmp_path / "none.csv", "does not exist")]:
        (sentence,) = kop("import", path, topic.name, status=1).errors.splitlines()
        assert reason in sentence


@pytest.mark.parametrize("mechanism", ["PLAIN", "OAUTHBEARER"])
def test_import_logs_in_as_the_other_commands_do(spark, tmp_path, mechanism):
    authority = Authority(tmp_path)
    own = authority.issue(SUPER_USER)
    tls = authority.broker_settings(require_client_certificate=True)
    (tmp_path / "rows.csv").write_text("a\n1\n")
    settings = secured_settings(kafkaListeners="SASL_SSL://127.0.0.1:0", saslAllowedMechanisms=mechanism, **tls)
    with library.Broker(**settings) as broker:
        files = ("--tls-ca", authority.certificate, "--tls-cert", own.certificate, "--tls-key", own.key)
        kop = Kop("-b", broker.bootstrap_servers, "--token", token(SUPER_USER), "--namespace", "public/default", *files)
        kop("spark", "import", tmp_path / "rows.csv", "t", "--create")
        assert kop("consume", "t", "--from-beginning", "-e").json == {"a": "1"}


def test_audit_finds_all_the_damage_that_verify_finds(spark, tmp_path):
    data = stored.Stored(stored.write(tmp_path / "broker"), tmp_path / "data")
    assert data.kop("spark", "audit", "orders", "--json").json["topics"][0]["records"] == stored.END
    for ledger, offset in [(0, 2), (0, 6), (1, 14)]:
        stored.spoil(data.ledgers[ledger], offset)
    audit = data.kop("spark", "audit", "--json", status=1).json
    orders = next(each for each in audit.pop("topics") if each["topic"] == "orders")
    assert audit == data.kop("ledger", "verify", "--json", status=1).json
    assert stored.lost_offsets(audit) == [2, 3, 6, 7, 14, 15]
    assert (orders["records"], orders["lost"], orders["removed"]) == (stored.END - 6, 6, 0)


def test_audit_tells_compaction_from_loss_and_shows_skew(spark, tmp_path):
    with library.Broker(dataDirectory=tmp_path, retentionCheckIntervalInSeconds=0.05) as broker:
        with connected(broker) as client:
            topic = topic_with(client, EAGER_COMPACTION, partitions=2)
            client.append(topic, *(batch(Record(key=key)) for key in (b"a", b"a", b"a", b"b")))
            eventually(lambda: client.read_all(topic), lambda records: len(records) == 2)
        audit = Kop("-d", tmp_path)("spark", "audit", topic.name)
    assert audit.rows[1][4:] == ["2", "0", "2", "0", "2.00", "(partition", "0)"]
    assert "no damage" in audit.text


@pytest.mark.parametrize("entry_format", ["kafka", "pulsar"])
def test_arbitrary_records_from_the_producers_of_both_protocols_reach_spark(spark, tmp_path, entry_format):
    sent = []
    with (
        library.Broker(**BOTH_PROTOCOLS, dataDirectory=tmp_path, entryFormat=entry_format) as broker,
        producers_on(broker) as (producers, _),
    ):

        @settings(max_examples=10, phases=[Phase.generate])
        @given(KAFKA_RECORDS, PULSAR_RECORDS)
        def send(kafka_records, pulsar_records):
            sent.extend(producers.send(kafka_records, pulsar_records))

        send()
    table = spark.read.format("kop").load(dataDirectory=str(tmp_path), subscribe=producers.topic, includeHeaders=True)
    found = sorted(table.selectExpr("offset", "key", "value", "unix_millis(timestamp)", "headers").collect())
    assert [(*row[:4], list(map(tuple, row.headers or []))) for row in found] == [
        (offset, *record) for offset, record in enumerate(sent)
    ]
    audit = Kop("-d", tmp_path)("spark", "audit", producers.topic, "--json").json["topics"][0]
    assert (audit["records"], audit["lost"], audit["removed"]) == (len(sent), 0, 0)


def test_a_stream_writes_to_a_topic_and_goes_on_from_its_checkpoint(spark, broker, client, tmp_path):
    source, target = client.create_topic(), client.create_topic()
    for value in (b"one", b"two"):
        client.append(source, batch(Record(value, b"k", ((b"h", value),))))
        options = {"dataDirectory": str(broker.data_directory), "startingOffsets": "earliest", "includeHeaders": True}
        stream = spark.readStream.format("kop").load(subscribe=source.name, **options).writeStream.format("kop")
        stream = stream.option("kafka.bootstrap.servers", broker.bootstrap_servers).trigger(availableNow=True)
        stream.start(topic=target.name, checkpointLocation=str(tmp_path), queryName="copy").awaitTermination()
    copied = [(each.key, each.value, each.headers) for each in client.read_all(target)]
    assert copied == [(b"k", value, ((b"h", value),)) for value in (b"one", b"two")]


def test_the_readme_produces_exports_and_queries(spark, broker, capsys, monkeypatch):
    commands, code = example("README.md", "kop spark export").text, example("README.md", "lake/topic=sales").text
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "KOP_BOOTSTRAP_SERVER": broker.bootstrap_servers,
        "SPARK_SUBMIT_OPTS": QUICK_JVM,
    }
    subprocess.run(["sh", "-ec", commands], cwd=broker.directory, env=os.environ | environment, check=True)
    with contextlib.chdir(broker.directory):
        # The shared JVM has a working directory of its own.
        exec(code.replace('"lake/', f'"{broker.directory}/lake/'), {})
    shown = capsys.readouterr().out.replace(" ", "")
    assert '|0|{"item":"book"' in shown
    assert "|book|12.5|" in shown
    table, _rejected, state = example("spark-jobs.md", "DESTINATION/_kop/state/").text.split()
    for shape in (table, state):
        pattern = re.sub("2025-03-01|…", "*", shape).replace("DESTINATION", "lake").replace("orders", "sales")
        assert list(broker.directory.glob(pattern)), pattern
