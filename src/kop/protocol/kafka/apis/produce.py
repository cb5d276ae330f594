"""Produce. Every acknowledgement, whatever `acks` says, waits until the write is durable."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from kop.errors import (
    BatchTooLargeError,
    InvalidTopicError,
    KopError,
    NotOwnerError,
    RecordsRefusedError,
    StorageError,
    StorageQuotaError,
)
from kop.histogram import Histogram
from kop.names import Namespace
from kop.partition.partition import Partition
from kop.partition.policy import PartitionPolicy
from kop.protocol.kafka.api import Body, Peer, RequestContext
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.enrolments import Enrolments, peek_header
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code, error_message
from kop.protocol.kafka.leaders import leader_hint
from kop.protocol.kafka.produce_wire import PartitionWrite, ProduceRequest
from kop.protocol.kafka.topic_access import TopicAccess
from kop.protocol.kafka.wire import MAX_ITEMS, WireReader
from kop.records.batch import LOG_APPEND_TIME, TRANSACTIONAL
from kop.records.codecs import ZSTD
from kop.records.pulsar.from_kafka import message_from_batch
from kop.records.validation import ValidBatch, validate_batch, validate_part
from kop.security.resources import Operation
from kop.system.heavy_work import run_heavy

MESSAGES = Messages("Produce")

_WRITE = Operation.WRITE
_FIRST_VERSION_WITH_ZSTD = 7
_BYTES_PER_TURN = 4 * 1024 * 1024
_BYTES_PER_ITEM = 256  # The memory that a parsed topic or partition takes.
_BYTES_PER_BATCH = 2048  # What the fixed work on a batch counts as.


class ProduceExchange:
    def __init__(self, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        self._request = ProduceRequest(wire, context.version)
        self.writes = True
        self.weight = wire.reader.end + _BYTES_PER_ITEM * (MAX_ITEMS - wire.items_left)
        self._peer = peer
        self._context = context
        self._metrics = context.service.metrics
        self._stage_began = perf_counter()
        self._enrolments: Enrolments | None = None
        self._enrolling: Iterator[asyncio.Future[Any]] | None = None
        if self._request.transactional_id is not None:
            self._enrolments = Enrolments(context, self._request.transactional_id, context.version)
            self._enrolling = self._enrolments.enrol(self._request)
        self._topic_at = self._write_at = 0
        self._sizes: Counter[Namespace] | None = Counter() if context.service.quotas.limits_rates else None
        self._throttle_ms = 0
        self._waiting = False
        self._validating: asyncio.Future[ValidBatch] | None = None
        self._unsettled = 1  # One for admission itself, and one for each append.
        self._failure: KopError | None = None

    def admit(self) -> bool:
        if self._waiting:
            return False
        awaited = None if self._enrolling is None else next(self._enrolling, None)
        if awaited is None:
            if self._topic_at == self._write_at == 0:
                self._end_stage(self._metrics.produce_queued)
            awaited = self._append_more()
        if awaited is not None:
            self._waiting = True
            awaited.add_done_callback(self._resume)
            return False
        self._end_stage(self._metrics.produce_encode)
        if self._sizes is not None:
            context = self._context
            self._throttle_ms = context.service.quotas.produced(context.session, context.client_id, self._sizes)
            if self._throttle_ms:
                self._peer.throttle(self._throttle_ms)
        self._settle(None, None)
        return True

    def reply(self) -> Body | None:
        if self._unsettled:
            return None
        return [self._request.encode_response(self._throttle_ms)] if self._request.acks else ()

    def cancel(self) -> None:
        """The appends go on."""

    def hurry(self) -> None:
        """It waits for nothing optional."""

    def _append_more(self) -> asyncio.Future[Any] | None:
        """Goes on from where it stopped. Returns what it has to wait for, if it cannot finish."""
        request, now_ms = self._request, self._context.service.clock.now_ms()
        work = 0
        while self._topic_at < len(request.topics):
            name_or_id, writes = request.topics[self._topic_at]
            access = TopicAccess(self._context, name_or_id, _WRITE)
            refusal = self._refusal_of(access)
            while self._write_at < len(writes):
                if work >= _BYTES_PER_TURN:
                    return asyncio.ensure_future(asyncio.sleep(0))
                write = writes[self._write_at]
                try:
                    if self._enrolments is not None:
                        self._enrolments.authorize()
                    partition = access.partition(write.index)
                    if refusal is not None:
                        raise refusal
                    if partition.loading is not None:
                        return partition.loading
                    valid = self._validate(partition, write, now_ms)
                    if valid is None:
                        return self._validating
                    work += _BYTES_PER_BATCH + valid.inflated_size
                    self._append(partition, write, valid, now_ms)
                except KopError as error:
                    work = _BYTES_PER_TURN  # A refused batch may have been inflated up to the limit.
                    self._fail(write, error)
                    self._redirect(access, write, error)
                if self._sizes is not None and access.topic is not None:
                    self._sizes[access.topic.name.home] += max(write.size, 0)
                write.source = self._validating = None
                self._write_at += 1
            self._topic_at, self._write_at = self._topic_at + 1, 0
        return None

    def _validate(self, partition: Partition, write: PartitionWrite, now_ms: int) -> ValidBatch | None:
        """Returns None if the batch inflates so far that a thread has to do it."""
        reader = write.source
        assert reader is not None
        if not -1 <= self._request.acks <= 1:
            raise RefusedError(ErrorCode.INVALID_REQUIRED_ACKS)
        if self._request.version < _FIRST_VERSION_WITH_ZSTD and _is_zstd(write.records):
            raise RefusedError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7 or later.")
        write.log_start_offset = partition.readable().log.start_offset
        if self._validating is not None:
            return self._validating.result()
        reader.position, reader.end = write.start, write.start + max(write.size, 0)
        try:
            return validate_part(reader, partition.batch_rules, now_ms, partition.quick_inflate_limit)
        except BatchTooLargeError:
            if write.size > partition.batch_rules.max_size:
                raise
            self._validating = asyncio.ensure_future(
                run_heavy(_validate_large, write.records, partition.policy, now_ms)
            )
            return None

    def _append(self, partition: Partition, write: PartitionWrite, valid: ValidBatch, now_ms: int) -> None:
        header = valid.header
        if header.has(TRANSACTIONAL):
            if self._enrolments is None:
                reason = "The request has no transactional id."
                raise RefusedError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, reason)
            self._enrolments.check(partition, header)
        write.base_offset = partition.append(valid, now_ms)
        if header.has(LOG_APPEND_TIME):
            write.log_append_time_ms = header.max_timestamp
        self._unsettled += 1
        waiter = _Waiter.__new__(_Waiter)
        waiter.exchange, waiter.write = self, write
        partition.when_durable(waiter)

    def _redirect(self, access: TopicAccess, write: PartitionWrite, error: KopError) -> None:
        write.leader = leader_hint(self._context, access.topic, write.index, write.error_code)
        if isinstance(error, NotOwnerError) and (header := peek_header(write.records)) is not None:
            # The partition may come here before the batches that are on their way behind this one.
            self._context.service.known_partition(access.topic, write.index).expect_retry(header)

    def _refusal_of(self, access: TopicAccess) -> KopError | None:
        topic, full = access.topic, self._context.service.quotas.full_namespaces
        if topic is not None and topic.is_internal:
            return InvalidTopicError("Clients cannot write to an internal topic.")
        if topic is not None and topic.mirror is not None:
            return topic.mirror.refusal()
        if full and topic is not None and topic.name.home in full:
            return StorageQuotaError(f"The namespace {str(topic.name.home)!r} has used up its storage.")
        return None

    def _end_stage(self, histogram: Histogram) -> None:
        now = perf_counter()
        histogram.observe(now - self._stage_began)
        self._stage_began = now

    def _resume(self, cause: asyncio.Future[Any]) -> None:
        if cause is self._validating and not cause.cancelled():
            cause.exception()  # The partition may refuse the batch before anybody asks for the verdict.
        self._waiting = False
        self._peer.resume()

    def _settle(self, write: PartitionWrite | None, error: StorageError | None) -> None:
        if error is not None and write is not None:
            self._fail(write, error)
        self._unsettled -= 1
        if not self._unsettled:
            self._end_stage(self._metrics.produce_publish)
            self._peer.write_settled()
            if self._failure is not None and not self._request.acks:
                # With no reply to carry the error, closing is what makes the client look at its metadata again.
                self._peer.refuse(f"a produce with acks=0 failed with {error_code(self._failure).name}")

    def _fail(self, write: PartitionWrite, error: KopError) -> None:
        self._failure = error.with_traceback(None)
        write.error_code = error_code(error, knows_storage_error=self._request.version >= 4)
        self._context.meter(MESSAGES).errors[write.error_code] += 1
        write.error_message = error_message(error)
        write.record_errors = error.faults if isinstance(error, RecordsRefusedError) else ()
        write.base_offset = write.log_append_time_ms = -1


class _Waiter:
    """Compiled, it costs a fifth of a `partial`."""

    exchange: ProduceExchange
    write: PartitionWrite

    def __call__(self, error: StorageError | None) -> None:
        self.exchange._settle(self.write, error)


def _validate_large(records: Any, policy: PartitionPolicy, now_ms: int) -> ValidBatch:
    valid = validate_batch(records, policy.batch_rules, now_ms)
    if policy.stores_pulsar_format:
        valid.converted = message_from_batch(valid.batch, now_ms)
    return valid


def _is_zstd(records: memoryview | None) -> bool:
    header = peek_header(records)
    return header is not None and header.codec() == ZSTD
