"""ListOffsets."""

from collections import Counter

from kop.errors import KopError, StorageError
from kop.partition.lookup import TimedOffset, epoch_at, find_latest_time, find_time
from kop.partition.partition import Partition
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code
from kop.protocol.kafka.partitions import loaded_partition
from kop.system.tasks import Pace

MESSAGES = Messages("ListOffsets")
Response = MESSAGES.Response
TopicResult = Response.ListOffsetsTopicResponse

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD = range(-1, -7, -1)
_FIRST_VERSIONS = {
    LATEST: 1,
    EARLIEST: 1,
    MAX_TIMESTAMP: 7,
    EARLIEST_LOCAL: 8,
    LATEST_TIERED: 9,
    EARLIEST_PENDING_UPLOAD: 11,
}


async def handle(context: RequestContext, request: Struct) -> Struct:
    mentions = Counter((topic.name, each.partition_index) for topic in request.topics for each in topic.partitions)
    topics, pace = [], Pace()
    for topic in request.topics:
        results = []
        for asked in topic.partitions:
            result = TopicResult.ListOffsetsPartitionResponse(partition_index=asked.partition_index)
            results.append(result)
            try:
                if mentions[topic.name, asked.partition_index] > 1:
                    raise RefusedError(ErrorCode.INVALID_REQUEST)
                if found := await _look_up(context, topic.name, asked, bool(request.isolation_level)):
                    result.offset, result.timestamp, result.leader_epoch = found
            except KopError as error:
                result.error_code = error_code(error)
            await pace.step()
        topics.append(TopicResult(name=topic.name, partitions=results))
    return Response(topics=topics)


async def _look_up(context: RequestContext, name: str, asked: Struct, committed_only: bool) -> TimedOffset | None:
    timestamp = asked.timestamp
    if timestamp < 0 and context.version < _FIRST_VERSIONS.get(timestamp, context.version + 1):
        raise RefusedError(ErrorCode.UNSUPPORTED_VERSION)
    partition = await loaded_partition(context.guard, name, asked.partition_index, asked.current_leader_epoch)
    try:
        return await _find(partition, timestamp, committed_only)
    except StorageError as error:
        partition.report(error)
        raise


async def _find(partition: Partition, timestamp: int, committed_only: bool) -> TimedOffset | None:
    if timestamp >= 0 or timestamp == MAX_TIMESTAMP:
        found = await (
            find_time(partition.cursors, timestamp) if timestamp >= 0 else find_latest_time(partition.cursors)
        )
        return found if found and found.offset < partition.readable_end(committed_only) else None
    if timestamp in (LATEST_TIERED, EARLIEST_PENDING_UPLOAD):
        return None
    offset = partition.readable_end(committed_only) if timestamp == LATEST else partition.start_offset
    return TimedOffset(offset, -1, epoch_at(partition.log, offset))
