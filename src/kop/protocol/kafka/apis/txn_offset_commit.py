"""TxnOffsetCommit: offsets that count once their transaction commits. Topics are given by id from version 6."""

import asyncio
from collections.abc import Callable

from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal
from kop.coordinator.transactions.state import ProducerEpoch
from kop.errors import KopError, NotOwnerError
from kop.protocol.kafka.access import Access
from kop.protocol.kafka.api import Peer, RequestContext
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.commit_wire import CommitRequest
from kop.protocol.kafka.commits import CommitResults, Outcomes
from kop.protocol.kafka.coordinated import code_of
from kop.protocol.kafka.error_codes import ErrorCode
from kop.protocol.kafka.guard import Guard
from kop.protocol.kafka.handled_exchange import HandledExchange
from kop.protocol.kafka.wire import WireReader
from kop.security.resources import Operation

MESSAGES = Messages("TxnOffsetCommit")
ACCESS = Access(transactional_id=Operation.WRITE, group=Operation.READ, topic=Operation.READ)

# Clients of this API do not retry the first, and know a fenced producer by the older code.
_CODES = {
    Refusal.CONCURRENT_TRANSACTIONS: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    Refusal.PRODUCER_FENCED: ErrorCode.INVALID_PRODUCER_EPOCH,
}
_CODES_BEFORE_6 = dict.fromkeys((Refusal.GROUP_ID_NOT_FOUND, Refusal.STALE_MEMBER_EPOCH), ErrorCode.ILLEGAL_GENERATION)
_CODES_BEFORE_4 = {Refusal.TRANSACTION_ABORTABLE: ErrorCode.INVALID_TXN_STATE}
_CODES_BEFORE_2 = {Refusal.COORDINATOR_LOAD_IN_PROGRESS: ErrorCode.COORDINATOR_NOT_AVAILABLE}


class TxnCommitExchange(HandledExchange):
    def __init__(self, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        super().__init__(peer, context, wire)
        self._results = CommitResults(CommitRequest(wire, context.version, True))

    async def start(self) -> Outcomes | asyncio.Future[Outcomes]:
        context, request = self.context, self._results.request
        guard = Guard(ACCESS, context.session, context.service, context.coordinators)
        denial = guard.transactions.check_permit(request.transactional_id) or guard.groups.check_permit(
            request.group_id
        )
        commit = self._results.sift(guard, denial, True)
        if not commit.offsets:
            return []
        producer = ProducerEpoch(request.producer_id, request.producer_epoch)
        is_enrolled = await _enrol(context, guard, request, producer)
        if isinstance(is_enrolled, Refusal):
            return is_enrolled
        return guard.groups.commit_in_transaction(request.group_id, commit, producer, is_enrolled)

    def encode(self, outcome: Outcomes) -> bytes:
        return self._results.encode(outcome, self._code_of, self.context, MESSAGES)

    def _code_of(self, refusal: Refusal) -> ErrorCode:
        for before, older in ((6, _CODES_BEFORE_6), (4, _CODES_BEFORE_4), (2, _CODES_BEFORE_2)):
            if self.context.version < before and refusal in older:
                return older[refusal]
        return _CODES.get(refusal) or code_of(refusal)


async def _enrol(
    context: RequestContext, guard: Guard, request: CommitRequest, producer: ProducerEpoch
) -> Callable[[], bool] | Refusal:
    """Returns a check that the transaction has not ended since."""
    coordinators = context.coordinators
    where = TopicPartition(coordinators.offsets_topic.id, guard.groups.partition_for(request.group_id))
    partition = coordinators.offsets_topic.partitions[where.partition]
    await partition.loaded()
    try:
        before = partition.marker_guard(producer.id)
    except NotOwnerError:
        return Refusal.NOT_COORDINATOR
    except KopError:
        return Refusal.COORDINATOR_NOT_AVAILABLE
    enrolled = await guard.transactions.enrol(request.transactional_id, producer, [where], v2=context.version >= 5)
    if isinstance(enrolled, Refusal):
        # To the client, NOT_COORDINATOR would be about the group's coordinator.
        return Refusal.COORDINATOR_NOT_AVAILABLE if enrolled is Refusal.NOT_COORDINATOR else enrolled
    if partition.error is not None or before[0] != partition.leader_epoch:
        return Refusal.COORDINATOR_NOT_AVAILABLE
    return (
        (lambda: before == partition.marker_guard(producer.id)) if where in enrolled else Refusal.TRANSACTION_ABORTABLE
    )
