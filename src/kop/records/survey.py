# cython: wraparound=False, initializedcheck=False
"""What validation has to know of a batch's records, all of them taken together."""

from kop.records.batch import RecordScanner
from kop.records.reader import Reader

_USUAL_TIMESTAMPS = 2**62
_MAX_SKIMMED_RECORDS = 1_000_000  # The skim never lets another thread run.


class Survey:
    def __init__(self) -> None:
        self.earliest = _USUAL_TIMESTAMPS
        """Records without a timestamp do not count."""
        self.latest = -1
        self.numbered = True
        """Whether the offset deltas count up from 0."""
        self.keyed = True


def survey_records(records: RecordScanner) -> Survey:
    """Takes a scanner at the start of a batch of create times. Raises MalformedError."""
    return skim_usual_records(records) or scan_records(records)


def scan_records(records: RecordScanner) -> Survey:
    survey = Survey()
    count = 0
    while records.next_record():
        survey.latest = max(survey.latest, records.timestamp)
        if records.timestamp != -1:
            survey.earliest = min(survey.earliest, records.timestamp)
        survey.numbered = survey.numbered and records.offset_delta == count
        survey.keyed = survey.keyed and records.key_size >= 0
        count += 1
    return survey


def skim_usual_records(records: RecordScanner) -> Survey | None:
    """Several times faster than the scan, for valid, numbered records with no headers and no varint above 3 bytes.

    It judges nothing: at anything else it returns None, having moved nothing, and the scan decides.
    """
    reader, header = records.reader, records.header
    at, end = reader.position, reader.end
    if not 0 < header.record_count <= _MAX_SKIMMED_RECORDS:
        return None
    lowest, highest, keyed = _USUAL_TIMESTAMPS, -_USUAL_TIMESTAMPS, True
    # A varint's sign is its lowest bit. Each record's end follows from its length alone, so the CPU can read ahead.
    for count in range(header.record_count):
        at, length = _short_varint(reader, at)
        record_end = at + (length >> 1)
        at, delta = _short_varint(reader, at + 1)  # Past the attributes.
        at, offset_delta = _short_varint(reader, at)
        at, key_size = _short_varint(reader, at)
        at, value_size = _short_varint(reader, at if key_size & 1 else at + (key_size >> 1))
        if not value_size & 1:
            at += value_size >> 1
        if at >= end or at + 1 != record_end or reader.data[at] != 0 or length & 1 or offset_delta != 2 * count:
            return None
        delta = (delta >> 1) ^ -(delta & 1)
        lowest, highest, keyed = min(lowest, delta), max(highest, delta), keyed and not key_size & 1
        at = record_end
    base = header.base_timestamp
    if at != end or not -lowest <= base < _USUAL_TIMESTAMPS - highest:
        return None
    survey = Survey.__new__(Survey)
    survey.earliest, survey.latest, survey.numbered, survey.keyed = base + lowest, base + highest, True, keyed
    return survey


def _short_varint(reader: Reader, at: int) -> tuple[int, int]:
    """Where it ends, and its bits. One that is too long, or is cut short, ends at the reader's end."""
    bits = shift = 0
    while at < reader.end and shift < 21:
        byte = reader.data[at]
        at += 1
        bits |= (byte & 127) << shift
        if byte < 128:
            return at, bits
        shift += 7
    return reader.end, 0
