"""What the APIs that change offsets share: one result for each partition that the request names."""

from collections.abc import Callable

from kop.coordinator.groups.messages import Caller, Commit, PartitionOffset, TopicPartition
from kop.coordinator.machine import Refusal
from kop.errors import NotAuthorizedError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.commit_wire import CommitRequest, PartitionCommit
from kop.protocol.kafka.coordinated import code_of
from kop.protocol.kafka.error_codes import ErrorCode
from kop.protocol.kafka.guard import Guard

Outcomes = list[Refusal | None] | Refusal


class NamedTopic:
    """Looked up once, for all the partitions that a request names in it."""

    def __init__(self, guard: Guard, name_or_id: str | bytes) -> None:
        self._name_or_id = name_or_id
        self._is_denied = False
        try:
            self._topic = guard.topic(name_or_id)
        except NotAuthorizedError:
            self._topic, self._is_denied = None, True

    def partition(self, index: int) -> TopicPartition | ErrorCode:
        topic = self._topic
        if topic is not None and 0 <= index < len(topic.partitions):
            return TopicPartition(topic.id, index)
        if self._is_denied:
            return ErrorCode.TOPIC_AUTHORIZATION_FAILED
        if topic is None and not isinstance(self._name_or_id, str):
            return ErrorCode.UNKNOWN_TOPIC_ID
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


class CommitResults:
    def __init__(self, request: CommitRequest) -> None:
        self.request = request
        self._undecided: list[PartitionCommit] = []

    def sift(self, guard: Guard, denial: Refusal | None, knows_member_epochs: bool) -> Commit:
        """Gives the coordinator the partitions that exist. A denial of the whole request comes before all else."""
        request, offsets = self.request, []
        for name_or_id, commits in request.topics:
            topic = NamedTopic(guard, name_or_id)
            for each in commits:
                where = topic.partition(each.index) if denial is None else code_of(denial)
                if isinstance(where, TopicPartition):
                    offsets.append(PartitionOffset(where, each.offset, each.leader_epoch, each.metadata))
                    self._undecided.append(each)
                else:
                    each.error_code = where
        caller = Caller(request.member_id, request.instance_id, request.generation)
        return Commit(caller, offsets, request.retention_ms, knows_member_epochs)

    def encode(
        self, outcomes: Outcomes, code: Callable[[Refusal], ErrorCode], context: RequestContext, messages: Messages
    ) -> bytes:
        for at, each in enumerate(self._undecided):
            refusal = outcomes[at] if isinstance(outcomes, list) else outcomes
            if refusal is not None:
                each.error_code = code(refusal)
        for _name_or_id, commits in self.request.topics:
            for each in commits:
                if each.error_code:
                    context.meter(messages).errors[each.error_code] += 1
        return self.request.encode_response()
