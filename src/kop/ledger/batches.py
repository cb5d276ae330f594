"""Entries of either format as a Kafka consumer gets them."""

from kop.errors import DamageError, MalformedError
from kop.ledger.entry import EntryScanner
from kop.records.batch import HEADER_SIZE, assemble_batch, take_header
from kop.records.pulsar.codecs import KAFKA_CODEC_FOR, MAX_SENT_UNCOMPRESSED
from kop.records.pulsar.message import FROM_KAFKA
from kop.records.pulsar.metadata import Metadata, read_metadata
from kop.records.pulsar.output import Output
from kop.records.pulsar.to_kafka import MessageScanner, put_batch

# The work of a conversion is counted in records. This much takes a few milliseconds.
WORK_PER_TURN = 65_536
_WORK_PER_ENTRY = 32
_BYTES_PER_WORK = 64


def quick_part(frames: memoryview) -> tuple[int, int]:
    """Where the first entries end that the event loop may convert in one turn, and their work.

    If not even the first may be, it is where that one ends, and the work is -1.
    """
    entries = EntryScanner(frames)
    work = 0
    while work < WORK_PER_TURN and entries.next_entry():
        if entries.is_pulsar and entries.batch_size > MAX_SENT_UNCOMPRESSED:
            if work:
                return entries.frame_start, work
            return entries.frame_end, -1
        work += _WORK_PER_ENTRY + entries.last_offset - entries.first_offset + entries.batch_size // _BYTES_PER_WORK
    return entries.frame_end, work


def small_batches(frames: memoryview) -> memoryview:
    """All the batches in one buffer, with none compressed anew. Raises DamageError."""
    entries = EntryScanner(frames)
    size = 0
    try:
        while entries.next_entry():
            size += entries.batch_size
        out, metadata = Output(size), Metadata(frames)
        messages = MessageScanner(metadata)
        entries.frame_end = 0
        while entries.next_entry():
            if entries.is_pulsar:
                entries.reader.position = entries.header_start
                metadata.read(entries.payload_start, entries.frame_end)
                put_batch(out, messages, take_header(entries.reader), entries.flags & FROM_KAFKA != 0)
            else:
                out.copy(entries.reader, entries.payload_start, entries.batch_size)
    except MalformedError as error:
        raise _damage(entries, error) from error
    return out.written(0)


def any_batches(frames: memoryview) -> list[memoryview]:
    """Slow, and safe on a thread. A large batch that was stored compressed is compressed again. Raises DamageError."""
    entries = EntryScanner(frames)
    batches = []
    try:
        while entries.next_entry():
            batch = entries.batch()
            if entries.is_pulsar and len(batch) > MAX_SENT_UNCOMPRESSED:
                batch = _compressed(batch, entries)
            batches.append(batch)
    except MalformedError as error:
        raise _damage(entries, error) from error
    return batches


def _compressed(batch: memoryview, entry: EntryScanner) -> memoryview:
    header, metadata = entry.header(), read_metadata(entry.payload())
    if not metadata.compression or metadata.chunk_count > 1:
        return batch
    header.attributes |= KAFKA_CODEC_FOR[metadata.compression]
    compressed = assemble_batch(header, bytearray(batch[HEADER_SIZE:]))
    return compressed if len(compressed) < len(batch) else batch


def _damage(entry: EntryScanner, error: MalformedError) -> DamageError:
    return DamageError(f"The entry that ends at offset {entry.last_offset} is damaged: {error}.")
