"""Writes the ledger files that a repair needs. No metadata is changed here."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from kop.ledger.chain import LedgerInfo
from kop.ledger.entry import EntryHeads
from kop.ledger.frames import FRAME_HEADER_SIZE, make_frame
from kop.ledger.index import IndexBuilder, LedgerIndex
from kop.ledger.interceptors import append_broker_timestamp, append_index
from kop.ledger.local.files import LEDGER_HEADER_SIZE
from kop.offline.damage import Damage
from kop.offline.directory import DataDirectory
from kop.offline.ledger_scan import Entry
from kop.offline.salvage import MAX_SPAN
from kop.offline.survey import Progress
from kop.records import BatchHeader
from kop.records.batch import assemble_batch, place_batch
from kop.records.markers import Marker, build_marker


def write_replacement(
    directory: DataDirectory,
    old: LedgerInfo,
    ledger_id: int,
    items: Iterable[Entry | Damage],
    abort_markers: Mapping[int, Marker],
    progress: Progress,
) -> LedgerInfo:
    """Makes a durable ledger of the whole entries, with empty batches over the lost offsets between them."""
    disk, files = directory.disk, directory.files
    builder = IndexBuilder(LedgerIndex(old.first_offset))
    append_ms = old.last_append_ms
    with disk.opened(files.path(ledger_id), create=True) as file:
        files.write_header(file, ledger_id)
        for item in items:
            if isinstance(item, Entry):
                append_ms = item.append_ms
                entries: Iterable[memoryview] = [item.frame[FRAME_HEADER_SIZE:]]
                progress(len(item.frame))
            else:
                entries = _stand_ins(item.lost, abort_markers, old.epoch, append_ms)
            for entry in entries:
                frame = make_frame(ledger_id, builder.position, b"", entry)
                disk.write(file, LEDGER_HEADER_SIZE + builder.position, [frame])
                builder.add_frames(memoryview(frame))  # It raises unless the offsets run on.
        disk.sync(file)
    files.write_index(ledger_id, builder.index.pack())
    return replace(
        old,
        ledger_id=ledger_id,
        end_offset=builder.end_offset,
        length=builder.position,
        max_timestamp=builder.max_timestamp,
        last_append_ms=max(append_ms, old.last_append_ms),
        sealed=True,
    )


def complete_in_place(
    directory: DataDirectory, ledger_id: int, items: Iterable[Entry | Damage], progress: Progress
) -> int:
    """Gives an undamaged ledger the tail that only the journal has, as start-up would. Returns its length."""
    disk, files = directory.disk, directory.files
    synced, length = directory.records[ledger_id].synced_length, 0
    with disk.opened(files.path(ledger_id), create=True) as file:
        if not synced:
            files.write_header(file, ledger_id)
        for item in items:
            if isinstance(item, Entry):
                # Also what the file has: after a failed sync, the page cache may hold bytes that it will not write.
                if item.position >= synced:
                    disk.write(file, LEDGER_HEADER_SIZE + item.position, [item.frame])
                length = item.position + len(item.frame)
                progress(len(item.frame))
        disk.sync(file)
    return length


def _stand_ins(lost: range, abort_markers: Mapping[int, Marker], epoch: int, append_ms: int) -> Iterator[memoryview]:
    """An abort marker is written again, because without it a consumer would drop the producer's later commits."""
    start = lost.start
    for offset in sorted(offset for offset in abort_markers if offset in lost):
        yield from _empty_entries(range(start, offset), epoch, append_ms)
        marker = build_marker(abort_markers[offset], append_ms).batch
        place_batch(marker, offset, epoch)
        yield _entry(marker, offset, 1, append_ms, append_ms)
        start = offset + 1
    yield from _empty_entries(range(start, lost.stop), epoch, append_ms)


def _empty_entries(offsets: range, epoch: int, append_ms: int) -> Iterator[memoryview]:
    for first in offsets[::MAX_SPAN]:
        span = min(offsets.stop - first, MAX_SPAN)
        header = BatchHeader()
        header.base_offset, header.leader_epoch, header.last_offset_delta = first, epoch, span - 1
        yield _entry(assemble_batch(header, bytearray()), first, span, -1, append_ms)


def _entry(batch: memoryview, first_offset: int, span: int, timestamp: int, append_ms: int) -> memoryview:
    heads = EntryHeads((append_broker_timestamp, append_index))
    return memoryview(heads.for_kafka_batch(batch, first_offset + span - 1, span, timestamp, append_ms) + batch)
