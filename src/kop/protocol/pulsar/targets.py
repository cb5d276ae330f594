"""Topic names as Pulsar's clients write them. Every topic is partitioned: `t-partition-N` is partition N of `t`."""

import re
from typing import NamedTuple

from kop.broker.topics import Topic
from kop.errors import InvalidTopicError, NotFoundError, UnknownTopicError
from kop.names import OFFSETS_TOPIC, TopicName, TopicNames
from kop.protocol.pulsar.client import Client, Need
from kop.protocol.pulsar.error_codes import RefusedError

_PARTITION = re.compile(r"(.+)-partition-(0|[1-9][0-9]{0,8})", re.DOTALL)
_PATTERN_SIGN = re.compile(r"[*+?|^$\\()\[\]{}]")
_TRANSACTION_TOPIC = TopicName("pulsar", "system", "transaction_coordinator_assign")


class Target(NamedTuple):
    """What a command names, and its sender may use."""

    name: TopicName
    partition: int | None
    needs: tuple[Need, ...]


def parse_target(names: TopicNames, text: str) -> tuple[TopicName, int | None]:
    """Raises InvalidTopicError, or RefusedError for a pattern."""
    if text.startswith("non-persistent://"):
        raise InvalidTopicError("Non-persistent topics are not served; write persistent://.")
    if _PATTERN_SIGN.search(text):
        # Java looks a pattern up in order to watch it. It retries an invalid name, and polls only once it has given up.
        raise RefusedError("A pattern is not a topic's name, and topic watchers are not served.")
    if match := _PARTITION.fullmatch(text):
        return names.parse(match[1]), int(match[2])
    return names.parse(text), None


def partition_name(name: TopicName, index: int) -> str:
    return f"{name}-partition-{index}"


def existing_topic(client: Client, target: Target) -> Topic:
    topic = client.service.topics.get(target.name)
    if topic is None:
        raise UnknownTopicError("The topic does not exist.")
    if target.partition is not None and target.partition >= len(topic.partitions):
        raise UnknownTopicError(f"The topic has no partition {target.partition}.")
    return topic


async def find_or_create_topic(client: Client, target: Target, may_create: bool) -> Topic:
    """A partition's name creates nothing, or a client that reconnects would bring a deleted topic back."""
    service, name = client.service, target.name
    if name == _TRANSACTION_TOPIC:
        raise RefusedError("Pulsar's transactions are not served.")
    if (
        may_create
        and service.settings.allow_auto_topic_creation
        and target.partition is None
        and name.local_name != OFFSETS_TOPIC
        and service.topics.get(name) is None
    ):
        client.session.require_creation(name)
        try:
            return await service.ensure_topic(name, service.settings.default_num_partitions)
        except NotFoundError as error:
            raise UnknownTopicError(str(error)) from None
    return existing_topic(client, target)


async def find_partition(client: Client, target: Target, may_create: bool) -> tuple[Topic, int]:
    """The name of a topic with one partition stands for that partition."""
    topic = await find_or_create_topic(client, target, may_create)
    if target.partition is None and len(topic.partitions) > 1:
        raise RefusedError(f"The topic has {len(topic.partitions)} partitions; name one, by adding -partition-N.")
    index = target.partition or 0
    await client.service.owned_partition(topic, index).loaded()
    return topic, index
