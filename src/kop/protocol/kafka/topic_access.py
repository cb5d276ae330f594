"""A topic as Produce and Fetch name it: looked up and authorized once, for all its partitions."""

from kop.broker.topics import Topic
from kop.errors import NotAuthorizedError
from kop.partition.partition import Partition
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code
from kop.security.resources import Operation


class TopicAccess:
    def __init__(self, context: RequestContext, name_or_id: str | bytes, operation: Operation) -> None:
        self.name_or_id = name_or_id
        self.topic: Topic | None = None
        self._service = context.service
        self._refusal: ErrorCode | None = None
        try:
            self.topic = context.session.topic(name_or_id, operation)
        except NotAuthorizedError as error:
            self._refusal = error_code(error)
        else:
            if self.topic is None and not isinstance(name_or_id, str):
                self._refusal = ErrorCode.UNKNOWN_TOPIC_ID
        self._partitions = [] if self.topic is None else self.topic.partitions

    def partition(self, index: int) -> Partition:
        if 0 <= index < len(self._partitions):
            partition = self._partitions[index]
            partition.check_owned()
            return partition
        if self._refusal is not None:
            raise RefusedError(self._refusal)
        return self._service.owned_partition(self.topic, index)
