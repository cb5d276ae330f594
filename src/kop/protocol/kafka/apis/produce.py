"""Produce. Every acknowledgement, whatever `acks` says, waits until the write is durable."""

import asyncio
from collections.abc import Iterator
from functools import partial

from kop.errors import InvalidTopicError, KopError, RecordsRefusedError, StorageError
from kop.partition.partition import Partition
from kop.protocol.kafka.api import Body, Exchange, Peer, RequestContext
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.enrolments import Enrolments, peek_header
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code, error_message
from kop.protocol.kafka.partitions import find_partition, find_topic
from kop.protocol.kafka.produce_wire import PartitionWrite, ProduceRequest
from kop.protocol.kafka.wire import MAX_ITEMS, WireReader
from kop.records.batch import LOG_APPEND_TIME, TRANSACTIONAL
from kop.records.codecs import ZSTD
from kop.records.validation import validate_batch

MESSAGES = Messages("Produce")

_NO_RECORDS = memoryview(b"")
_FIRST_VERSION_WITH_ZSTD = 7
_BYTES_PER_TURN = 4 * 1024 * 1024
_BYTES_PER_ITEM = 256  # The memory that a parsed topic or partition takes.
_BYTES_PER_BATCH = 2048  # What the fixed work on a batch counts as.


class ProduceExchange(Exchange):
    writes = True

    def __init__(self, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        self._request = ProduceRequest(wire, context.version)
        self.weight = wire.reader.end + _BYTES_PER_ITEM * (MAX_ITEMS - wire.items_left)
        self._peer = peer
        self._context = context
        self._steps: Iterator[None] | None = None
        self._waiting = False
        self._unsettled = 1  # One for admission itself, and one for each append.
        self._failure: KopError | None = None

    def admit(self) -> bool:
        if self._waiting:
            return False
        if self._steps is None:
            self._steps = self._append_all()
        for _ in self._steps:
            self._waiting = True
            return False
        self._settle(None, None)
        return True

    def reply(self) -> Body | None:
        if self._unsettled:
            return None
        return [self._request.encode_response()] if self._request.acks else ()

    def cancel(self) -> None:
        """The appends go on."""

    def _append_all(self) -> Iterator[None]:
        """Yields where it has to wait, having arranged to be resumed."""
        service, request = self._context.service, self._request
        enrolments = None
        if request.transactional_id is not None:
            enrolments = Enrolments(self._context, request.transactional_id, request.version)
            for awaited in enrolments.enrol(request):
                awaited.add_done_callback(self._resume)
                yield
        now_ms = service.clock.now_ms()
        work = 0
        for name_or_id, writes in request.topics:
            topic = find_topic(service, name_or_id) if writes else None
            is_internal = topic is not None and topic.is_internal
            for write in writes:
                if work >= _BYTES_PER_TURN:
                    work = 0
                    asyncio.get_running_loop().call_soon(self._resume)
                    yield
                try:
                    partition = find_partition(service, name_or_id, topic, write.index)
                    if is_internal:
                        raise InvalidTopicError("Clients cannot write to an internal topic.")
                    if partition.loading is not None:
                        partition.loading.add_done_callback(self._resume)
                        yield
                    work += _BYTES_PER_BATCH + _append(request, enrolments, partition, write, now_ms)
                    self._unsettled += 1
                    partition.when_durable(partial(self._settle, write))
                except KopError as error:
                    work = _BYTES_PER_TURN  # A refused batch may have been inflated up to the limit.
                    self._fail(write, error)
                write.records = None

    def _resume(self, _cause: object = None) -> None:
        self._waiting = False
        self._peer.resume()

    def _settle(self, write: PartitionWrite | None, error: StorageError | None) -> None:
        if error is not None and write is not None:
            self._fail(write, error)
        self._unsettled -= 1
        if not self._unsettled:
            self._peer.write_settled()
            if self._failure is not None and not self._request.acks:
                # With no reply to carry the error, closing is what makes the client look at its metadata again.
                self._peer.refuse(f"a produce with acks=0 failed with {error_code(self._failure).name}")

    def _fail(self, write: PartitionWrite, error: KopError) -> None:
        self._failure = error.with_traceback(None)
        write.error_code = error_code(error, knows_storage_error=self._request.version >= 4)
        write.error_message = error_message(error)
        write.record_errors = error.faults if isinstance(error, RecordsRefusedError) else ()
        write.base_offset = write.log_append_time_ms = -1


def _append(
    request: ProduceRequest, enrolments: Enrolments | None, partition: Partition, write: PartitionWrite, now_ms: int
) -> int:
    """Returns how many bytes it went through."""
    if not -1 <= request.acks <= 1:
        raise RefusedError(ErrorCode.INVALID_REQUIRED_ACKS)
    records = write.records or _NO_RECORDS
    if request.version < _FIRST_VERSION_WITH_ZSTD and _is_zstd(records):
        raise RefusedError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7 or later.")
    write.log_start_offset = partition.start_offset
    valid = validate_batch(records, partition.policy.batch_rules, now_ms)
    if valid.header.has(TRANSACTIONAL):
        if enrolments is None:
            raise RefusedError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "The request has no transactional id.")
        enrolments.check(partition, valid.header)
    write.base_offset = partition.append(valid, now_ms)
    if valid.header.has(LOG_APPEND_TIME):
        write.log_append_time_ms = valid.header.max_timestamp
    return valid.inflated_size


def _is_zstd(records: memoryview) -> bool:
    header = peek_header(records)
    return header is not None and header.codec() == ZSTD
