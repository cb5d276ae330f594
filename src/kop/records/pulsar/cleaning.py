"""Takes messages out of a Pulsar batch."""

from dataclasses import replace

from kop.records.batch import MAX_STORED_INFLATED_SIZE, RecordScanner, read_header
from kop.records.pulsar.from_kafka import begin_body, begin_payload, converted, end_body, put_compacted_out
from kop.records.pulsar.message import FROM_KAFKA, ValidMessage
from kop.records.pulsar.metadata import Metadata, read_metadata
from kop.records.pulsar.output import Output
from kop.records.pulsar.to_kafka import MessageScanner
from kop.records.threads import let_other_threads_run

_COMPRESSION, _UNCOMPRESSED_SIZE, _NUM_MESSAGES_IN_BATCH = 8, 9, 11


def compact_message(message: ValidMessage, cleaned: memoryview) -> ValidMessage:
    """`cleaned` is what `LatestOffsets.clean` left of the message's batch. The rest becomes `compacted_out`.

    The delete horizon is carried over in the header. Not for a message that HIDES_KEYS.
    """
    metadata, header = read_metadata(message.body), read_header(cleaned)
    if message.flags & FROM_KAFKA:
        return converted(cleaned, metadata.publish_time, metadata.compression, 0)
    header.checksum = 0
    if header.record_count == message.header.record_count:
        return replace(message, header=header)
    out = _begin_like(metadata, len(cleaned), metadata.count)
    payload_start = begin_payload(out)
    present = present_offsets(RecordScanner(cleaned, header, MAX_STORED_INFLATED_SIZE))
    messages = MessageScanner(metadata)
    messages.begin(False)
    while messages.next_message():
        if present[messages.index >> 3] >> (messages.index & 7) & 1:
            out.copy(messages.source, messages.start, messages.end - messages.start)
        else:
            put_compacted_out(out, 1)
    inflated_size = out.size - payload_start
    checksum = end_body(out, payload_start, metadata.compression)
    return replace(message, body=out.written(0), checksum=checksum, header=header, inflated_size=inflated_size)


def without_first(body: memoryview, count: int) -> memoryview:
    """A batch of the messages that follow so many. Some must be left, and the batch must not be encrypted."""
    metadata = read_metadata(body)
    out = _begin_like(metadata, len(body), metadata.count - count)
    payload_start = begin_payload(out)
    messages = MessageScanner(metadata)
    messages.begin(False)
    while messages.next_message():
        if messages.index >= count:
            out.copy(messages.source, messages.start, messages.end - messages.start)
        elif messages.index & 0xFFF == 0xFFF:
            let_other_threads_run()
    end_body(out, payload_start, metadata.compression)
    return out.written(0)


def _begin_like(metadata: Metadata, capacity: int, count: int) -> Output:
    """Begins a body with the same metadata, but for its compression and its number of messages."""
    out = begin_body(capacity)
    fields = metadata.fields
    fields.rewind()
    start = fields.start
    while fields.next_field(0, 0):
        if fields.number == _NUM_MESSAGES_IN_BATCH:
            out.field(_NUM_MESSAGES_IN_BATCH << 3, count)
        elif fields.number not in (_COMPRESSION, _UNCOMPRESSED_SIZE):
            out.copy(fields.reader, start, fields.reader.position - start)
        start = fields.reader.position
    return out


def present_offsets(records: RecordScanner) -> bytearray:
    """A bit for each offset of the batch, the lowest first. It is set if there is a record."""
    present = bytearray(records.header.last_offset_delta // 8 + 1)
    while records.next_record():
        present[records.offset_delta >> 3] |= 1 << (records.offset_delta & 7)
    return present
