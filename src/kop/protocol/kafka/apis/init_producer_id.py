"""InitProducerId. A producer without a transactional id gets a new id each time, as in Kafka."""

from kop.coordinator.machine import Refusal
from kop.coordinator.transactions.state import ProducerEpoch
from kop.errors import StorageError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.coordinated import Outcome, respond, transaction_code

MESSAGES = Messages("InitProducerId")
Response = MESSAGES.Response


async def handle(context: RequestContext, request: Struct) -> Outcome:
    def translate(outcome: ProducerEpoch | Refusal) -> Struct:
        if isinstance(outcome, Refusal):
            code = transaction_code(outcome, knows_fenced=context.version >= 4)
            return Response(error_code=code, producer_id=-1, producer_epoch=-1)
        return Response(producer_id=outcome.id, producer_epoch=outcome.epoch)

    if (request.producer_id == -1) != (request.producer_epoch == -1):
        return translate(Refusal.INVALID_REQUEST)
    if request.transactional_id is None:
        try:
            return translate(ProducerEpoch(await context.service.producer_ids.next_id(), 0))
        except StorageError:
            return translate(Refusal.COORDINATOR_LOAD_IN_PROGRESS)
    presented = None if request.producer_id == -1 else ProducerEpoch(request.producer_id, request.producer_epoch)
    transactions = context.coordinators.transactions
    return respond(
        await transactions.init(request.transactional_id, request.transaction_timeout_ms, presented), translate
    )
