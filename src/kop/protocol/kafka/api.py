"""What an API module is given, and what it gives back."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from kop.broker.service import BrokerService
from kop.broker.session import Session
from kop.errors import NotAuthorizedError
from kop.metrics import ApiMeter
from kop.protocol.kafka.access import HANDSHAKE, Access
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.fetch_sessions import FetchSessions
from kop.protocol.kafka.guard import Guard
from kop.protocol.kafka.read_ahead import ReadAhead
from kop.protocol.kafka.wire import WireReader

if TYPE_CHECKING:
    from kop.coordinator.service import Coordinators

Body = Sequence[bytes | bytearray | memoryview]


@dataclass(slots=True)
class RequestContext:
    service: BrokerService
    coordinators: "Coordinators"
    fetch_sessions: FetchSessions
    read_ahead: ReadAhead
    apis: "Sequence[Api]"
    listener_name: str
    session: Session
    client_id: str
    version: int
    access: Access = HANDSHAKE
    """That of the request's API, from when its handler starts."""

    @property
    def client_host(self) -> str:
        return self.session.host

    @property
    def guard(self) -> Guard:
        return Guard(self.access, self.session, self.service, self.coordinators)

    def meter(self, messages: Messages) -> ApiMeter:
        return self.service.metrics.apis["kafka", messages.name]


Handler = Callable[[RequestContext, Struct], Struct | asyncio.Future[Struct] | Awaitable[Struct]]
"""Takes a decoded request, and gives a response or an asyncio.Future of one, either at once or from a coroutine.

The connection starts no later request until the handler, or its coroutine, has returned. So a request takes effect
there, in order. What it then merely waits for, such as a sync or a rebalance, belongs in the future. That future is
cancelled if the connection closes.
"""


class Peer(Protocol):
    """A connection, as its exchanges see it."""

    def resume(self) -> None:
        """Calls the unfinished `admit` again."""

    def wake(self) -> None:
        """Calls `reply` on the oldest exchange soon."""

    def write_settled(self) -> None:
        """An exchange that `writes` has learnt the outcome of all its appends."""

    def throttle(self, delay_ms: int) -> None:
        """Starts no more requests for this long (KIP-219)."""

    def refuse(self, reason: str) -> None:
        """Closes the connection, with one log line."""

    def crash(self, error: BaseException) -> None:
        """Closes the connection because of a bug."""


class Exchange(Protocol):
    """One request on its way to a reply."""

    writes: bool = False
    """Requests of other kinds wait until earlier writes have settled, so that they see them."""

    weight: int = 0
    """Roughly the memory that it holds until it has replied."""

    @abstractmethod
    def admit(self) -> bool:
        """Makes the request take effect. Until it returns True, the request's bytes stay valid."""

    @abstractmethod
    def reply(self) -> Body | None:
        """Called only when the client can take it. None means not yet; an empty body means that no reply is owed."""

    @abstractmethod
    def cancel(self) -> None:
        """Nobody will ask for the reply."""

    def hurry(self) -> None:
        """The broker is stopping: do not wait for anything optional."""


@dataclass(frozen=True, slots=True)
class Api:
    messages: Messages
    versions: range
    access: Access
    handle: Handler | None = None
    refuse: Callable[[RequestContext, Struct, NotAuthorizedError], Struct] | None = None
    """The response to a whole request that is not authorized. Without it, that is an error code and message alone."""
    begin: Callable[[Peer, RequestContext, WireReader], Exchange] | None = None
    """In place of `handle`, for an API that reads and writes its own bytes."""
