"""Entries, their frames, and the files of the local store."""

from pathlib import Path
from struct import Struct
from types import SimpleNamespace

from crc32c import crc32c

from kop import formats
from kop.errors import DamageError
from kop.ledger.batches import any_batches, small_batches
from kop.ledger.entry import EntryHeads, EntryScanner, gather_payloads, select_entries
from kop.ledger.frames import make_frame, verified_size
from kop.ledger.index import IndexBuilder, LedgerIndex
from kop.ledger.interceptors import load_interceptors
from kop.ledger.local.files import LedgerFiles
from kop.ledger.local.journal import SLICE, Journal
from kop.ledger.local.manifest import ManifestFile
from kop.offline.journal_scan import JournalScan
from kop.records.pulsar.from_kafka import message_from_batch
from kop.records.pulsar.validation import validate_message
from kop.system.disk import Disk
from tests.fuzz.target import accepted, choose
from tests.fuzz.targets.batches import LIMIT, NOW, PLAIN, RULES, VARIED
from tests.fuzz.targets.pulsar import BODIES

_LEDGER_ID = 3
_HOME = Path(__file__).parent
_SALT = b"saltsalt"
_GROUP = Struct(">8sII")
_JOURNAL_HEADER = formats.JOURNAL_HEADER.pack(_SALT)


class _OneFile(Disk):
    """Every path names the same bytes, in memory."""

    def __init__(self, data):
        self._data = bytes(data)

    def open(self, path, *, write=False, create=False):
        return -1

    def close(self, file):
        pass

    def list(self, directory):
        return ["000000000001.journal"]

    def size(self, file):
        return len(self._data)

    def read(self, file, position, size):
        assert position >= 0 and 0 <= size <= max(len(self._data), LIMIT), "A real read allocates what it is asked for."
        return self._data[position : position + size]


def _framed(*entries):
    frames = b""
    for entry in entries:
        frames += make_frame(_LEDGER_ID, len(frames), b"", memoryview(entry))
    return frames


def entry_seeds():
    heads = EntryHeads(load_interceptors(["AppendBrokerTimestampMetadataInterceptor"]))
    messages = [validate_message(memoryview(each), RULES[0], NOW) for each in BODIES]
    messages.append(message_from_batch(memoryview(VARIED), NOW))
    spans = [each.header.last_offset_delta + 1 for each in messages]
    return [heads.for_kafka_batch(memoryview(PLAIN), 1, 2, NOW, NOW) + PLAIN] + [
        heads.for_message(each, span - 1, span, 0, NOW) + each.body for each, span in zip(messages, spans, strict=True)
    ]


def entry(data):
    """A fetch selects entries, and then takes their payloads by a quicker way, which must find the same."""
    frames = memoryview(_framed(data))
    scanner = EntryScanner(frames)
    scanner.next_entry()
    selected = select_entries(frames, scanner.first_offset, 0, 2**63 - 1, LIMIT, False)
    with accepted():
        if not scanner.is_pulsar:
            gathered = []
            rest = frames[gather_payloads(frames, gathered) :]
            assert b"".join([*gathered, small_batches(rest)]) == scanner.payload()
        else:
            assert gather_payloads(frames, []) == 0
    builder = IndexBuilder(LedgerIndex(0))
    builder.add_frames(frames)
    with accepted():
        builder.index.add_point(builder.end_offset, builder.position, builder.max_timestamp)
    return selected, scanner.publish_time, scanner.flags, scanner.batch_size, builder.index.pack()


def converted_entry(data):
    """The event loop's conversion and the thread's give the same batch, or the same error."""
    frames = memoryview(_framed(data))
    try:
        slowly = b"".join(any_batches(frames))
    except DamageError:
        small_batches(frames)
        raise AssertionError("Only the thread's conversion refuses it.") from None
    with accepted():
        assert small_batches(frames) == slowly
    return slowly


def ledger_file(data):
    files, length = LedgerFiles(_HOME, _OneFile(data)), len(data) - 18
    frames = bytes(files.read(_LEDGER_ID, length, 0, 64, True))
    whole = verified_size(memoryview(data)[18:], _LEDGER_ID, 0)
    entries, at = [], 18
    while at < 18 + whole:
        entries.append(data[at + 8 : (at := at + 8 + int.from_bytes(data[at : at + 4]))])
    assert _framed(*entries) == data[18 : 18 + whole] and data[18 : 18 + whole].startswith(frames)
    return frames, whole


def ledger_file_seeds():
    header = formats.LEDGER_HEADER.pack(_LEDGER_ID.to_bytes(8))
    return [header + _framed(b"a", b"bb", b"c" * 40), header + _framed(PLAIN, b"d")]


def journal(data):
    """`kop ledger` finds the slices that the broker replays, and damage wherever the broker stops."""
    is_mended, data = choose((True, False), data)
    disk = _OneFile(_with_table_checksums(data) if is_mended else data)
    open_ledger = SimpleNamespace(ledger_id=_LEDGER_ID, sealed=False, synced_length=0)
    directory = SimpleNamespace(disk=disk, path=_Home(), records={0: open_ledger}, first_journal_file=1)
    try:
        slices = [(*each[:3], each.frames is not None) for each in Journal(_HOME, disk).replay()]
    except DamageError:
        assert JournalScan(directory).damage
        raise
    with accepted():
        scan = JournalScan(directory)
    assert bool(scan.damage) == (not all(each[3] for each in slices))
    copies = [(ledger_id, *copy[:2]) for ledger_id, copies in scan.copies.items() for copy in copies]
    assert sorted(copies) == sorted(each[:3] for each in slices)
    return slices


class _Home:
    """A data directory whose `journal` exists."""

    def __truediv__(self, _name):
        return _HOME


def _with_table_checksums(data):
    mended, at = bytearray(data), len(_JOURNAL_HEADER) - 1
    while 0 <= (at := data.find(_SALT, at + 1)) <= len(data) - _GROUP.size:
        _, count, _ = _GROUP.unpack_from(data, at)
        table = data[at + _GROUP.size : at + _GROUP.size + count * SLICE.size]
        _GROUP.pack_into(mended, at, _SALT, count, crc32c(table, 1))
    return mended


def journal_seeds():
    def group(*slices):
        frames = [
            make_frame(ledger_id, position, b"\x0e\x02\0\0", memoryview(b"entry")) for ledger_id, position in slices
        ]
        table = b"".join(SLICE.pack(*place, len(frame)) for place, frame in zip(slices, frames, strict=True))
        return _GROUP.pack(_SALT, len(slices), crc32c(table, 1)) + table + b"".join(frames)

    file = _JOURNAL_HEADER + group((_LEDGER_ID, 0), (4, 0)) + group((_LEDGER_ID, 17))
    return [b"\0" + file + group(), b"\1" + file + bytes(20), b"\0" + file[:-3]]


def manifest(data):
    return ManifestFile(_HOME, _OneFile(data)).read()
