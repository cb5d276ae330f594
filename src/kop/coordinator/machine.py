"""The contract between a coordinator's rules and the runtime that persists them."""

from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar

from kop.records import Record
from kop.records.markers import Marker

Reply = TypeVar("Reply")


class Refusal(Enum):
    """Why a request was not carried out. Each has the name of the Kafka error that reports it."""

    CONCURRENT_TRANSACTIONS = auto()
    COORDINATOR_LOAD_IN_PROGRESS = auto()
    COORDINATOR_NOT_AVAILABLE = auto()
    FENCED_INSTANCE_ID = auto()
    FENCED_MEMBER_EPOCH = auto()
    GROUP_AUTHORIZATION_FAILED = auto()
    GROUP_ID_NOT_FOUND = auto()
    GROUP_MAX_SIZE_REACHED = auto()
    GROUP_SUBSCRIBED_TO_TOPIC = auto()
    ILLEGAL_GENERATION = auto()
    INCONSISTENT_GROUP_PROTOCOL = auto()
    INVALID_COMMIT_OFFSET_SIZE = auto()
    INVALID_GROUP_ID = auto()
    INVALID_PRODUCER_ID_MAPPING = auto()
    INVALID_REGULAR_EXPRESSION = auto()
    INVALID_REQUEST = auto()
    INVALID_SESSION_TIMEOUT = auto()
    INVALID_TRANSACTION_TIMEOUT = auto()
    INVALID_TXN_STATE = auto()
    MEMBER_ID_REQUIRED = auto()
    NON_EMPTY_GROUP = auto()
    NOT_COORDINATOR = auto()
    OFFSET_METADATA_TOO_LARGE = auto()
    POLICY_VIOLATION = auto()
    PRODUCER_FENCED = auto()
    REBALANCE_IN_PROGRESS = auto()
    STALE_MEMBER_EPOCH = auto()
    TOPIC_AUTHORIZATION_FAILED = auto()
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = auto()
    TRANSACTIONAL_ID_NOT_FOUND = auto()
    TRANSACTION_ABORTABLE = auto()
    UNKNOWN_MEMBER_ID = auto()
    UNKNOWN_SERVER_ERROR = auto()
    UNKNOWN_TOPIC_OR_PARTITION = auto()
    UNRELEASED_INSTANCE_ID = auto()
    UNSUPPORTED_ASSIGNOR = auto()
    UNSUPPORTED_VERSION = auto()


class Ticket(Generic[Reply]):
    """Stands for a request that a later step may answer. Whoever takes one must answer it, once."""

    __slots__ = ()


class Step:
    """The time at which one request or timeout is handled, and all that comes of it.

    The records are stored whole or not at all. Replies and effects wait until they, and all before them, are durable.
    """

    def __init__(self, now_ms: int) -> None:
        self.now_ms = now_ms
        self.records: list[Record] = []
        self.replies: list[tuple[Ticket[Any], Any]] = []
        self.effects: list[Callable[[], object]] = []
        self.timers: dict[Hashable, int | None] = {}
        """The new delay of each timer that changes, or None to cancel it."""
        self.producer: tuple[int, int] | None = None
        """The id and epoch of the producer in whose transaction the records are written, if they are in one."""
        self.marker: Marker | None = None

    def write(self, key: bytes, value: bytes | None) -> None:
        self.records.append(Record(key, value, self.now_ms))

    def answer(self, ticket: Ticket[Reply], reply: Reply | Refusal) -> None:
        self.replies.append((ticket, reply))

    def schedule(self, timer: Hashable, delay_ms: int) -> None:
        """Replaces any timer that is equal to this one."""
        self.timers[timer] = max(delay_ms, 0)

    def cancel(self, timer: Hashable) -> None:
        self.timers[timer] = None


class Machine(Protocol):
    """The state of one partition. A step changes it at once, so after a failed write it is thrown away."""

    def replay(self, record: Record) -> None:
        """Applies a stored record. Raises MalformedError or NewerFormatError if it cannot be read."""

    def resume(self, step: Step) -> None:
        """Follows the last `replay`: starts timers, and issues unfinished effects again."""

    def expire(self, step: Step, timer: Hashable) -> None: ...

    def discard(self) -> None:
        """Gives back what the machine holds of limits that it shares with others."""
