"""From what a request names to the partition that serves it."""

from uuid import UUID

from kop.broker.service import BrokerService
from kop.broker.topics import Topic
from kop.partition.partition import Partition
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError


def find_topic(service: BrokerService, name_or_id: str | bytes) -> Topic | None:
    if isinstance(name_or_id, str):
        return service.find_topic(name_or_id)
    return service.topics.by_id(UUID(bytes=name_or_id))


def find_partition(service: BrokerService, name_or_id: str | bytes, topic: Topic | None, index: int) -> Partition:
    if topic is None and not isinstance(name_or_id, str):
        raise RefusedError(ErrorCode.UNKNOWN_TOPIC_ID)
    return service.owned_partition(topic, index)


def check_leader_epoch(partition: Partition, known_to_client: int) -> None:
    """A client that gives -1 does not ask for the check."""
    if known_to_client not in (-1, partition.leader_epoch):
        is_older = known_to_client < partition.leader_epoch
        raise RefusedError(ErrorCode.FENCED_LEADER_EPOCH if is_older else ErrorCode.UNKNOWN_LEADER_EPOCH)


async def loaded_partition(service: BrokerService, name: str, index: int, known_epoch: int) -> Partition:
    partition = service.owned_partition(service.find_topic(name), index)
    await partition.loaded()
    check_leader_epoch(partition, known_epoch)
    return partition
