# cython: wraparound=False, initializedcheck=False
"""Reads Pulsar messages as Kafka records, and writes them as such. Everything here raises MalformedError."""

from crc32c import crc32c

from kop.errors import MalformedError
from kop.records.batch import (
    CHECKSUMMED_FROM,
    HEADER_SIZE,
    LENGTH_COUNTS_FROM,
    LOG_APPEND_TIME,
    MAGIC,
    MAGIC_AT,
    BatchHeader,
)
from kop.records.pulsar.codecs import inflate
from kop.records.pulsar.message import FROM_KAFKA
from kop.records.pulsar.metadata import NAME_IN_BASE64, VALUE_IN_BASE64, Fields, Metadata
from kop.records.pulsar.output import Output, sized, varint_size
from kop.records.pulsar.text import put_decoded
from kop.records.pulsar.usual import UsualMessage
from kop.records.reader import Reader


def _short(text: bytes) -> bytes:
    return bytes([2 * len(text)]) + text


_CHUNK = _short(b"kop.unconverted") + _short(b"chunk")
_ENCRYPTED = _short(b"kop.unconverted") + _short(b"encrypted")
_CONTINUED = _short(b"kop.unconverted") + _short(b"continued")
_METADATA_NAME = _short(b"kop.pulsar.metadata")
_MAX_INT64 = 2**63 - 1


class MessageScanner:
    """Steps through the messages of one body after another in a buffer, those that are compacted out included.

    What cannot be looked into is one message with all of the payload, and then an empty one for each further offset.
    """

    def __init__(self, metadata: Metadata) -> None:
        self.metadata = metadata
        self._singles = Fields(metadata.fields.reader)

    def begin(self, from_kafka: bool) -> None:
        """Starts on the body whose metadata has just been read."""
        metadata = self.metadata
        self.source, self._at, self._end = metadata.fields.reader, metadata.payload_start, metadata.payload_end
        self._is_opaque = metadata.is_opaque()
        if metadata.compression and not self._is_opaque:
            compressed = self.source.view[self._at : self._end]
            self.source = Reader(inflate(metadata.compression, compressed, metadata.uncompressed_size))
            self._at, self._end = 0, self.source.end
        self._singles.reader, self._singles.from_kafka = self.source, from_kafka
        self.fields = self._singles if metadata.is_batch and not self._is_opaque else metadata.fields
        self.index = -1
        self._note = b""

    def next_message(self) -> bool:
        fields, metadata, source = self.fields, self.metadata, self.source
        self.index += 1
        if self.index >= metadata.count:
            if self._at != self._end:
                raise MalformedError("bytes follow the batch's last message")
            return False
        self.start = self._at
        if fields is self._singles:
            source.position, source.end = self._at, self._end
            metadata_start = source.skip(source.uint32())
            self.value_start = source.position
            fields.read_single(metadata_start, self.value_start)
            if fields.payload_size > self._end - self.value_start:
                raise MalformedError("a message runs past the end of its batch")
            self._at = self.value_start + fields.payload_size
        else:
            self.value_start, self._at = self._at, self._end
        self.end = self._at
        self.value_size = -1 if fields.null_value else self.end - self.value_start
        self.timestamp = fields.event_time if fields.event_time or fields.from_kafka else metadata.publish_time
        self._header_count, self._headers_size = fields.property_count, fields.headers_size
        if self._is_opaque:
            self._note_opaque()
        return True

    def record_size(self, timestamp_delta: int) -> int:
        """Without the length that precedes it."""
        size = 1 + varint_size(timestamp_delta) + varint_size(self.index) + sized(self.fields.key_size)
        return size + sized(self.value_size) + varint_size(self._header_count) + self._headers_size

    def put_record(self, out: Output, timestamp_delta: int) -> None:
        fields = self.fields
        out.varint(self.record_size(timestamp_delta))
        out.byte(0)
        out.varint(timestamp_delta)
        out.varint(self.index)
        _put_sized(out, fields.reader, fields.key_start, fields.key_size, fields.key_in_base64)
        _put_sized(out, self.source, self.value_start, self.value_size, False)
        out.varint(self._header_count)
        if fields.property_count:
            _put_properties(out, fields)
        if self._is_opaque:
            out.raw(self._note)
            if self.index == 0:
                out.raw(_METADATA_NAME)
                _put_sized(out, fields.reader, fields.start, fields.end - fields.start, False)

    def put_usual_records(self, out: Output, base_timestamp: int) -> int:
        """Right after `begin`, a faster way for the leading messages of a batch that have no properties.

        It judges nothing: it stops before any other message, and returns how many it has written.
        """
        if self.fields is not self._singles or base_timestamp < 0:
            return 0
        source, usual = self.source, UsualMessage()
        no_event_time = 0 if self._singles.from_kafka else self.metadata.publish_time
        while self.index + 1 < self.metadata.count and usual.read(source, self._at, self._end):
            self.index += 1
            self._at = usual.value_start + usual.value_size
            usual.put_record(out, source, (usual.event_time or no_event_time) - base_timestamp, self.index)
        return self.index + 1

    def _note_opaque(self) -> None:
        fields = self.fields
        if self.metadata.hides_keys():
            self.value_size = self.end - self.value_start  # Whatever null_value says.
        if self.index == 0:
            self._note = _CHUNK if self.metadata.chunk_count > 1 else _ENCRYPTED
            self._header_count += 2
            self._headers_size += len(self._note) + len(_METADATA_NAME) + sized(fields.end - fields.start)
        else:
            fields.key_size, fields.property_count = -1, 0
            self._note = _CONTINUED
            self._header_count, self._headers_size = 1, len(_CONTINUED)


def _put_sized(out: Output, source: Reader, start: int, size: int, in_base64: bool) -> None:
    out.varint(size)
    if in_base64:
        put_decoded(out, source, start, size)
    elif size > 0:
        out.copy(source, start, size)


def _put_properties(out: Output, fields: Fields) -> None:
    fields.rewind()
    while fields.next_property():
        _put_sized(out, fields.reader, fields.name_start, fields.name_size, fields.encoding & NAME_IN_BASE64 != 0)
        _put_sized(out, fields.reader, fields.text_start, fields.text_size, fields.encoding & VALUE_IN_BASE64 != 0)


def _delta(timestamp: int, base: int) -> int:
    if (base < 0 and timestamp > _MAX_INT64 + base) or (base > 0 and timestamp < base - 1 - _MAX_INT64):
        raise MalformedError("a message's timestamp is too far from its header's to be a delta")
    return timestamp - base


def put_batch(out: Output, messages: MessageScanner, header: BatchHeader, from_kafka: bool) -> None:
    """Adds the body whose metadata has just been read, as an uncompressed batch with that header."""
    start = out.size
    out.integer(header.base_offset, 8)
    length_at = out.reserve(4)
    out.integer(header.leader_epoch, 4)
    out.integer(MAGIC, 1)
    out.reserve(4)
    out.integer(header.attributes, 2)
    out.integer(header.last_offset_delta, 4)
    out.integer(header.base_timestamp, 8)
    out.integer(header.max_timestamp, 8)
    out.integer(header.producer_id, 8)
    out.integer(header.producer_epoch, 2)
    out.integer(header.base_sequence, 4)
    out.integer(header.record_count, 4)
    # A Kafka producer's own times are kept under LogAppendTime, as Kafka keeps them, though no reader looks at them.
    has_append_time = header.has(LOG_APPEND_TIME) and not from_kafka
    messages.begin(from_kafka)
    count = 0 if has_append_time else messages.put_usual_records(out, header.base_timestamp)
    while count <= header.record_count and messages.next_message():
        if not messages.fields.compacted_out:
            timestamp = header.max_timestamp if has_append_time else messages.timestamp
            messages.put_record(out, _delta(timestamp, header.base_timestamp))
            count += 1
    if count != header.record_count:
        raise MalformedError(f"the entry does not have the {header.record_count} messages that its header says")
    out.integer_at(length_at, out.size - start - LENGTH_COUNTS_FROM, 4)
    out.integer_at(start + MAGIC_AT + 1, header.checksum or crc32c(out.written(start + CHECKSUMMED_FROM)), 4)


def batch_from_message(body: memoryview, header: BatchHeader, flags: int) -> memoryview:
    """An uncompressed batch with that header."""
    out = Output(max(header.size, HEADER_SIZE))
    metadata = Metadata(body)
    metadata.read(0, len(body))
    put_batch(out, MessageScanner(metadata), header, flags & FROM_KAFKA != 0)
    return out.written(0)
