"""Metadata. A topic that it creates is ready when the reply leaves, so the client need not ask again."""

from contextlib import suppress
from uuid import UUID

from kop.broker.topics import Topic
from kop.errors import KopError, NotAuthorizedError, StorageError, UnknownTopicError
from kop.protocol.kafka.addresses import controller_among, reachable_brokers
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.error_codes import ErrorCode, error_code
from kop.protocol.kafka.leaders import describe_leader
from kop.protocol.kafka.operations import cluster_operations, topic_operations
from kop.system.tasks import Pace

MESSAGES = Messages("Metadata")
Response = MESSAGES.Response
TopicResult = Response.MetadataResponseTopic

_FIRST_VERSION_WITH_LOOKUP_BY_ID = 12
_UNKNOWN = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID)


async def handle(context: RequestContext, request: Struct) -> Struct:
    service = context.service
    topics = await _topics(context, request)
    if any(topic.error_code in _UNKNOWN for topic in topics):
        with suppress(StorageError):
            if await service.catch_up():  # Another broker may just have created it.
                topics = await _topics(context, request)
    if request.include_topic_authorized_operations:
        for topic in topics:
            if topic.name is not None and topic.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                topic.topic_authorized_operations = topic_operations(context.session, topic.name)
    addresses = reachable_brokers(service, context.listener_name)
    brokers = [
        Response.MetadataResponseBroker(node_id=broker_id, host=address.host, port=address.port)
        for broker_id, address in addresses.items()
    ]
    return Response(
        brokers=brokers,
        cluster_id=service.cluster_id,
        controller_id=controller_among(service, addresses),
        topics=topics,
        cluster_authorized_operations=cluster_operations(
            context.session, request.include_cluster_authorized_operations
        ),
    )


async def _topics(context: RequestContext, request: Struct) -> list[Struct]:
    service, asked, pace = context.service, request.topics, Pace()
    if asked is None or (not asked and context.version == 0):
        return [await _describe(context, name, topic, pace) for name, topic in context.guard.all_topics().items()]
    ids = dict.fromkeys(topic.topic_id for topic in asked if topic.topic_id is not None)
    has_nameless = any(topic.name is None for topic in asked)
    if (ids or has_nameless) if context.version < _FIRST_VERSION_WITH_LOOKUP_BY_ID else (has_nameless and not ids):
        return [
            TopicResult(error_code=ErrorCode.INVALID_REQUEST, name=topic.name or "", topic_id=topic.topic_id)
            for topic in asked
        ]
    results = [await _describe_by_id(context, topic_id, pace) for topic_id in ids]
    may_create = request.allow_auto_topic_creation and service.settings.allow_auto_topic_creation
    names = () if ids else dict.fromkeys(topic.name for topic in asked)  # As in Kafka, ids win over names.
    return results + [await _describe_by_name(context, name, may_create, pace) for name in names]


async def _describe_by_id(context: RequestContext, topic_id: UUID, pace: Pace) -> Struct:
    try:
        topic = context.guard.topic(topic_id)
    except NotAuthorizedError as error:
        return TopicResult(error_code=error_code(error), name=None, topic_id=topic_id)
    if topic is None:
        return TopicResult(error_code=ErrorCode.UNKNOWN_TOPIC_ID, name=None, topic_id=topic_id)
    return await _describe(context, context.session.names.shortest(topic.name), topic, pace)


async def _describe_by_name(context: RequestContext, text: str, may_create: bool, pace: Pace) -> Struct:
    service = context.service
    await pace.step()
    try:
        name = context.session.names.parse(text)
        topic = context.guard.topic(text)
        if topic is None:
            if not may_create:
                raise UnknownTopicError
            context.guard.require_creation(name)
            topic = await service.ensure_topic(name, service.settings.default_num_partitions)
    except StorageError:
        return TopicResult(error_code=ErrorCode.LEADER_NOT_AVAILABLE, name=text)
    except KopError as error:
        return TopicResult(error_code=error_code(error), name=text)
    return await _describe(context, text, topic, pace)


async def _describe(context: RequestContext, name: str, topic: Topic, pace: Pace) -> Struct:
    await context.service.ownership.settled(topic)
    partitions = []
    for index in range(len(topic.partitions)):
        partitions.append(_describe_partition(context, topic, index))
        await pace.step()
    return TopicResult(name=name, topic_id=topic.id, is_internal=topic.is_internal, partitions=partitions)


def _describe_partition(context: RequestContext, topic: Topic, index: int) -> Struct:
    result = TopicResult.MetadataResponsePartition(partition_index=index)
    if not describe_leader(context, topic, index, result):
        result.error_code = ErrorCode.LEADER_NOT_AVAILABLE
    return result
