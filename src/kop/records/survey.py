# cython: wraparound=False, initializedcheck=False
"""What validation has to know of a batch's records, all of them taken together."""

from kop.records.batch import RecordScanner

_USUAL_TIMESTAMPS = 2**62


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
    data, at, end = records.reader.data, records.reader.position, records.reader.end
    record_end = 0
    lowest, highest, keyed = _USUAL_TIMESTAMPS, -_USUAL_TIMESTAMPS, True
    for count in range(records.header.record_count):
        for field in range(6):
            if at >= end:
                return None
            value = data[at]
            at += 1
            if value >= 128:
                if at + 1 >= end or (data[at] >= 128 and data[at + 1] >= 128):
                    return None
                value += (data[at] - 1) * 128
                if data[at] >= 128:
                    at += 1
                    value += (data[at] - 1) * 16384
                at += 1
            value = (value >> 1) ^ -(value & 1)
            if field == 0:  # The length, and then the attributes.
                record_end = at + value
                at += 1
            elif field == 1:  # The timestamp delta.
                lowest, highest = min(lowest, value), max(highest, value)
            elif field == 2:  # The offset delta.
                if value != count:
                    return None
            elif field < 5:  # The key and the value.
                keyed = keyed and (value >= 0 or field == 4)
                at += max(value, 0)
            elif value != 0 or at != record_end:  # The number of headers.
                return None
    base = records.header.base_timestamp
    if at != end or lowest > highest or not -lowest <= base < _USUAL_TIMESTAMPS - highest:
        return None
    survey = Survey()
    survey.earliest, survey.latest, survey.keyed = base + lowest, base + highest, keyed
    return survey
