"""A transactional write must belong to an open transaction, or it would hold readers up for ever (KIP-890)."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal
from kop.coordinator.transactions.state import ProducerEpoch
from kop.errors import InvalidTransactionStateError, KopError, MalformedError, OutOfOrderSequenceError
from kop.partition.partition import Partition
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.coordinated import code_of
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError
from kop.protocol.kafka.produce_wire import ProduceRequest
from kop.protocol.kafka.topic_access import TopicAccess
from kop.records import BatchHeader, read_header
from kop.records.batch import TRANSACTIONAL
from kop.security.resources import Kind, Operation, Resource

_FIRST_VERSION_WITH_ABORTABLE = 11
_FIRST_VERSION_THAT_ENROLS = 12
_TRY_AGAIN = (
    Refusal.CONCURRENT_TRANSACTIONS,
    Refusal.COORDINATOR_LOAD_IN_PROGRESS,
    Refusal.COORDINATOR_NOT_AVAILABLE,
    Refusal.NOT_COORDINATOR,
)


def peek_header(records: memoryview | None) -> BatchHeader | None:
    """The header of a batch that has not been validated, if it has one."""
    try:
        return None if records is None else read_header(records)
    except MalformedError:
        return None


class Enrolments:
    """One Produce request's standing with the coordinator: asked before its appends, and checked again at each."""

    def __init__(self, context: RequestContext, transactional_id: str, version: int) -> None:
        self._context = context
        self._transactional_id = transactional_id
        self._version = version
        self._resource = Resource(Kind.TRANSACTIONAL_ID, context.session.namespace, transactional_id)
        self._guards: dict[tuple[Partition, ProducerEpoch], tuple[int, int]] = {}
        self._refusals: dict[tuple[Partition, ProducerEpoch], Refusal] = {}

    def authorize(self) -> None:
        self._context.session.require(Operation.WRITE, self._resource)

    def enrol(self, request: ProduceRequest) -> Iterator[asyncio.Future[Any]]:
        """Yields what it has to wait for."""
        if not self._context.session.may(Operation.WRITE, self._resource):
            return  # Each append reports it.
        unenrolled: defaultdict[ProducerEpoch, dict[TopicPartition, Partition]] = defaultdict(dict)
        for where, partition, producer in self._transactional_writes(request):
            if partition.loading is not None:
                yield partition.loading
            with suppress(KopError):  # The append reports it.
                self._guards[partition, producer] = partition.marker_guard(producer.id)
                if not partition.state.transactions.is_open(*producer):
                    unenrolled[producer][where] = partition
        for producer, partitions in unenrolled.items():
            v2 = self._version >= _FIRST_VERSION_THAT_ENROLS
            transactions = self._context.coordinators.transactions_of(self._context.session.namespace)
            reply = transactions.enrol(self._transactional_id, producer, partitions, v2=v2)
            if not reply.done():
                yield reply
            enrolled = reply.result()
            for where, partition in partitions.items():
                if isinstance(enrolled, Refusal):
                    self._refusals[partition, producer] = enrolled
                elif where not in enrolled:
                    self._refusals[partition, producer] = Refusal.TRANSACTION_ABORTABLE

    def check(self, partition: Partition, header: BatchHeader) -> None:
        key = (partition, ProducerEpoch(header.producer_id, header.producer_epoch))
        refusal, guard = self._refusals.get(key), self._guards.get(key)
        if refusal in _TRY_AGAIN or guard is None or guard[0] != partition.leader_epoch:
            partition.expect_retry(header)
            # The nearest code that every producer retries without looking for another leader.
            raise RefusedError(ErrorCode.NOT_ENOUGH_REPLICAS, "The transaction coordinator is busy.")
        if refusal is Refusal.PRODUCER_FENCED:
            raise RefusedError(ErrorCode.INVALID_PRODUCER_EPOCH)
        if refusal is Refusal.TRANSACTION_ABORTABLE and self._version < _FIRST_VERSION_WITH_ABORTABLE:
            raise InvalidTransactionStateError("The partition was not added to the transaction.")
        if refusal is not None:
            raise RefusedError(code_of(refusal))
        if guard != partition.marker_guard(header.producer_id):
            partition.state.producers.check(header)  # If the marker fenced the producer, that is the better reason.
            raise InvalidTransactionStateError("The transaction ended while the batch was on its way.")
        max_aborted = self._context.service.settings.max_aborted_transactions_per_partition
        partition.state.transactions.check_room(header.producer_id, max_aborted)
        is_first = header.producer_id not in partition.state.producers
        if self._version >= _FIRST_VERSION_THAT_ENROLS and is_first and header.base_sequence:
            raise OutOfOrderSequenceError("In transaction version 2, a producer's first batch has sequence 0.")

    def _transactional_writes(
        self, request: ProduceRequest
    ) -> Iterator[tuple[TopicPartition, Partition, ProducerEpoch]]:
        for name_or_id, writes in request.topics:
            topic = TopicAccess(self._context, name_or_id, Operation.WRITE).topic
            if topic is None or topic.is_internal or topic.mirror is not None:
                continue
            for write in writes:
                header = peek_header(write.records)
                if (
                    header is not None
                    and header.attributes & TRANSACTIONAL
                    and 0 <= write.index < len(topic.partitions)
                ):
                    producer = ProducerEpoch(header.producer_id, header.producer_epoch)
                    yield TopicPartition(topic.id, write.index), topic.partitions[write.index], producer
