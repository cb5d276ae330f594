"""Holds what the plain reader finds against what clients were served."""

from tests.compatibility import plain_reader
from tests.compatibility.observing import row_of, text


def partitions_of(topics):
    return [(name, *each) for name, topic in topics.items() for each in enumerate(topic["partitions"])]


def assert_hold(entries, wanted):
    assert [each.first for each in entries[1:]] == [each.end for each in entries[:-1]]
    assert [each.end for each in entries[-1:]] in ([wanted["end"]], [])
    found = [record for each in entries if not each.is_marker for record in each.records()]
    rows = [row_of(*record[:4], record[4] or []) for record in found if record[0] >= wanted["start"]]
    assert rows == [[*row[:4], [] if "kop.unconverted" in dict(row[4]) else row[4]] for row in wanted["records"]]
    if "committed_values" in wanted:
        taken, stable = plain_reader.committed(entries)
        assert (stable or wanted["end"]) == wanted["stable"]
        records = [record for each in taken for record in each.records()]
        values = [text(record[3]) for record in records if wanted["start"] <= record[0] < wanted["stable"]]
        assert values == wanted["committed_values"]
