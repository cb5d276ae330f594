"""One client connection: requests take effect in order and are answered in order, but their waits overlap."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from struct import Struct
from time import perf_counter
from typing import cast

from kop.broker.service import BrokerService
from kop.errors import MalformedError
from kop.protocol.connections import LAST_REPLIES_MS, MAX_HELD_BYTES, Connections
from kop.protocol.inbox import Framing, Inbox
from kop.protocol.kafka.api import Body
from kop.protocol.kafka.dispatch import ContextMaker, Request, begin_request
from kop.protocol.kafka.login import Login
from kop.system.clock import Timer

log = logging.getLogger(__name__)

FRAMING = Framing(
    protocol="Kafka",
    smallest_frame=10,  # A request header with no client id.
    limit="maxRequestSize={}",
    tls_advice="this listener is PLAINTEXT; check the client's security.protocol",
)

_pack_size = Struct(">i").pack
_REQUESTS_PER_TURN = 64
_WORK_PER_TURN = 2 * 1024 * 1024


class Pipeline:
    make_context: ContextMaker

    def __init__(self, service: BrokerService, registry: Connections, login: Login) -> None:
        settings = service.settings
        self.login = login
        self.gate: Callable[[memoryview], Request] | None = None
        self.was_active = True
        self.inbox = Inbox(FRAMING, settings.max_request_size, registry.streaming_places)
        self._max_queued = settings.max_queued_requests
        self._clock = service.clock
        self._throttled: Timer | None = None
        self._registry = registry
        self._cut_off: Timer | None = None
        self._call_soon = asyncio.get_running_loop().call_soon
        self._current: Request | None = None  # Parsed, but not yet in effect.
        self._unanswered: deque[Request] = deque()
        self._held_bytes = 0
        self._unsettled_writes = 0
        self._stalled = False  # Something will call `resume`.
        self._reading = True
        self._client_is_behind = False
        self._flush_is_due = False
        self._stopping = False
        self._draining = False
        self._refused = False
        self._lost = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        host, port, *_ = transport.get_extra_info("peername") or ("unknown", 0)
        self.host: str = host
        self.address = f"{host}:{port}"
        self.login.begin(self, transport, host)
        if not self._registry.register(self):
            self.abort()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.inbox.space(self._current is not None)

    def buffer_updated(self, nbytes: int) -> None:
        self.was_active = True
        self.inbox.received(nbytes)
        if not self._stalled:
            self._admit_requests()
        elif self._reading:
            self._reading = False
            self._transport.pause_reading()

    def pause_writing(self) -> None:
        self._client_is_behind = True

    def resume_writing(self) -> None:
        self._client_is_behind = False
        self.was_active = True
        self.wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost = True
        self._held_bytes = 0
        while self._unanswered:
            self._unanswered.popleft().exchange.cancel()
        self.login.abandon()
        self._admit_requests()  # A producer with acks=0 may close straight after sending.

    def resume(self) -> None:
        if self._stalled:
            self._admit_requests()

    def wake(self) -> None:
        if not self._flush_is_due:
            self._flush_is_due = True
            self._call_soon(self._flush)

    def write_settled(self) -> None:
        self._unsettled_writes -= 1
        self.wake()

    def throttle(self, delay_ms: int) -> None:
        self._lift_throttle()
        if not self._stopping:  # Then only what has been received is left, and waiting would lose it.
            self._throttled = self._clock.call_later(delay_ms, self._end_throttle)

    def is_throttled(self) -> bool:
        return self._throttled is not None

    def logged_in(self) -> None:
        self._registry.logged_in(self)

    def refuse(self, reason: str) -> None:
        if not self._refused:
            log.warning("Closing the connection from %s: %s", self.address, reason)
        self._refused = True
        self.drain()

    def crash(self, error: BaseException) -> None:
        log.error("Closing the connection from %s after an internal error", self.address, exc_info=error)
        self.abort()

    def stop(self) -> None:
        """Drains, once the requests that only a throttle has kept waiting have taken effect."""
        self._stopping = True
        if self._lift_throttle() and self._stalled:
            if self._reading and not self._lost:
                self._reading = False
                self._transport.pause_reading()
            for request in self._unanswered:
                request.exchange.hurry()
            self.resume()
        else:
            self.drain()

    def expire(self) -> None:
        """The client's time is up. It may still learn how its writes ended, but may read nothing more."""
        if self._unanswered and self._current is None and all(each.exchange.writes for each in self._unanswered):
            self._cut_off = self._clock.call_later(LAST_REPLIES_MS, self.abort)
            self.drain()
        else:
            self.abort()

    def drain(self) -> None:
        """Starts no more requests, answers those under way, and closes."""
        self._draining = True
        for request in self._unanswered:
            request.exchange.hurry()
        self.wake()

    def abort(self) -> None:
        self._draining = self._refused = True
        self._transport.abort()

    def _lift_throttle(self) -> bool:
        timer, self._throttled = self._throttled, None
        if timer is not None:
            timer.cancel()
        return timer is not None

    def _end_throttle(self) -> None:
        self._throttled = None
        self.was_active = True
        self.wake()

    def _admit_requests(self) -> None:
        self._stalled = True
        try:
            self._stalled = not self._admit_all()
        except MalformedError as error:
            self._current = None
            self.refuse(str(error))
        except Exception as error:
            self._current = None
            self.crash(error)
        if self._lost:
            if self._current is None and (self._draining or not self._stalled):
                self._finish()
        elif not self._stalled and not self._reading:
            if self._stopping:
                self.drain()
            else:
                self._reading = True
                self._transport.resume_reading()

    def _admit_all(self) -> bool:
        """Returns whether every whole frame has taken effect."""
        work = 0
        for _ in range(_REQUESTS_PER_TURN):
            request = self._current
            if request is None:
                if self._draining or len(self._unanswered) >= self._max_queued or self._held_bytes >= MAX_HELD_BYTES:
                    return False
                if self._throttled is not None and (len(self.inbox) or not self._lost):
                    return False  # Closing sheds no hold: what the client left behind still waits its turn.
                frame = self.inbox.next_frame()
                if frame is None:
                    return True
                gate = self.gate
                request = begin_request(frame, self, self.make_context) if gate is None else gate(frame)
                self._current = request
                if request.wait_ms:
                    self.throttle(request.wait_ms)
            if request.wait_ms and self._throttled is not None and not self._draining:
                return False
            exchange = request.exchange
            if (self._unsettled_writes and not exchange.writes) or not exchange.admit():
                return False
            self._current = None
            self._unsettled_writes += exchange.writes
            self._enqueue(request)
            work += exchange.weight
            if work >= _WORK_PER_TURN:
                break
        self._call_soon(self.resume)  # Other connections get their turn.
        return False

    def _enqueue(self, request: Request) -> None:
        if self._lost:
            request.exchange.cancel()
            return
        self._unanswered.append(request)
        self._held_bytes += request.exchange.weight
        if self._draining:
            request.exchange.hurry()
        self.wake()  # A write that needs no sync is confirmed before this runs, and is answered in the same turn.

    def _flush(self) -> None:
        self._flush_is_due = False
        if not self._lost and not self._transport.is_closing():
            try:
                self._send_replies()
            except Exception as error:
                self.crash(error)
            if self._draining and not self._unanswered and self._current is None:
                self._transport.close()
        self.resume()

    def _send_replies(self) -> None:
        buffers: list[bytes | bytearray | memoryview] = []
        unanswered = self._unanswered
        total = 0
        while unanswered and not self._client_is_behind:
            request = unanswered[0]
            exchange, header = request.exchange, request.response_header
            if self._throttled is not None and not (request.wait_ms is None or exchange.writes or self._draining):
                break  # A fetch does its work here, so one that was sent ahead waits out the hold too.
            body: Body | None = exchange.reply()
            if body is None:
                break
            unanswered.popleft()
            request.meter.seconds.observe(perf_counter() - request.started)
            self._held_bytes -= exchange.weight
            if body:
                size = len(header)
                for part in body:
                    size += len(part)
                buffers.append(_pack_size(size) + header)
                buffers += body
                total += size
                if total >= _WORK_PER_TURN:
                    self.wake()
                    break
        if buffers:
            self.was_active = True
            self._transport.writelines(buffers)

    def _finish(self) -> None:
        if len(self.inbox) and not self._draining:
            self.refuse(f"it ended {len(self.inbox)} bytes into a request")
        self._draining = True
        self._lift_throttle()
        if self._cut_off is not None:
            self._cut_off.cancel()
        self._registry.unregister(self)


class KafkaConnection(Pipeline, asyncio.BufferedProtocol):
    """A compiled class cannot itself derive from asyncio's."""
