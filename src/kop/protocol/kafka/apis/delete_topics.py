"""DeleteTopics, by name or by id."""

from collections import Counter
from uuid import UUID

from kop.broker.topics import Topic
from kop.errors import KopError, UnknownTopicError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code, error_message
from kop.security.resources import Operation

MESSAGES = Messages("DeleteTopics")
Response = MESSAGES.Response
Mention = tuple[str | None, UUID | None]


async def handle(context: RequestContext, request: Struct) -> Struct:
    mentions = Counter(
        [(name, None) for name in request.topic_names] + [(each.name, each.topic_id) for each in request.topics]
    )
    results = []
    for (name, topic_id), count in _merge_spellings(context, mentions).items():
        result = Response.DeletableTopicResult(name=name, topic_id=topic_id)
        results.append(result)
        try:
            if count > 1:
                raise RefusedError(ErrorCode.INVALID_REQUEST, "The request names this topic more than once.")
            await _delete(context, name, topic_id, result)
        except KopError as error:
            result.error_code, result.error_message = error_code(error), error_message(error)
    if not all(result.error_code for result in results):
        await context.service.topics.reclaim()
    return Response(responses=results)


def _merge_spellings(context: RequestContext, mentions: Counter[Mention]) -> Counter[Mention]:
    """Counts a topic's id and each of its names as mentions of one topic, under the first that the request gave."""
    merged: Counter[Mention] = Counter()
    first_mentions: dict[UUID, Mention] = {}
    for mention, count in mentions.items():
        name, topic_id = mention
        if name is not None and topic_id is None and (topic := _described(context, name)):
            mention = first_mentions.setdefault(topic.id, mention)
        elif name is None and topic_id is not None:
            mention = first_mentions.setdefault(topic_id, mention)
        merged[mention] += count
    return merged


def _described(context: RequestContext, name: str) -> Topic | None:
    return context.session.topic(name, Operation.DESCRIBE) if context.guard.may_describe(name) else None


async def _delete(context: RequestContext, name: str | None, topic_id: UUID | None, result: Struct) -> None:
    guard = context.guard
    if name is not None and topic_id is None:
        # One who may describe a topic is told that it does not exist, with or without the right to delete it.
        is_known_missing = guard.may_describe(name) and _described(context, name) is None
        topic = None if is_known_missing else guard.topic(name)
        if topic is None:
            raise UnknownTopicError("The topic does not exist.")
    elif topic_id is not None and name is None:
        result.name = guard.name_of(topic_id)
        topic = guard.topic(topic_id)
        if topic is None:
            raise RefusedError(ErrorCode.UNKNOWN_TOPIC_ID, "No topic has this id.")
    else:
        raise RefusedError(ErrorCode.INVALID_REQUEST, "Give either a topic's name or its id.")
    await context.service.topics.withdraw(topic)
    result.topic_id = topic.id
