"""docs/storage-format.md agrees with the code, and is enough to read every fixture."""

import base64
import hashlib
import json
import re
from pathlib import Path

import pytest

from kop import formats
from tests.compatibility import page, plain_reader
from tests.compatibility.comparing import assert_hold, partitions_of
from tests.compatibility.plain_reader import Entry, body_of, frames_in, rows_of_columns
from tests.compatibility.seals import FIXTURES, SEALS
from tests.support.manual import example

KINDS = formats.PlainFormat | formats.BinaryFormat | formats.JsonFormat
FORMATS = [each for each in vars(formats).values() if isinstance(each, KINDS)]


@pytest.fixture
def directory(release):
    return plain_reader.Directory(FIXTURES / release / "data", FIXTURES / release / "s3")


def numbers_in(block):
    """As `struct` spells them."""
    codes = {
        "u8": "B",
        "i8": "b",
        "u16": "H",
        "i16": "h",
        "u32": "I",
        "i32": "i",
        "u64": "Q",
        "i64": "q",
        "16-byte": "16s",
    }
    found = re.findall(r"\b([ui]\d+|16-byte)(?: \N{MULTIPLICATION SIGN} (\d))?", block.text)
    return "".join(codes[kind] * int(count or 1) for kind, count in found)


def test_the_page_has_each_structure_with_its_version_and_magic():
    assert sorted(page.VERSIONS.items()) == sorted((each.name, each.version) for each in FORMATS)
    assert {each.magic: each.name for each in FORMATS if isinstance(each, formats.BinaryFormat)} == page.MAGICS


def test_the_plain_reader_has_the_layouts_of_the_page():
    layouts = {
        example("storage-format.md", "size of the entry"): "FRAME",
        example("storage-format.md", "0x0e02"): "ENTRY_START SIZE MESSAGE_START SIZE",
        example("storage-format.md", "number of slices"): "GROUP SLICE",
        example("storage-format.md", "each sender"): "SNAPSHOT OPEN_TRANSACTION SENDERS SENDER PRODUCER BATCH",
        example("storage-format.md", "cut offset"): "CURSOR RANGE",
        example("storage-format.md", "previous epoch"): "TRANSACTION ENROLLED",
    }
    for block, names in layouts.items():
        assert numbers_in(block) == "".join(getattr(plain_reader, name) for name in names.split()), str(block)


def test_the_plain_reader_has_the_seed_of_the_page():
    formula = example("storage-format.md", "seed =").text.partition("seed =")[2]
    low, factor, high = map(int, re.search(r"2\^(\d+)\) . (\d+) \+.*2\^(\d+) . 1", formula).groups())
    ledger_id, position = 2**40 - 1, 2**33
    assert plain_reader.seed_of(ledger_id, position) == (ledger_id % 2**low * factor + position) % (2**high - 1)


def test_structures_are_declared_in_one_place():
    declaring = re.compile(r"\b(Plain|Binary|Json)Format\(")
    sources = Path(formats.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if declaring.search(path.read_text())] == ["formats.py"]


def test_some_fixture_holds_the_present_version_of_each_structure_and_the_page_names_its_fields():
    held = [each for release in SEALS for each in page.in_fixture(FIXTURES / release)]
    assert {(each.name, each.version) for each in FORMATS} - {each[:2] for each in held} == set()
    assert page.undescribed(held) == set()


def test_every_record_is_where_the_page_says(directory, expected):
    for name, index, wanted in partitions_of(expected["topics"]):
        assert directory.ledger_list(name, index)["start_offset"] == wanted["start"]
        assert_hold(directory.entries(name, index), wanted)


def test_the_entries_take_every_form(directory):
    entries = directory.entries("mixed", 0)
    assert {each.attributes & 7 for each in entries if not each.is_pulsar} == set(range(5))
    codecs_by_flags = {(each.own.get(1003), each.metadata.get(8, 0)) for each in entries if each.is_pulsar}
    assert codecs_by_flags == {(2, 0)} | {(flags, codec) for flags in (0, 1) for codec in range(5)}
    assert any(each.own.get(1005) for each in entries)


def test_the_journal_has_what_the_ledger_files_lost(directory):
    for ledger in (directory.ledgers(name, 0)[-1] for name in ("orders", "mixed", "payments")):
        kept = (directory.path / "ledgers" / f"{ledger['ledger_id']:012d}.ledger").stat().st_size
        assert not ledger["sealed"]
        assert kept - plain_reader.LEDGER_HEADER_SIZE < len(directory.frames(ledger))


def test_a_ledger_is_the_same_on_disk_and_in_s3(directory):
    (doubled,), (moved,) = directory.ledgers("doubled", 0), directory.ledgers("offloaded", 0)
    assert not doubled["offloaded"]["is_only_copy"]
    assert directory.offloaded_frames(doubled) == directory.frames(doubled)
    assert moved["offloaded"]["is_only_copy"] and moved["length"] > moved["offloaded"]["block_size"]


def test_an_index_points_at_entries(directory):
    (ledger,) = directory.ledgers("indexed", 0)
    entries = {at: Entry(entry) for at, entry in frames_in(directory.frames(ledger), ledger["ledger_id"])}
    index = (directory.path / "ledgers" / f"{ledger['ledger_id']:012d}.index").read_bytes()
    points = rows_of_columns(body_of(index, b"kopI").read(), 3)
    assert len(points) > 1
    for offset, position, latest in points:
        earlier = [each.max_timestamp for at, each in entries.items() if at < position]
        assert (offset, latest) == (entries[position].first, max(earlier, default=-1))


def test_the_manifest_has_the_offsets(directory, expected):
    state, published = plain_reader.manifest_in((directory.path / "manifest").read_bytes())
    by_place = {(each["topic"], each["index"]): each for each in published}
    assert state == 1
    for name, index, wanted in partitions_of(expected["topics"]):
        for edge in ("start", "stable", "end"):
            assert by_place[name, index][f"{edge}_offset"] == wanted[edge]
    aborted = base64.b64decode(by_place["persistent://public/default/payments", 0]["aborted"])
    assert [row[1:] for row in rows_of_columns(aborted, 3)] == [(2, 3), (6, 7), (11, 12)]
    assert all(f"`{field}`" in page.TEXT for each in published for field in each)


def test_snapshots_have_transactions_producers_and_senders(directory, expected):
    def snapshot(topic, index=0):
        return plain_reader.snapshot_in(directory.values[f"/snapshots/{directory.log(topic, index)}"])

    payments, (stalled, epoch) = snapshot("payments"), expected["transactions"]["stalled"]["producer"]
    assert (payments.offset, payments.open) == (9, [(stalled, epoch, 8)])
    assert [row[1:] for row in payments.aborted] == [(2, 3, 3), (6, 7, 7)]
    assert payments.producers[stalled] == (epoch, [(0, 0, 8)])
    assert snapshot("orders", 1).senders == {b"steady": 41}
    assert hashlib.sha256(b"p" * 70).digest().ljust(65) in snapshot("mixed").senders


def test_a_cursor_has_its_holes(directory):
    cursor = directory.values[f"/cursors/{directory.log('queue', 0)}/holes%2F1%2E0"]
    assert plain_reader.cursor_in(cursor) == (2, ["Shared", {}, 0], [(3, 5), (7, 11)])


def test_the_coordinators_records_have_the_commits_and_transactions(directory, expected):
    records = directory.coordinator_records()
    assert {int.from_bytes(key[:2]) for key in records} == {1, 2, 3, 5, 6, 7, 8, 16, 1000}
    commits = {
        (each := plain_reader.commit_in(key, value))[:3]: each[3:]
        for key, value in records.items()
        if key[:2] == b"\0\1"
    }
    for group, seen in expected["groups"].items():
        for topic, index, offset, metadata in seen["offsets"]:
            assert commits[group, topic, index][:2] == (offset, metadata)
            assert commits[group, topic, index][2][0].hex() == directory.topic(topic)["id"]
    assert commits["persistent://acme/prod/billing", "persistent://acme/prod/invoices", 0][0] == 1
    assert {tag for *_, tags in commits.values() for tag in tags} == {0, 10_000, 10_001, 10_002}
    for name, seen in expected["transactions"].items():
        *fields, partitions = plain_reader.transaction_in(records[(1000).to_bytes(2) + name.encode()])
        assert fields == [seen["state"], seen["producer"], seen["times"]]
        assert len(partitions) == sum(len(indexes) for _, indexes in seen["partitions"])


def test_a_schemas_digest_is_that_of_its_value(directory):
    key = f"/schemas/{directory.topic('typed')['id']}"
    values = (re.sub(rb'"name":"\w*"', b'"name":""', directory.values[f"{key}/{each}"], count=1) for each in (0, 1))
    assert json.loads(directory.values[key])["digests"] == [hashlib.sha256(each).hexdigest() for each in values]


def test_the_backup_has_every_record(release, directory, expected):
    description, cut, frames = plain_reader.newest_backup(FIXTURES / release / "backup")
    rows = {f"{parent}/{name}": base64.b64decode(value) for parent, name, _, value in cut["rows"]}
    assert json.loads(rows["/cluster"])["id"] == expected["cluster_id"]
    for name, index, wanted in partitions_of(expected["topics"]):
        ids = [fields["ledger_id"] for log, fields, _ in description["ledgers"] if log == directory.log(name, index)]
        assert_hold([Entry(entry) for each in ids for _, entry in frames_in(frames[each], each)], wanted)


def test_a_clusters_nodes_and_entries_have_every_record(release):
    sample = page.ClusterSample(FIXTURES / release)
    ledgers = json.loads(sample.values[f"/managed-ledgers/{sample.expected['id']}-0"])["ledgers"]
    ids = [each["ledger_id"] for each in ledgers]
    entries = [Entry(entry) for each in ids for _, entry in frames_in(sample.frames(each), each)]
    assert_hold(entries, wanted := sample.expected["partitions"][0])

    pages = [body_of(value, b"kopT") for key, value in sample.values.items() if key.startswith("/catalog/")]
    tips = {}
    for body in pages:
        while body.left:
            topic_id, _, _, *offsets = body.numbers("16sI7q")
            tips[topic_id.hex()] = offsets[:4], [row[1:] for row in rows_of_columns(body.sized(), 3)]
    tip = [wanted["end"], wanted["stable"], ids[-1], len(sample.frames(ids[-1]))]
    assert tips[sample.expected["id"]] == (tip, [(4, 5)])
