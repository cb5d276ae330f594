"""OffsetCommit. Topics are named, or from version 10 given by id."""

from kop.coordinator.groups.messages import Caller, Commit, PartitionOffset, TopicPartition
from kop.coordinator.machine import Refusal
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.coordinated import Outcome, code_of, respond
from kop.protocol.kafka.error_codes import ErrorCode

MESSAGES = Messages("OffsetCommit")
Response = MESSAGES.Response
TopicResult = Response.OffsetCommitResponseTopic
PartitionResult = TopicResult.OffsetCommitResponsePartition


def handle(context: RequestContext, request: Struct) -> Outcome:
    by_id = context.version >= 10
    response = Response(topics=[])
    offsets, undecided = [], []
    for asked in request.topics:
        topic = context.service.topics.by_id(asked.topic_id) if by_id else context.service.find_topic(asked.name)
        results = [PartitionResult(partition_index=each.partition_index) for each in asked.partitions]
        response.topics.append(TopicResult(name=asked.name, topic_id=asked.topic_id, partitions=results))
        for each, result in zip(asked.partitions, results, strict=True):
            if topic is None and by_id:
                result.error_code = ErrorCode.UNKNOWN_TOPIC_ID
            elif topic is None or not 0 <= each.partition_index < len(topic.partitions):
                result.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            else:
                where = TopicPartition(topic.id, each.partition_index)
                metadata = each.committed_metadata or ""
                offsets.append(PartitionOffset(where, each.committed_offset, each.committed_leader_epoch, metadata))
                undecided.append(result)
    if not offsets:
        return response

    def complete(outcomes: list[Refusal | None] | Refusal) -> Struct:
        if outcomes is Refusal.GROUP_ID_NOT_FOUND and context.version < 9:
            outcomes = Refusal.ILLEGAL_GENERATION
        for index, result in enumerate(undecided):
            result.error_code = code_of(outcomes if isinstance(outcomes, Refusal) else outcomes[index])
        return response

    caller = Caller(request.member_id, request.group_instance_id, request.generation_id_or_member_epoch)
    commit = Commit(caller, offsets, request.retention_time_ms)
    return respond(context.coordinators.groups.commit(request.group_id, commit), complete)
