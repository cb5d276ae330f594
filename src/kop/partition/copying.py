"""Appends that name their offsets, as a cluster link makes them.

A gap is recorded as compaction records it: the next entry's span covers it, or else an entry without records does.
"""

from collections.abc import Iterator, Sequence

from kop.errors import MalformedError
from kop.ledger.entry import EntryScanner
from kop.partition.partition import Partition
from kop.partition.producers import MAX_PRODUCERS
from kop.partition.rewriting import MAX_SPAN
from kop.records import ValidBatch, read_header
from kop.records.batch import TRANSACTIONAL
from kop.records.cleaning import empty_batch
from kop.records.foreign import ForeignBatch
from kop.records.markers import Marker

MAX_GAP = 2**42
_MAX_LOOK_BACK = 16


def copy_batches(partition: Partition, batches: Sequence[ForeignBatch]) -> Iterator[None]:
    """Queues batches that begin at or after the log's end. After each step the caller may wait, or give up."""
    for each in batches:
        has_records = each.batch is not None
        gap_end = each.header.base_offset if has_records else each.end_offset
        if gap_end - partition.log.next_offset > MAX_GAP:
            raise MalformedError(f"it follows a gap of more than {MAX_GAP} offsets")
        while gap_end - partition.log.next_offset > MAX_SPAN:
            _fill_to(partition, partition.log.next_offset + MAX_SPAN)
            yield
        if has_records:
            _append(partition, each)
        elif each is batches[-1] and partition.log.next_offset < gap_end:
            _fill_to(partition, gap_end)  # A consumer needs a batch to move past, even an empty one.
        yield


def gap_until(end_offset: int) -> ForeignBatch:
    return ForeignBatch(read_header(empty_batch(end_offset - 1, -1)), None)


def has_gap(offset: int, batches: Sequence[ForeignBatch]) -> bool:
    for each in batches:
        if each.batch is None or each.header.base_offset > offset:
            return True
        offset = each.end_offset
    return False


def abort_open_transactions(partition: Partition) -> int:
    """Queues a marker for each, and returns how many there were."""
    producer_ids = list(partition.state.transactions.open)
    for producer_id in producer_ids:
        partition.append_marker(abort_of(partition, producer_id))
    return len(producer_ids)


async def last_batch(partition: Partition) -> memoryview | None:
    """The last one with records, unless it lies far back."""
    offset = partition.end_offset
    for _ in range(_MAX_LOOK_BACK):
        if offset <= partition.start_offset:
            break
        entries = EntryScanner(await partition.cursor(offset - 1).read(1))
        if entries.next_entry() and entries.header().record_count:
            return entries.batch()
        offset = entries.first_offset
    return None


def abort_of(partition: Partition, producer_id: int) -> Marker:
    producer = partition.state.producers.by_id[producer_id]
    return Marker(producer_id, producer.epoch, False, max(producer.coordinator_epoch, 0))


def _fill_to(partition: Partition, end_offset: int) -> None:
    filler = empty_batch(end_offset - 1, -1)
    partition.append_copy(ValidBatch(filler, read_header(filler), 0), None)


def _append(partition: Partition, each: ForeignBatch) -> None:
    assert each.batch is not None
    opened, header = partition.state.transactions.open, each.header
    begins = each.marker is None and header.has(TRANSACTIONAL) and header.producer_id not in opened
    if begins and len(opened) >= MAX_PRODUCERS:
        raise MalformedError(f"it would leave more than {MAX_PRODUCERS} transactions open")
    partition.append_copy(ValidBatch(each.batch, each.header, 0), each.marker)
