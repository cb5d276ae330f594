"""Reads partitions straight from a data directory, whether or not a broker runs on it.

It takes no lock and writes nothing. Every call blocks.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from kop.errors import DamageError, LedgerGoneError, MalformedError, OffsetOutOfRangeError, UnknownTopicError
from kop.ledger.catalog import PublishedPartition
from kop.ledger.chain import LedgerInfo, ledger_holding
from kop.ledger.entry import EntryScanner
from kop.ledger.index import LedgerIndex, Point
from kop.ledger.local.direct_catalog import SILENCE_LIMIT_S, DirectCatalog
from kop.ledger.local.files import LEDGER_HEADER_SIZE, LedgerFiles
from kop.system.disk import Disk

_READ_SIZE = 1024 * 1024


class OffsetRange(NamedTuple):
    """Offsets decide what it holds. The partition's ledgers only say where they were last seen."""

    partition: PublishedPartition
    start_offset: int
    end_offset: int


class Entry(NamedTuple):
    ledger_id: int
    position: int
    first_offset: int
    end_offset: int
    payload: memoryview


class DirectReader:
    def __init__(self, data_directory: Path, silence_limit_s: float = SILENCE_LIMIT_S) -> None:
        disk = Disk()
        self.catalog = DirectCatalog(data_directory, disk, silence_limit_s)
        self._directory = data_directory
        self._files = LedgerFiles(data_directory, disk)

    def split(self, partition: PublishedPartition, size: int) -> list[OffsetRange]:
        """Covers the partition up to its stable offset with ranges of about `size` stored bytes.

        Small ledgers share a range. A large one is cut where its index allows, and stays whole without one.
        """
        start, end = partition.start_offset, partition.stable_offset
        cuts = {start, end}
        gathered = 0
        for ledger in partition.ledgers:
            if gathered + ledger.length > size:
                cuts.add(ledger.first_offset)
                gathered = 0
            gathered += ledger.length
            if ledger.length > size:
                cuts.update(self._cuts_within(ledger, size))
        return [
            OffsetRange(_narrowed(partition, low, high), low, high)
            for low, high in pairwise(sorted(cut for cut in cuts if start <= cut <= end))
        ]

    def read(self, wanted: OffsetRange) -> Iterator[Entry]:
        """Yields the verified entries that overlap the range, in order. The first and last may reach beyond it."""
        partition, offset, end_offset = wanted
        # Ledger ids repeat between directories, so the files alone cannot show that this is the one that was split.
        if not self.catalog.mentions(partition.topic_id):
            partition = self._look_up_again(partition, offset)
        while offset < end_offset:
            ledger = _ledger_at(partition, offset)
            try:
                for entry in self._entries_from(ledger, offset):
                    yield entry
                    offset = entry.end_offset
                    if offset >= end_offset:
                        return
            except LedgerGoneError as error:
                partition = self._look_up_again(partition, offset)
                if _ledger_at(partition, offset).ledger_id == ledger.ledger_id:
                    raise DamageError(f"Cannot read offset {offset} of {_name(partition)}. {error}") from error
            except DamageError as error:
                raise type(error)(f"Cannot read offset {offset} of {_name(partition)}. {error}") from error

    def place(self, ledger_id: int, position: int) -> str:
        """Words for a position in a ledger, by which an operator finds it in the file."""
        return f"position {LEDGER_HEADER_SIZE + position} of the ledger file {str(self._files.path(ledger_id))!r}"

    def _cuts_within(self, ledger: LedgerInfo, size: int) -> Iterator[int]:
        index = self._index(ledger)
        offsets = range(ledger.first_offset, ledger.end_offset)
        parts = -(-ledger.length // size)
        for part in range(1, parts):
            position = ledger.length * part // parts
            yield offsets.start + bisect_left(offsets, position, key=lambda at: index.find_offset(at).position)

    def _index(self, ledger: LedgerInfo) -> LedgerIndex:
        data = self._files.read_index(ledger.ledger_id)
        try:
            if data is not None:
                return LedgerIndex.unpack(data, ledger.length, f"ledger {ledger.ledger_id}")
        except DamageError:
            pass  # The entries can stand in for it.
        return LedgerIndex(ledger.first_offset)

    def _entries_from(self, ledger: LedgerInfo, offset: int) -> Iterator[Entry]:
        for entry in self._scan(ledger, self._start_before(ledger, offset)):
            if entry.end_offset > offset:
                yield entry

    def _start_before(self, ledger: LedgerInfo, offset: int) -> Point:
        """The index's point if an entry bears it out, and otherwise the start of the ledger."""
        if offset > ledger.first_offset:
            point = self._index(ledger).find_offset(offset)
            try:
                if point.offset <= offset and next(self._scan(ledger, point, read_size=0), None) is not None:
                    return point
            except DamageError:
                pass  # If the ledger is at fault and not the index, the scan from its start gets there too.
        return Point(ledger.first_offset, 0)

    def _scan(self, ledger: LedgerInfo, start: Point, read_size: int = _READ_SIZE) -> Iterator[Entry]:
        ledger_id = ledger.ledger_id
        offset, position = start
        try:
            while position < ledger.length:
                frames_at = position
                entries = EntryScanner(self._files.read(ledger_id, ledger.length, position, read_size, True))
                while entries.next_entry():
                    if entries.first_offset != offset:
                        raise MalformedError(
                            f"an entry starts at offset {entries.first_offset}, where {offset} belongs"
                        )
                    yield Entry(ledger_id, position, offset, entries.last_offset + 1, entries.payload())
                    offset, position = entries.last_offset + 1, frames_at + entries.frame_end
            if offset != ledger.end_offset:
                raise MalformedError(f"the entries end at offset {offset}, and should at {ledger.end_offset}")
        except MalformedError as error:
            raise DamageError(f"There is damage at {self.place(ledger_id, position)}: {error}.") from error

    def _look_up_again(self, old: PublishedPartition, offset: int) -> PublishedPartition:
        def is_same(each: PublishedPartition) -> bool:
            return (each.topic_id, each.index) == (old.topic_id, old.index)

        partition = next(filter(is_same, self.catalog.current(is_same)), None)
        if partition is None:
            raise UnknownTopicError(
                f"The topic {old.topic!r} was deleted after the read was planned, "
                f"or {str(self._directory)!r} is another directory on this machine."
            )
        if offset < partition.start_offset:
            raise OffsetOutOfRangeError(
                f"Retention removed offset {offset} of {_name(partition)} after the read was planned; "
                f"it now starts at {partition.start_offset}, so plan the read again."
            )
        return partition


def _narrowed(partition: PublishedPartition, start_offset: int, end_offset: int) -> PublishedPartition:
    overlapping = (
        each for each in partition.ledgers if each.first_offset < end_offset and each.end_offset > start_offset
    )
    aborted = (each for each in partition.aborted if each.first_offset < end_offset and each.last_offset > start_offset)
    return replace(partition, ledgers=tuple(overlapping), aborted=tuple(aborted))


def _ledger_at(partition: PublishedPartition, offset: int) -> LedgerInfo:
    if partition.ledgers:
        ledger = ledger_holding(partition.ledgers, offset)
        if ledger.first_offset <= offset < ledger.end_offset:
            return ledger
    raise DamageError(f"No ledger holds offset {offset} of {_name(partition)}.")


def _name(partition: PublishedPartition) -> str:
    return f"partition {partition.index} of {partition.topic!r}"
