"""Topics. To Pulsar's tools, every one is a partitioned topic."""

from http import HTTPStatus

from kop.broker.topics import Topic
from kop.config.values import INT32_MAX
from kop.names import TopicName
from kop.security.resources import Operation
from kop.web import bodies
from kop.web.call import Call
from kop.web.messages import HttpError
from kop.web.turns import Turns


def partition_name(topic: TopicName, index: int) -> str:
    return f"{topic}-partition-{index}"


async def listing(call: Call) -> object:
    return sorted(str(topic.name) for topic in await _visible(call))


async def list_partitions(call: Call) -> object:
    names: list[str] = []
    turns = Turns()
    for topic in [] if call.query.get("mode") == "NON_PERSISTENT" else await _visible(call):
        names += (partition_name(topic.name, index) for index in range(len(topic.partitions)))
        await turns.give_way()
    return names


async def list_non_persistent(call: Call) -> object:
    """kop stores every topic, but Pulsar's tools ask for both kinds."""
    call.service.tenants.policies(call.namespace)
    return []


async def describe(call: Call) -> object:
    """A client with an HTTP service URL creates its topic by asking. A partition has no partitions of its own."""
    service, name = call.service, call.topic_name()
    if call.partition_index is not None:
        call.partitions(call.topic())
        return {"partitions": 0}
    may_create = call.flag("checkAllowAutoCreation", default=False) and service.settings.allow_auto_topic_creation
    if may_create and service.topics.get(name) is None:
        call.session.require_creation(name)
        await service.ensure_topic(name, service.settings.default_num_partitions)
    return {"partitions": len(call.topic().partitions)}


async def create(call: Call) -> None:
    count = call.json()
    if isinstance(count, dict):
        given = bodies.fields(count, ("partitions", "properties", "deleted"))
        _refuse_properties(given.get("properties"))
        count = given.get("partitions")
    await _create(call, _partition_count(count))


async def create_unpartitioned(call: Call) -> None:
    _refuse_properties(call.json())
    await _create(call, 1)


async def grow(call: Call) -> None:
    topic = call.topic()
    await call.service.topics.grow(topic, _partition_count(call.json()))
    await call.service.ownership.served(topic)


async def delete(call: Call) -> None:
    await call.service.topics.delete(call.topic())


async def delete_unpartitioned(call: Call) -> None:
    if len(call.topic().partitions) > 1:
        raise HttpError(HTTPStatus.CONFLICT, "The topic has several partitions; delete it at its path and /partitions.")
    await delete(call)


async def _visible(call: Call) -> list[Topic]:
    call.service.tenants.policies(call.namespace)
    visible, turns = [], Turns()
    for topic in call.service.topics.within(call.namespace):
        if call.session.may_topic(Operation.DESCRIBE, topic.name):
            visible.append(topic)
        await turns.give_way()
    return visible


async def _create(call: Call, partitions: int) -> None:
    name = call.topic_name()
    if name == call.service.names.offsets_topic:
        raise HttpError(HTTPStatus.PRECONDITION_FAILED, "That topic is the broker's own.")
    call.service.tenants.policies(name.home)  # A slip in the path must not make a namespace.
    await call.service.create_topic(name, partitions)


def _partition_count(value: object) -> int:
    return bodies.whole_number(value, "The number of partitions", 1, INT32_MAX)


def _refuse_properties(properties: object) -> None:
    if properties not in (None, {}):
        raise HttpError(HTTPStatus.PRECONDITION_FAILED, "kop keeps no properties; use Kafka's topic settings.")
