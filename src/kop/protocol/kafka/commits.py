"""What OffsetCommit and TxnOffsetCommit share: one result for each partition that the request names."""

from collections.abc import Callable, Sequence

from kop.broker.service import BrokerService
from kop.coordinator.groups.messages import PartitionOffset, TopicPartition
from kop.coordinator.machine import Refusal
from kop.protocol.kafka.codec import Struct
from kop.protocol.kafka.error_codes import ErrorCode


class CommitResults:
    def __init__(
        self,
        service: BrokerService,
        asked: Sequence[Struct],
        topic_result: Struct,
        partition_result: Struct,
        by_id: bool,
    ) -> None:
        self.offsets: list[PartitionOffset] = []
        """Those whose partition exists. The coordinator decides on them."""
        self._topics: list[Struct] = []
        self._undecided: list[Struct] = []
        for named in asked:
            topic = service.topics.by_id(named.topic_id) if by_id else service.find_topic(named.name)
            results = [partition_result(partition_index=each.partition_index) for each in named.partitions]
            self._topics.append(topic_result(name=named.name, topic_id=named.topic_id, partitions=results))
            for each, result in zip(named.partitions, results, strict=True):
                if topic is None and by_id:
                    result.error_code = ErrorCode.UNKNOWN_TOPIC_ID
                elif topic is None or not 0 <= each.partition_index < len(topic.partitions):
                    result.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                else:
                    where, metadata = TopicPartition(topic.id, each.partition_index), each.committed_metadata or ""
                    self.offsets.append(
                        PartitionOffset(where, each.committed_offset, each.committed_leader_epoch, metadata)
                    )
                    self._undecided.append(result)

    def complete(self, outcomes: list[Refusal | None] | Refusal, code: Callable[[Refusal], ErrorCode]) -> list[Struct]:
        for index, result in enumerate(self._undecided):
            refusal = outcomes if isinstance(outcomes, Refusal) else outcomes[index]
            result.error_code = ErrorCode.NONE if refusal is None else code(refusal)
        return self._topics
