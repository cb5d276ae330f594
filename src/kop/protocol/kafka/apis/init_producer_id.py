"""InitProducerId. An idempotent producer gets a new id each time, as in Kafka."""

from kop.errors import StorageError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.error_codes import ErrorCode

MESSAGES = Messages("InitProducerId")
Response = MESSAGES.Response


async def handle(context: RequestContext, request: Struct) -> Struct:
    if request.transactional_id == "" or (request.producer_id == -1) != (request.producer_epoch == -1):
        return _refusal(ErrorCode.INVALID_REQUEST)
    if request.transactional_id is not None:
        return _refusal(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    try:
        return Response(producer_id=await context.service.producer_ids.next_id(), producer_epoch=0)
    except StorageError:
        return _refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)


def _refusal(code: ErrorCode) -> Struct:
    return Response(error_code=code, producer_id=-1, producer_epoch=-1)
