"""Finds offsets by time and by leader epoch."""

from functools import partial
from typing import NamedTuple

from kop.errors import LedgerGoneError, OffsetOutOfRangeError
from kop.ledger.chain import LedgerInfo, ledger_holding
from kop.ledger.cursor import Cursors
from kop.ledger.entry import EntryScanner
from kop.ledger.index import INDEX_INTERVAL
from kop.ledger.managed import ManagedLedger
from kop.partition.pacing import InflationPace
from kop.records.batch import find_record


class TimedOffset(NamedTuple):
    offset: int
    timestamp: int
    leader_epoch: int


async def find_time(cursors: Cursors, timestamp: int) -> TimedOffset | None:
    """The first record that is at least as late as the timestamp."""
    while True:
        chain = cursors.log.chain
        try:
            for ledger in chain.ledgers:
                if ledger.max_timestamp >= timestamp and (found := await _search(cursors, ledger, timestamp)):
                    return found
            return None
        except (OffsetOutOfRangeError, LedgerGoneError):
            if cursors.log.chain is chain:  # Otherwise retention or compaction took the ledger meanwhile.
                raise


async def _search(cursors: Cursors, ledger: LedgerInfo, timestamp: int) -> TimedOffset | None:
    start_offset = max((await cursors.index(ledger)).find_time(timestamp).offset, cursors.log.chain.start_offset)
    cursor = cursors.at(start_offset, ledger.end_offset)
    pace = InflationPace()

    def find_in(entry: EntryScanner) -> tuple[int, int] | None:
        return find_record(entry.batch(), timestamp, start_offset)

    while frames := await cursor.read(INDEX_INTERVAL):
        entries = EntryScanner(frames)
        while entries.next_entry():
            if entries.max_timestamp >= timestamp and (
                found := await pace.look_into(entries, partial(find_in, entries))
            ):
                return TimedOffset(*found, ledger.epoch)
    return None


async def find_latest_time(cursors: Cursors) -> TimedOffset | None:
    """The first record with the latest timestamp."""
    highest = max((ledger.max_timestamp for ledger in cursors.log.chain.ledgers), default=-1)
    found = await find_time(cursors, highest) if highest >= 0 else None
    # The latest record may lie before the log's start. Then a bisection finds the latest of the rest.
    lowest = highest if found else 0
    while lowest < highest:
        middle = (lowest + highest) // 2
        if later := await find_time(cursors, middle):
            found, lowest = later, later.timestamp + 1
        else:
            highest = middle
    return found


def epoch_at(managed: ManagedLedger, offset: int) -> int:
    """The leader epoch in which the offset was, or will be, written."""
    return ledger_holding(managed.chain.ledgers, offset).epoch if offset < managed.end_offset else managed.chain.epoch


def end_of_epoch(managed: ManagedLedger, epoch: int) -> tuple[int, int] | None:
    """The latest epoch up to the given one that wrote anything, and the offset at which it ended (KIP-101)."""
    chain = managed.chain
    if epoch == chain.epoch:
        return epoch, managed.end_offset
    if not 0 <= epoch < chain.epoch:
        return None
    earlier = [ledger for ledger in chain.ledgers if ledger.epoch <= epoch]
    return (earlier[-1].epoch, earlier[-1].end_offset) if earlier else (epoch, chain.start_offset)
