"""OffsetDelete, for topics that no member of the group subscribes to."""

from kop.coordinator.machine import Refusal
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.commits import NamedTopic
from kop.protocol.kafka.coordinated import Outcome, code_of, respond
from kop.protocol.kafka.error_codes import ErrorCode

MESSAGES = Messages("OffsetDelete")
Response = MESSAGES.Response
TopicResult = Response.OffsetDeleteResponseTopic
PartitionResult = TopicResult.OffsetDeleteResponsePartition


def handle(context: RequestContext, request: Struct) -> Outcome:
    response = Response(topics=[])
    partitions, undecided = [], []
    for asked in request.topics:
        topic = NamedTopic(context.guard, asked.name)
        results = [PartitionResult(partition_index=each.partition_index) for each in asked.partitions]
        response.topics.append(TopicResult(name=asked.name, partitions=results))
        for result in results:
            if isinstance(where := topic.partition(result.partition_index), ErrorCode):
                result.error_code = where
            else:
                partitions.append(where)
                undecided.append(result)

    def complete(outcomes: list[Refusal | None] | Refusal) -> Struct:
        if isinstance(outcomes, Refusal):
            return Response(error_code=code_of(outcomes))
        for result, outcome in zip(undecided, outcomes, strict=True):
            result.error_code = code_of(outcome)
        return response

    return respond(context.guard.groups.delete_offsets(request.group_id, partitions), complete)
