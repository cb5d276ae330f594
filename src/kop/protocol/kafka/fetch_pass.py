"""One pass of a fetch over its partitions, within its byte limits."""

import asyncio
from collections.abc import Generator
from typing import Any

from kop.broker.service import BrokerService
from kop.errors import DamageError, KopError, OffsetOutOfRangeError, StorageError
from kop.ledger.entry import gather_payloads
from kop.partition.lookup import end_of_epoch
from kop.partition.partition import Partition
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code
from kop.protocol.kafka.fetch_wire import FetchRequest, PartitionRead, PartitionResult
from kop.protocol.kafka.partitions import check_leader_epoch, find_partition, find_topic
from kop.records.batch import HEADER_SIZE
from kop.records.codecs import ZSTD

MAX_FETCH_BYTES = 4 * 1024 * 1024
"""A response holds at most this much, unless its first batch alone is larger."""

_PARTITIONS_PER_TURN = 1000
_FIRST_VERSION_WITH_ZSTD = 10

Steps = Generator[asyncio.Future[Any], None, None]
"""Yields a future wherever it has to wait. A pass that finds all it needs in memory costs no task."""


class FetchPass:
    def __init__(self, service: BrokerService, request: FetchRequest, reads: list[PartitionRead]) -> None:
        self.results: list[PartitionResult] = []
        self.size = 0
        self.cannot_improve = False
        """Waiting would not make the response better: it has an error, or leaves records behind."""
        self.ends: list[tuple[Partition, int]] = []
        """Each partition that was read to its end, with that end."""
        self._service = service
        self._version = request.version
        self._committed_only = bool(request.isolation_level)
        self._reads = reads
        self._budget = min(request.max_bytes, MAX_FETCH_BYTES)

    def steps(self) -> Steps:
        name_or_id = topic = None
        for count, read in enumerate(self._reads, 1):
            if count % _PARTITIONS_PER_TURN == 0:
                yield asyncio.ensure_future(asyncio.sleep(0))
            if read.topic != name_or_id:
                name_or_id, topic = read.topic, find_topic(self._service, read.topic)
            result = PartitionResult(read)
            self.results.append(result)
            partition = None
            try:
                partition = find_partition(self._service, read.topic, topic, read.index)
                if partition.loading is not None:
                    yield partition.loading
                yield from self._read(partition, read, result)
            except KopError as error:
                self._fail(partition, result, error)

    def _read(self, partition: Partition, read: PartitionRead, result: PartitionResult) -> Steps:
        check_leader_epoch(partition, read.current_leader_epoch)
        if read.last_fetched_epoch >= 0:
            result.diverging_epoch = _divergence(partition, read)
        if self._version < _FIRST_VERSION_WITH_ZSTD and partition.policy.batch_rules.codec == ZSTD:
            raise RefusedError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)
        next_offset = read.offset
        if result.diverging_epoch is None:
            next_offset = yield from self._read_batches(partition, read, result)
        log = partition.log
        result.high_watermark, result.log_start_offset = log.end_offset, log.chain.start_offset
        result.stable_offset = partition.stable_offset
        if self._committed_only:
            result.aborted = partition.aborted_between(read.offset, next_offset) if result.size else ()
        end_offset = result.stable_offset if self._committed_only else result.high_watermark
        if next_offset >= end_offset and result.diverging_epoch is None:
            self.ends.append((partition, end_offset))
        else:
            self.cannot_improve = True

    def _read_batches(
        self, partition: Partition, read: PartitionRead, result: PartitionResult
    ) -> Generator[asyncio.Future[Any], None, int]:
        """Returns the offset that follows them."""
        limit, is_first = max(min(read.max_bytes, self._budget), 0), self.size == 0
        while True:
            cursor = partition.cursor(read.offset, partition.readable_end(self._committed_only))
            if not cursor.has_entries() or (limit < HEADER_SIZE and not is_first):
                return read.offset
            frames = cursor.read_nowait(limit, is_first)
            if frames is not None:
                break
            history = _forgotten_history(partition)
            reading = asyncio.ensure_future(cursor.read(limit, is_first))
            yield reading
            frames = reading.result()
            if history == _forgotten_history(partition):  # Or these batches' aborts may have been forgotten.
                break
        result.batches = gather_payloads(frames)
        result.size = sum(map(len, result.batches))
        self.size += result.size
        self._budget -= result.size or limit  # A batch that did not fit still cost its read.
        return cursor.offset

    def _fail(self, partition: Partition | None, result: PartitionResult, error: KopError) -> None:
        result.batches, result.size = [], 0
        result.error_code = error_code(error, knows_storage_error=self._version >= 6)
        # As in Kafka, a partition that does not exist does not cut the wait short for those that do.
        self.cannot_improve |= partition is not None
        if partition is not None and isinstance(error, StorageError):
            partition.report(error)
            if isinstance(error, DamageError):
                result.error_code = ErrorCode.CORRUPT_MESSAGE  # Clients show this one; they retry the other for ever.


def _forgotten_history(partition: Partition) -> tuple[int, int]:
    chain = partition.log.chain
    return chain.start_offset, chain.clean_offset


def _divergence(partition: Partition, read: PartitionRead) -> tuple[int, int] | None:
    """Where the client's idea of the log stops matching it, if it does (KIP-595)."""
    end = end_of_epoch(partition.log, read.last_fetched_epoch)
    if end is None or read.offset < partition.start_offset:
        raise OffsetOutOfRangeError("The log does not hold that epoch or offset.")
    return end if end[0] < read.last_fetched_epoch or end[1] < read.offset else None
