"""Leader epochs. Each lives in its partition's chain, which only the owner reads, so owners publish them."""

from collections import defaultdict
from collections.abc import Iterable

from kop.broker.ownership.board import Board
from kop.broker.ownership.members import Member, Registration
from kop.broker.topics import Topic
from kop.errors import KopError, NoOwnerError
from kop.partition.partition import Partition

EPOCHS = "/broker-epochs"

_CANNOT_LOAD = -1


class Epochs:
    def __init__(self, board: Board, own_id: int) -> None:
        self.board = board
        self._own_id = own_id
        self._highest: dict[Topic, dict[int, int]] = defaultdict(dict)

    def has_tried(self, owner: Member, topic: Topic, index: int) -> bool:
        """Whether the owner has loaded the partition, or has failed to."""
        return self._reported(owner, topic, index) is not None

    def of(self, owner: Member, topic: Topic, index: int) -> int:
        """One below an earlier answer is from an earlier spell of the same owner, and counts as none."""
        epoch = self._reported(owner, topic, index)
        if epoch is None or epoch < self._highest.get(topic, {}).get(index, 0):
            raise NoOwnerError("The partition's owner has not opened it yet.")
        self._highest[topic][index] = epoch
        return epoch

    def forget(self, topic: Topic) -> None:
        self._highest.pop(topic, None)

    async def post(self, owned: Iterable[tuple[Topic, int, Partition]], registration: Registration) -> None:
        epochs: dict[str, dict[int, int]] = defaultdict(dict)
        for topic, index, partition in owned:
            if (epoch := _own_epoch(partition)) is not None:
                epochs[topic.id.hex][index] = epoch
        await self.board.post(self._own_id, registration, epochs=epochs)

    def _reported(self, owner: Member, topic: Topic, index: int) -> int | None:
        if owner.info.id == self._own_id:
            return _own_epoch(topic.partitions[index])
        epoch: int | None = self.board.of(owner).get("epochs", {}).get(topic.id.hex, {}).get(str(index))
        return epoch


def _own_epoch(partition: Partition) -> int | None:
    try:
        return partition.leader_epoch
    except KopError:
        return None if partition.loading is not None else _CANNOT_LOAD
