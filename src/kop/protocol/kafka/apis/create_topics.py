"""CreateTopics. Any replication factor is accepted, so that a cluster's scripts run. The reply has the true one."""

import asyncio
from collections import Counter

from kop.broker.topic_config import TopicConfig
from kop.errors import KopError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.assignments import check_assignments
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.config_entries import topic_entries
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code, error_message
from kop.security.resources import Operation

MESSAGES = Messages("CreateTopics")
Response = MESSAGES.Response

_DEFAULT = -1


async def handle(context: RequestContext, request: Struct) -> Struct:
    mentions = Counter(topic.name for topic in request.topics)
    results = []
    for name, asked in {topic.name: topic for topic in request.topics}.items():
        result = Response.CreatableTopicResult(name=name, error_message=None)
        results.append(result)
        try:
            if mentions[name] > 1:
                raise RefusedError(ErrorCode.INVALID_REQUEST, "The request names this topic more than once.")
            await _create(context, asked, request.validate_only, result)
        except KopError as error:
            result.error_code, result.error_message = error_code(error), error_message(error)
        await asyncio.sleep(0)  # Validation alone never waits, however many topics there are.
    for result in results:  # Last, so that each topic loads while the next is being created.
        if topic := context.service.topics.by_id(result.topic_id):
            await context.service.ownership.served(topic)
    return Response(topics=results)


async def _create(context: RequestContext, asked: Struct, validate_only: bool, result: Struct) -> None:
    service = context.service
    name = context.session.names.parse(asked.name)
    context.guard.require_creation(name)
    service.topics.check_name_is_free(name)
    config = TopicConfig.parse(
        service.tenants.settings_of(name.home), {each.name: each.value for each in asked.configs}
    )
    partitions = _partition_count(context, asked)
    service.topics.check_new(name, partitions)
    if not validate_only:
        result.topic_id = (await service.topics.create(name, partitions, config)).id
    if not context.session.may_topic(Operation.DESCRIBE_CONFIGS, name):
        result.topic_config_error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return
    result.num_partitions, result.replication_factor = partitions, 1
    result.configs = [
        result.CreatableTopicConfigs(name=entry.name, value=entry.value, config_source=entry.source)
        for entry in topic_entries(config)
    ]


def _partition_count(context: RequestContext, asked: Struct) -> int:
    if asked.assignments:
        if (asked.num_partitions, asked.replication_factor) != (_DEFAULT, _DEFAULT):
            raise RefusedError(ErrorCode.INVALID_REQUEST, "With assignments, the two counts must be -1.")
        if sorted(each.partition_index for each in asked.assignments) != list(range(len(asked.assignments))):
            raise RefusedError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT, "Partitions must be numbered from 0, without gaps."
            )
        check_assignments(context.service, asked.assignments)
        return len(asked.assignments)
    if asked.replication_factor < 1 and asked.replication_factor != _DEFAULT:
        raise RefusedError(ErrorCode.INVALID_REPLICATION_FACTOR, "The replication factor must be at least 1, or -1.")
    count: int = asked.num_partitions
    return context.service.settings.default_num_partitions if count == _DEFAULT else count
