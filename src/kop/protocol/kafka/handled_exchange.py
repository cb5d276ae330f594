"""The course of a request that takes effect, at once or in a coroutine, and may then wait for its outcome."""

import asyncio
from abc import abstractmethod
from types import CoroutineType
from typing import Any

from kop.protocol.kafka.api import Body, Peer, RequestContext
from kop.protocol.kafka.wire import WireReader

_DEFERRED_WEIGHT = 64 * 1024  # A response that does not exist yet has no size to go by.


class HandledExchange:
    writes = False

    def __init__(self, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        self.context = context
        self.weight = 8 * wire.reader.end
        self._peer = peer
        self._admitting: asyncio.Task[Any] | None = None
        self._deferred: asyncio.Future[Any] | None = None
        self._body: Body | None = None

    @abstractmethod
    def start(self) -> Any:
        """Gives an outcome or a future of one, either at once or from a coroutine, as a `Handler` does."""

    @abstractmethod
    def encode(self, outcome: Any) -> bytes | bytearray:
        """Makes the response's body, and counts its errors."""

    def admit(self) -> bool:
        if self._admitting is None:
            outcome = self.start()
            if isinstance(outcome, CoroutineType):
                self._admitting = asyncio.get_running_loop().create_task(outcome)
                self._admitting.add_done_callback(self._resume)
                return False
        elif self._admitting.done():
            outcome = self._admitting.result()
        else:
            return False
        if isinstance(outcome, asyncio.Future):
            self._deferred = outcome
            self.weight += _DEFERRED_WEIGHT
            outcome.add_done_callback(self._wake)
        else:
            self._body = [self.encode(outcome)]
            self.weight = len(self._body[0])
        return True

    def reply(self) -> Body | None:
        if self._deferred is not None and self._deferred.done():
            self._body, self._deferred = [self.encode(self._deferred.result())], None
        return self._body

    def cancel(self) -> None:
        if self._deferred is not None:
            self._deferred.cancel()

    def hurry(self) -> None:
        """Nothing that it waits for is optional."""

    def _resume(self, _admitting: object) -> None:
        self._peer.resume()

    def _wake(self, _deferred: object) -> None:
        self._peer.wake()
