"""A reader that follows docs/storage-format.md and imports nothing of kop, so it fails where the page is wrong."""

import base64
import hashlib
import io
import json
import shutil
import sqlite3
import struct
import tempfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import lz4.block
import snappy
import zstandard
from crc32c import crc32c
from kafka.record import MemoryRecords

ENVELOPE_SIZE = 10
LEDGER_HEADER_SIZE = ENVELOPE_SIZE + 8
# The numbers in each of the page's layouts, as `struct` spells them.
FRAME = "II"
ENTRY_START, MESSAGE_START, SIZE = "H", "HI", "I"
GROUP, SLICE = "II", "QQI"
SNAPSHOT, OPEN_TRANSACTION, SENDERS, SENDER, PRODUCER, BATCH = "qII", "qhq", "qI", "qqqqqB", "qhqqiB", "iiq"
CURSOR, RANGE = "qI", "qq"
TRANSACTION, ENROLLED = "hqhqqhibqq", "16si"
_TRANSACTIONAL, _CONTROL, _LOG_APPEND_TIME = 0x10, 0x20, 0x08
_PULSAR_CODECS = (
    lambda data, _size: data,
    lambda data, size: lz4.block.decompress(data, size),
    lambda data, _size: zlib.decompressobj().decompress(data),
    lambda data, size: zstandard.decompress(data, size),
    lambda data, _size: snappy.uncompress(data),
)


class Bytes(io.BytesIO):
    @property
    def left(self):
        return len(self.getvalue()) - self.tell()

    def numbers(self, layout):
        return struct.unpack(f">{layout}", self.read(struct.calcsize(f">{layout}")))

    def number(self, layout):
        return self.numbers(layout)[0]

    def repeated(self, layout):
        return list(struct.iter_unpack(f">{layout}", self.read()))

    def sized(self, layout=SIZE):
        return self.read(self.number(layout))

    def varint(self):
        byte = self.number("B")
        return byte if byte < 128 else byte - 128 + 128 * self.varint()


def body_of(data, magic):
    found, version, checksum = struct.unpack_from(">4sHI", data)
    assert (found, checksum) == (magic, crc32c(data[ENVELOPE_SIZE:], version))
    return Bytes(data[ENVELOPE_SIZE:])


def rows_of_columns(data, count):
    numbers = struct.unpack(f">{len(data) // 8}q", data)
    rows = len(numbers) // count
    return [numbers[row::rows] for row in range(rows)]


class Protobuf(list):
    """Its fields, each as its number and value."""

    def __init__(self, data):
        data = Bytes(data)
        while data.left:
            number, wire_type = divmod(data.varint(), 8)
            self.append((number, {0: data.varint, 2: lambda: data.read(data.varint())}[wire_type]()))

    def get(self, number, default=None):
        return dict(self).get(number, default)


def seed_of(ledger_id, position):
    return (ledger_id % 2**30 * 1000003 + position) % (2**31 - 1)


def frames_in(data, ledger_id):
    """The position and entry of each frame, as far as they are whole."""
    position = 0
    while position + 8 < len(data):
        size, checksum = struct.unpack_from(f">{FRAME}", data, position)
        entry = bytes(data[position + 8 : position + 8 + size])
        if size == 0 or checksum != crc32c(entry, seed_of(ledger_id, position)):
            return
        yield position, entry
        position += 8 + size


class Entry:
    def __init__(self, data):
        data = Bytes(data)
        assert data.number(ENTRY_START) == 0x0E02
        self.own = Protobuf(data.sized())
        assert data.numbers(MESSAGE_START) == (0x0E01, crc32c(data.getvalue()[data.tell() :]))
        self.metadata, self.payload = Protobuf(data.sized()), data.read()
        self.is_pulsar = self.own.get(1000) is not None
        self.end = self.own.get(2) + 1
        self.first = self.end - (self.own.get(1001) if self.is_pulsar else self.metadata.get(11))
        header = self.own.get(1004) if self.is_pulsar else self.payload
        self.attributes, self.max_timestamp, self.producer_id = struct.unpack_from(">21xh12xqq", header)
        self.is_marker = bool(self.attributes & _CONTROL)

    def records(self):
        """Each as offset, timestamp, key, value and headers. A chunk has None for its headers."""
        if self.is_pulsar:
            return list(self._messages())
        return [
            (
                each.offset,
                each.timestamp,
                each.key,
                each.value,
                [(name.encode(), value) for name, value in each.headers],
            )
            for each in MemoryRecords(self.payload).next_batch()
        ]

    def _messages(self):
        metadata, flags = self.metadata, self.own.get(1003)
        time = metadata.get(12) or metadata.get(3)
        if flags & 2:
            yield self.end - 1, time, _key(metadata, 6, 17, 18), self.payload, None
            return
        payload = Bytes(_PULSAR_CODECS[metadata.get(8, 0)](self.payload, metadata.get(9)))
        if metadata.get(11) is None:
            yield self.end - 1, time, _key(metadata, 6, 17, 18), payload.read(), _headers(metadata, 4, False)
            return
        for offset in range(self.end - metadata.get(11), self.end):
            single = Protobuf(payload.sized())
            value = payload.read(single.get(3))
            time = single.get(5) or (-1 - single.get(1000, -1) if flags & 1 else metadata.get(3))
            if self.attributes & _LOG_APPEND_TIME:
                time = self.max_timestamp
            if not single.get(4):
                value = None if single.get(9) else value
                yield offset, time, _key(single, 2, 6, 7), value, _headers(single, 1, flags & 1)


def _key(fields, partition_key, is_base64, ordering_key):
    key = fields.get(partition_key, fields.get(ordering_key))
    return base64.b64decode(key) if fields.get(is_base64) else key


def _headers(fields, number, is_converted):
    headers = []
    for pair in (Protobuf(value) for found, value in fields if found == number):
        name, value, flags = pair.get(1), pair.get(2), pair.get(1000, 0) if is_converted else 0
        if flags & 2:
            name, value = name.removesuffix(b".base64"), base64.b64decode(value)
        headers.append((base64.b64decode(name) if flags & 1 else name, None if flags & 4 else value))
    return headers


def committed(entries):
    """The entries that a `read_committed` reader takes, and the stable offset if a transaction is open."""
    taken, unfinished = [], {}
    for entry in entries:
        if entry.is_marker:
            ended = unfinished.pop(entry.producer_id, [])
            taken += ended if any(key == b"\0\0\0\1" for _, _, key, _, _ in entry.records()) else []
        elif entry.attributes & _TRANSACTIONAL:
            unfinished.setdefault(entry.producer_id, []).append(entry)
        else:
            taken.append(entry)
    stable = min((each[0].end - len(each[0].records()) for each in unfinished.values()), default=None)
    return sorted(taken, key=lambda entry: entry.end), stable


def journal_slices(data):
    salt, data = body_of(data[: ENVELOPE_SIZE + 8], b"kopJ").read(), Bytes(data[ENVELOPE_SIZE + 8 :])
    while data.read(8) == salt:
        count, checksum = data.numbers(GROUP)
        table = data.read(20 * count)
        assert crc32c(table, 1) == checksum
        for ledger_id, position, size in Bytes(table).repeated(SLICE):
            yield ledger_id, position, data.read(size)


class Snapshot(NamedTuple):
    offset: int
    open: list
    aborted: list
    senders: dict
    producers: dict


def snapshot_in(value):
    data = body_of(value, b"kopS")
    offset, open_count, aborted_count = data.numbers(SNAPSHOT)
    opened = [data.numbers(OPEN_TRANSACTION) for _ in range(open_count)]
    aborted = rows_of_columns(data.read(32 * aborted_count), 4)
    senders, producers = {}, {}
    for _ in range(data.numbers(SENDERS)[1]):
        _, last_sequence_id, *_, size = data.numbers(SENDER)
        senders[data.read(size)] = last_sequence_id
    while data.left:
        producer_id, epoch, _, _, _, count = data.numbers(PRODUCER)
        producers[producer_id] = epoch, [data.numbers(BATCH) for _ in range(count)]
    return Snapshot(offset, opened, aborted, senders, producers)


def cursor_in(value):
    data = body_of(value, b"kopC")
    position, size = data.numbers(CURSOR)
    return position, json.loads(data.read(size)), data.repeated(RANGE)


def transaction_in(value):
    data = Bytes(value)
    _, producer_id, epoch, _, _, _, timeout_ms, state, started_ms, _ = data.numbers(TRANSACTION)
    states = ("Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort")
    partitions = [(topic_id.hex(), index) for topic_id, index in data.repeated(ENROLLED)]
    return states[state], [producer_id, epoch], [started_ms, timeout_ms], partitions


def commit_in(key, value):
    """The group, topic, partition, offset, metadata and tagged fields."""
    key, value = Bytes(key[2:]), Bytes(value)
    _, offset, _ = value.numbers("hqi")
    metadata, _ = value.read(value.varint() - 1).decode(), value.number("q")
    tags = {value.varint(): value.read(value.varint()) for _ in range(value.varint())}
    return key.sized("h").decode(), key.sized("h").decode(), key.number("i"), offset, metadata, tags


class Directory:
    """`s3` has a directory for each bucket."""

    def __init__(self, path, s3=None):
        self.path, self._s3 = path, s3
        with tempfile.TemporaryDirectory() as scratch:
            for file in (path / "metadata.db", *path.glob("metadata.db-wal")):
                shutil.copy(file, scratch)
            with closing(sqlite3.connect(Path(scratch) / "metadata.db")) as database:
                (self.version,) = database.execute("PRAGMA user_version").fetchone()
                rows = database.execute("SELECT parent, name, value FROM metadata")
                self.values = {f"{parent}/{name}": value for parent, name, value in rows}

    def children(self, parent):
        """Of those whose values are JSON."""
        keys = (key.rpartition("/") for key in self.values)
        return {name: json.loads(self.values[f"{above}/{name}"]) for above, _, name in keys if above == parent}

    def topic(self, name):
        full = name.removeprefix("persistent://") if "/" in name else f"public/default/{name}"
        return json.loads(self.values[f"/topics/{quote(full, safe='')}"])

    def log(self, topic, partition):
        return f"{self.topic(topic)['id']}-{partition}"

    def ledger_list(self, topic, partition):
        return json.loads(self.values[f"/managed-ledgers/{self.log(topic, partition)}"])

    def ledgers(self, topic, partition):
        return self.ledger_list(topic, partition)["ledgers"]

    def entries(self, topic, partition):
        ledgers = self.ledgers(topic, partition)
        return [Entry(entry) for each in ledgers for _, entry in frames_in(self.frames(each), each["ledger_id"])]

    def all_entries(self, topic):
        return [each for index in range(self.topic(topic)["partitions"]) for each in self.entries(topic, index)]

    def coordinator_records(self):
        """The latest committed value of each key."""
        topic, latest = "public/__kafka/__consumer_offsets", {}
        for index in range(self.topic(topic)["partitions"]):
            for entry in committed(self.entries(topic, index))[0]:
                latest |= {key: value for _, _, key, value, _ in entry.records()}
        return {key: value for key, value in latest.items() if value is not None}

    def frames(self, ledger):
        ledger_id = ledger["ledger_id"]
        if ledger.get("offloaded", {}).get("is_only_copy"):
            return self.offloaded_frames(ledger)
        data = (self.path / "ledgers" / f"{ledger_id:012d}.ledger").read_bytes()
        assert body_of(data[:LEDGER_HEADER_SIZE], b"kopL").number("Q") == ledger_id
        frames = bytearray(data[LEDGER_HEADER_SIZE:])
        record = ledger if ledger["sealed"] else json.loads(self.values[f"/local-store/ledgers/{ledger_id}"])
        if record["sealed"]:
            return frames[: record["length"]]
        for path in sorted(self.path.glob("journal/*.journal")):
            for owner, position, added in journal_slices(path.read_bytes()):
                if owner == ledger_id and position >= record["length"]:
                    frames[position : position + len(added)] = added
        return frames

    def offloaded_frames(self, ledger):
        copy, frames = ledger["offloaded"], b""
        while len(frames) < copy["length"]:
            block = len(frames) // copy["block_size"]
            data = (self._s3 / copy["bucket"] / copy["prefix"] / f"{block:06d}.block").read_bytes()
            assert body_of(data[: ENVELOPE_SIZE + 16], b"kopO").numbers("qq") == (ledger["ledger_id"], len(frames))
            frames += data[ENVELOPE_SIZE + 16 :]
        return frames


def manifest_in(data):
    body = body_of(data, b"kopM")
    return body.number("B"), json.loads(body.read())


def newest_backup(place):
    """Its description, its cut, and each ledger's frames by id."""

    def joined(pieces):
        parts = [(place / "pieces" / digest).read_bytes() for digest, _ in pieces]
        assert [[hashlib.sha256(part).hexdigest(), len(part)] for part in parts] == pieces
        return b"".join(parts)

    description = json.loads(body_of(max((place / "backups").iterdir()).read_bytes(), b"kopB").read())
    frames = {fields["ledger_id"]: joined(pieces) for _, fields, pieces in description["ledgers"]}
    return description, json.loads(joined(description["metadata"])), frames
