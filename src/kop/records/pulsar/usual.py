# cython: wraparound=False, initializedcheck=False
"""A shorter way from the messages that nearly all batches consist of to Kafka's records."""

from kop.records.pulsar.output import Output, sized, varint_size
from kop.records.reader import Reader

# Protobuf keys of SingleMessageMetadata: the field number times 8, plus the wire type.
_KEY, _PAYLOAD_SIZE, _EVENT_TIME, _SEQUENCE_ID = 2 << 3 | 2, 3 << 3, 5 << 3, 8 << 3
_MAX_VARINT_BITS = 56


class UsualMessage:
    """One of a batch that says no more than its key as text, its size, its event time and its sequence id."""

    def read(self, source: Reader, at: int, end: int) -> bool:
        """Returns false for any other, and for a broken one. `Fields` then decides."""
        if at + 4 > end or source.data[at] or source.data[at + 1]:
            return False
        fields_end = at + 4 + source.data[at + 2] * 256 + source.data[at + 3]
        if fields_end > end:
            return False
        at += 4
        self.key_size = self.value_size = -1
        self.key_start = self.event_time = 0
        while at < fields_end:
            key = source.data[at]
            value = shift = 0
            byte = 128
            while byte >= 128:
                at += 1
                if at == fields_end or shift == _MAX_VARINT_BITS:
                    return False
                byte = source.data[at]
                value |= (byte & 127) << shift
                shift += 7
            at += 1
            if key == _PAYLOAD_SIZE and self.value_size < 0:
                self.value_size = value
            elif key == _EVENT_TIME:
                self.event_time = value
            elif key == _KEY and shift <= 21:
                self.key_start, self.key_size = at, value
                at += value
            elif key != _SEQUENCE_ID:
                return False
        self.value_start = at
        return at == fields_end and 0 <= self.value_size <= end - at

    def put_record(self, out: Output, source: Reader, timestamp_delta: int, offset_delta: int) -> None:
        deltas_size = varint_size(timestamp_delta) + varint_size(offset_delta)
        out.varint(2 + deltas_size + sized(self.key_size) + sized(self.value_size))
        out.byte(0)  # Attributes.
        out.varint(timestamp_delta)
        out.varint(offset_delta)
        out.varint(self.key_size)
        if self.key_size > 0:
            out.copy(source, self.key_start, self.key_size)
        out.varint(self.value_size)
        out.copy(source, self.value_start, self.value_size)
        out.byte(0)  # The number of headers.
