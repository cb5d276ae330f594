"""One pass of a fetch over its partitions, within its byte limits."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from kop.errors import DamageError, KopError, OffsetOutOfRangeError, StorageError
from kop.ledger.batches import WORK_PER_TURN, quick_part, small_batches
from kop.ledger.cursor import Cursor
from kop.ledger.entry import gather_payloads
from kop.metrics import ApiMeter
from kop.names import Namespace
from kop.partition.lookup import end_of_epoch
from kop.partition.partition import Partition
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.converting import convert_in_turns
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code
from kop.protocol.kafka.fetch_wire import FetchRequest, PartitionRead, PartitionResult
from kop.protocol.kafka.leaders import leader_hint
from kop.protocol.kafka.partitions import check_leader_epoch
from kop.protocol.kafka.read_ahead import WORTH_READING_AHEAD, Batches, place_in
from kop.protocol.kafka.topic_access import TopicAccess
from kop.records.batch import HEADER_SIZE
from kop.records.codecs import ZSTD
from kop.security.resources import Operation

MAX_FETCH_BYTES = 4 * 1024 * 1024
"""A response holds at most this much, unless its first batch alone is larger."""

_READ = Operation.READ
_PARTITIONS_PER_TURN = 1000
_FIRST_VERSION_WITH_ZSTD = 10
_URGENT = (ErrorCode.TOPIC_AUTHORIZATION_FAILED, ErrorCode.NOT_LEADER_OR_FOLLOWER)


class _ColdRead(NamedTuple):
    cursor: Cursor
    frames: asyncio.Future[Any]
    """Gives frames, or else the list of batches that have been made of them."""
    forgotten_history: tuple[int, int]


class FetchPass:
    def __init__(self, context: RequestContext, request: FetchRequest, reads: list[PartitionRead]) -> None:
        self.results: list[PartitionResult] = []
        self.size = 0
        self.cannot_improve = False
        """Waiting would not make the response better: it has an error, or leaves records behind."""
        self.ends: list[tuple[Partition, int]] = []
        """Each partition that was read to its end, with that end."""
        self._context = context
        self._version = request.version
        self._committed_only = bool(request.isolation_level)
        self._reads = reads
        self._budget = self._max_bytes = min(request.max_bytes, MAX_FETCH_BYTES)
        self._cold: _ColdRead | None = None
        self._conversion_work = 0
        self._unfinished: list[tuple[Partition, int, int]] = []
        self._served: list[tuple[TopicAccess, Partition, int, int]] = []

    def advance(self) -> asyncio.Future[Any] | None:
        """Goes on from where it stopped. Returns what it has to wait for, if it cannot finish from memory."""
        access = None
        self._conversion_work = 0
        for _count in range(_PARTITIONS_PER_TURN):
            if len(self.results) == len(self._reads):
                return None
            if self._conversion_work >= WORK_PER_TURN:
                break
            read = self._reads[len(self.results)]
            if access is None or read.topic != access.name_or_id:
                access = TopicAccess(self._context, read.topic, _READ)
            result = PartitionResult(read)
            cold, self._cold = self._cold, None
            partition = None
            try:
                partition = access.partition(read.index)
                awaited = partition.loading or self._read(access, partition, result, cold)
                if awaited is not None:
                    return awaited
            except KopError as error:
                self._fail(partition, result, error)
                result.leader = leader_hint(self._context, access.topic, read.index, result.error_code)
            self.results.append(result)
        return asyncio.ensure_future(asyncio.sleep(0))

    def count_as_sent(self, meter: ApiMeter) -> None:
        for result in self.results:
            if result.error_code:
                meter.errors[result.error_code] += 1
        for _access, partition, size, records in self._served:
            partition.bytes_out += size
            partition.records_out += records

    def read_ahead(self) -> None:
        """For once the response is on its way."""
        for partition, offset, limit in self._unfinished:
            with suppress(KopError):
                self._context.read_ahead.plan(place_in(partition, offset, self._committed_only), limit)

    def sizes_by_namespace(self) -> Counter[Namespace]:
        sizes: Counter[Namespace] = Counter()
        for access, _partition, size, _records in self._served:
            assert access.topic is not None
            sizes[access.topic.name.home] += size
        return sizes

    def _read(
        self, access: TopicAccess, partition: Partition, result: PartitionResult, cold: _ColdRead | None
    ) -> asyncio.Future[Any] | None:
        read, cursors = result.read, partition.readable()
        log = cursors.log
        epoch, start_offset, next_offset = log.epoch, log.start_offset, read.offset
        end_offset = partition.readable_end(self._committed_only)
        if read.current_leader_epoch != epoch:
            check_leader_epoch(partition, read.current_leader_epoch)
        if read.last_fetched_epoch >= 0 and not (
            read.last_fetched_epoch == epoch and start_offset <= read.offset <= log.end_offset
        ):
            result.diverging_epoch = _divergence(partition, read)
        if self._version < _FIRST_VERSION_WITH_ZSTD and partition.batch_rules.codec == ZSTD:
            raise RefusedError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)
        if read.offset == log.end_offset:
            cursors.wait_at_end()
        elif result.diverging_epoch is None:
            next_offset = self._read_batches(partition, result, end_offset, cold)
            if self._cold is not None:
                return self._cold.frames
        result.high_watermark, result.log_start_offset = log.end_offset, start_offset
        result.stable_offset = partition.readable_end(True)
        if self._committed_only:
            result.aborted = partition.aborted_between(read.offset, next_offset) if result.size else ()
        if result.size:
            self._served.append((access, partition, result.size, next_offset - read.offset))
        if next_offset >= end_offset and result.diverging_epoch is None:
            self.ends.append((partition, end_offset))
        else:
            self.cannot_improve = True
            if result.size >= WORTH_READING_AHEAD:
                self._unfinished.append((partition, next_offset, min(read.max_bytes, self._max_bytes)))
        return None

    def _read_batches(
        self, partition: Partition, result: PartitionResult, end_offset: int, cold: _ColdRead | None
    ) -> int:
        """Returns the offset that follows them, or starts a cold read."""
        read = result.read
        limit, is_first = max(min(read.max_bytes, self._budget), 0), self.size == 0
        if cold is None and (ahead := self._found_ahead(partition, read)) is not None:
            if ahead.size > limit and 2 * limit < self._max_bytes:
                return read.offset  # The response is mostly full, so it keeps for the next fetch.
            self._context.read_ahead.forget(place_in(partition, read.offset, self._committed_only))
            if ahead.size <= limit:
                self._take(result, ahead.buffers, limit)
                return ahead.next_offset
        frames = None if cold is None else cold.frames.result()
        # If history has been forgotten meanwhile, so may these batches' aborts.
        if cold is not None and cold.forgotten_history == partition.log.chain.forgotten_history:
            cursor = cold.cursor
        else:
            cursor = Cursor(partition.readable(), read.offset, end_offset)
            if not cursor.has_entries() or (limit < HEADER_SIZE and not is_first):
                return read.offset
            frames = cursor.read_nowait(limit, is_first)
        if frames is None:
            reading = asyncio.ensure_future(cursor.read(limit, is_first))
            self._cold = _ColdRead(cursor, reading, partition.log.chain.forgotten_history)
            return read.offset
        batches = frames if isinstance(frames, list) else self._batches(partition, cursor, frames)
        if batches is None:
            return read.offset
        self._take(result, batches, limit)
        return cursor.offset

    def _found_ahead(self, partition: Partition, read: PartitionRead) -> Batches | None:
        """Batches that this fetch can take, or that the client's next one can."""
        read_ahead = self._context.read_ahead
        if read_ahead.is_idle():
            return None
        ahead = read_ahead.find(place_in(partition, read.offset, self._committed_only))
        return ahead if ahead is not None and ahead.size <= min(read.max_bytes, self._max_bytes) else None

    def _take(self, result: PartitionResult, batches: list[memoryview], limit: int) -> None:
        result.batches, result.size = batches, sum(map(len, batches))
        self.size += result.size
        self._budget -= result.size or limit  # A batch that did not fit still cost its read.

    def _batches(self, partition: Partition, cursor: Cursor, frames: memoryview) -> list[Any] | None:
        """Returns None if it has left the conversion to a task."""
        batches: list[memoryview] = []
        gathered = gather_payloads(frames, batches)
        if gathered == len(frames):
            return batches
        rest = frames[gathered:]
        end, work = quick_part(rest)
        if work < 0 or end < len(rest):
            converting = asyncio.ensure_future(convert_in_turns(batches, rest))
            self._cold = _ColdRead(cursor, converting, partition.log.chain.forgotten_history)
            return None
        self._conversion_work += work
        batches.append(small_batches(rest))
        return batches

    def _fail(self, partition: Partition | None, result: PartitionResult, error: KopError) -> None:
        result.batches, result.size = [], 0
        result.error_code = error_code(error, knows_storage_error=self._version >= 6)
        # As in Kafka, a partition that does not exist does not cut the wait short for those that do.
        if partition is not None or result.error_code in _URGENT:
            self.cannot_improve = True
        if partition is not None and isinstance(error, StorageError):
            partition.report(error)
            if isinstance(error, DamageError):
                result.error_code = ErrorCode.CORRUPT_MESSAGE  # Clients show this one; they retry the other for ever.


def _divergence(partition: Partition, read: PartitionRead) -> tuple[int, int] | None:
    """Where the client's idea of the log stops matching it, if it does (KIP-595)."""
    end = end_of_epoch(partition.log, read.last_fetched_epoch)
    if end is None or read.offset < partition.start_offset:
        raise OffsetOutOfRangeError("The log does not hold that epoch or offset.")
    return end if end[0] < read.last_fetched_epoch or end[1] < read.offset else None
