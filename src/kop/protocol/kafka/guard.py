"""A handler's way to the topics, groups and transactional ids that a request names."""

from functools import partial
from typing import TYPE_CHECKING
from uuid import UUID

from kop.broker.service import BrokerService
from kop.broker.session import Session
from kop.broker.topics import Topic
from kop.coordinator.names import Permit, permit_all
from kop.errors import InvalidTopicError, UnknownTopicError
from kop.names import TopicName
from kop.partition.partition import Partition
from kop.protocol.kafka.access import Access
from kop.security.resources import Kind, Operation, Resource

if TYPE_CHECKING:
    from kop.coordinator.groups.coordinator import GroupCoordinator
    from kop.coordinator.service import Coordinators
    from kop.coordinator.transactions.coordinator import TransactionCoordinator


class Guard:
    """Reads names in the session's namespace, and checks each for the operation that the API table declares.

    A topic is refused with NotAuthorizedError, whether or not it exists. The coordinators refuse in their replies.
    """

    def __init__(self, access: Access, session: Session, service: BrokerService, coordinators: "Coordinators") -> None:
        self._access = access
        self._session = session
        self._service = service
        self._coordinators = coordinators

    @property
    def groups(self) -> "GroupCoordinator":
        return self._coordinators.groups_of(self._session.namespace, self._permit(self._access.group, Kind.GROUP))

    @property
    def transactions(self) -> "TransactionCoordinator":
        permit = self._permit(self._access.transactional_id, Kind.TRANSACTIONAL_ID)
        return self._coordinators.transactions_of(self._session.namespace, permit)

    def in_namespace(self, kind: Kind, name: str = "") -> Resource:
        return Resource(kind, self._session.namespace, name)

    def topic(self, name_or_id: str | UUID | bytes | None) -> Topic | None:
        """An invalid name finds nothing, and so does None, which is how an id of all zeros reads."""
        if name_or_id is None:
            return None
        if self._access.topic or not isinstance(name_or_id, str):
            key = name_or_id.bytes if isinstance(name_or_id, UUID) else name_or_id
            return self._session.topic(key, _declared(self._access.topic))
        try:
            return self.existing_topic(name_or_id)
        except (InvalidTopicError, UnknownTopicError):
            return None

    def existing_topic(self, text: str) -> Topic:
        name = self._session.names.parse(text)
        self._session.require(*self._need_for(name))
        if (topic := self._service.topics.get(name)) is None:
            raise UnknownTopicError("The topic does not exist.")
        return topic

    def partition(self, text: str, index: int) -> Partition:
        return self._service.owned_partition(self.topic(text), index)

    def may_describe(self, text: str) -> bool:
        """An invalid name hides nothing."""
        try:
            return self._session.may_topic(Operation.DESCRIBE, self._session.names.parse(text))
        except InvalidTopicError:
            return True

    def all_topics(self) -> dict[str, Topic]:
        """What a listing shows, by the shortest name."""
        session = self._session
        return {
            session.names.shortest(topic.name): topic
            for topic in self._service.topics
            if session.sees(topic.name.home) and session.may(*self._need_for(topic.name))
        }

    def name_of(self, topic_id: UUID) -> str | None:
        """None for a topic that is gone, or that the client may not be told of."""
        topic = self._service.topics.by_id(topic_id)
        if topic is None or not self._session.may_topic(Operation.DESCRIBE, topic.name):
            return None
        return self._session.names.shortest(topic.name)

    def require_creation(self, name: TopicName) -> None:
        self._session.require_creation(name)

    def _need_for(self, name: TopicName) -> tuple[Operation, Resource]:
        """An API that needs a right on the session's namespace needs the same on any other that it reaches into."""
        if self._access.topic:
            return self._access.topic, topic_resource(name)
        return _declared(self._access.namespace), self._session.namespace_resource(name)

    def _permit(self, operation: Operation | None, kind: Kind) -> Permit:
        needed = _declared(operation)
        return permit_all if self._session.may_do_anything else partial(self._may_use, needed, kind)

    def _may_use(self, operation: Operation, kind: Kind, given_id: str) -> bool:
        return self._session.may(operation, self.in_namespace(kind, given_id))


def topic_resource(name: TopicName) -> Resource:
    return Resource(Kind.TOPIC, name.home, name.local_name)


def _declared(operation: Operation | None) -> Operation:
    assert operation is not None, "the API's row in the table declares no operation on this kind of resource"
    return operation
