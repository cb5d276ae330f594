"""AlterPartitionReassignments. With one broker, the only valid assignment is the one that a partition has."""

from types import SimpleNamespace

from kop.broker.service import BrokerService
from kop.errors import KopError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.assignments import check_assignments
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code, error_message

MESSAGES = Messages("AlterPartitionReassignments")
TopicResult = MESSAGES.Response.ReassignableTopicResponse


def handle(context: RequestContext, request: Struct) -> Struct:
    results = [
        TopicResult(
            name=topic.name, partitions=[_result(context.service, topic.name, asked) for asked in topic.partitions]
        )
        for topic in request.topics
    ]
    return MESSAGES.Response(
        allow_replication_factor_change=request.allow_replication_factor_change, error_message=None, responses=results
    )


def _result(service: BrokerService, name: str, asked: Struct) -> Struct:
    result = TopicResult.ReassignablePartitionResponse(partition_index=asked.partition_index, error_message=None)
    try:
        service.owned_partition(service.find_topic(name), asked.partition_index)
        if asked.replicas is None:
            raise RefusedError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "There is no reassignment to cancel.")
        check_assignments(service, [SimpleNamespace(broker_ids=asked.replicas)])
    except KopError as error:
        result.error_code, result.error_message = error_code(error), error_message(error)
    return result
