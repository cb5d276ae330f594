"""One client connection. Commands take effect in order; only the waits for durability overlap."""

import asyncio
import logging
from time import perf_counter
from typing import cast

from kop.broker.service import BrokerService
from kop.errors import MalformedError
from kop.protocol.connections import LAST_REPLIES_MS, MAX_HELD_BYTES, Connections
from kop.protocol.inbox import Framing, Inbox
from kop.protocol.pulsar.codec import MAX_COMMAND_SIZE, encode
from kop.protocol.pulsar.dispatch import dispatch
from kop.protocol.pulsar.link import Work
from kop.protocol.pulsar.login import Login
from kop.records.pulsar.message import FRAME_ALLOWANCE
from kop.system.clock import Timer

log = logging.getLogger(__name__)

FRAMING = Framing(
    protocol="Pulsar",
    smallest_frame=6,  # A command's size and its type.
    limit="the {} that maxMessageSize allows",
    tls_advice="this is brokerServicePort; use pulsar:// here, or pulsar+ssl:// with brokerServicePortTls",
)

_CONGESTED_AT = 1024 * 1024
_SECONDS_PER_TURN = 0.002
_PING = encode("ping", {})


class PulsarConnection(asyncio.BufferedProtocol):
    def __init__(self, service: BrokerService, registry: Connections) -> None:
        settings = service.settings
        self.login = Login(service, self)
        max_frame_size = max(settings.max_message_size, MAX_COMMAND_SIZE) + FRAME_ALLOWANCE
        self.inbox = Inbox(FRAMING, max_frame_size, registry.streaming_places)
        self.inbox.expect_login()
        self.was_active = True
        self._registry = registry
        self._clock = service.clock
        self._loop = asyncio.get_running_loop()
        self._max_unanswered = settings.max_queued_requests
        self._ping_interval_ms = settings.keep_alive_interval_seconds * 1000
        self._outbox = bytearray()
        self._unanswered = self._held_bytes = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._current: asyncio.Task[None] | None = None  # The command that the others wait behind.
        self._throttled: Timer | None = None
        self._next_ping: Timer | None = None
        self._cut_off: Timer | None = None
        self._heard_since_ping = True
        self._reading = True
        self._turn_is_due = False
        self._client_is_behind = False
        self._consumers_wait = False
        self._draining = False
        self._lost = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        host, port, *_ = transport.get_extra_info("peername") or ("unknown", 0)
        self.host: str = host
        self.address = f"{host}:{port}"
        self.login.begin(transport)
        if not self._registry.register(self):
            self.abort()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.inbox.space(frame_in_use=False)  # A body is copied before its command returns.

    def buffer_updated(self, nbytes: int) -> None:
        self.was_active = self._heard_since_ping = True
        self.inbox.received(nbytes)
        self._take_commands()

    def pause_writing(self) -> None:
        self._client_is_behind = True

    def resume_writing(self) -> None:
        self._client_is_behind = False
        self.was_active = self._heard_since_ping = True
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        if len(self.inbox) and self._reading and not self._draining:
            log.warning("The connection from %s ended %d bytes into a command", self.address, len(self.inbox))
        self._lost = self._draining = True
        self._outbox.clear()
        for timer in (self._throttled, self._next_ping, self._cut_off):
            if timer is not None:
                timer.cancel()
        if self._current is not None and self.login.is_pending:
            self._current.cancel()  # A slow check must not keep its place.
        self.login.close()
        self._wake()

    def send(self, *pieces: bytes | memoryview) -> None:
        if not self._lost:
            for piece in pieces:
                self._outbox += piece
            self._wake()

    def is_congested(self) -> bool:
        if self._client_is_behind or self._draining or len(self._outbox) >= _CONGESTED_AT:
            self._consumers_wait = True
            return True
        return False

    def hold(self, size: int) -> None:
        self._unanswered += 1
        self._held_bytes += size

    def release(self, size: int) -> None:
        self._unanswered -= 1
        self._held_bytes -= size
        self._wake()

    def throttle(self, delay_ms: int) -> None:
        if self._throttled is not None:
            self._throttled.cancel()
        self._throttled = None if self._lost else self._clock.call_later(delay_ms, self._end_throttle)

    def is_throttled(self) -> bool:
        return self._throttled is not None

    def run(self, work: Work) -> None:
        self._start(work)

    def logged_in(self) -> None:
        self.inbox.expect_requests()
        self._registry.logged_in(self)
        if self._ping_interval_ms:
            self._next_ping = self._clock.call_later(self._ping_interval_ms, self._ping)

    def refuse(self, reason: str) -> None:
        if not self._draining:
            log.warning("Closing the connection from %s: %s", self.address, reason)
        self.drain()

    def drain(self) -> None:
        if not self._draining:
            self._draining = True
            self._cut_off = self._clock.call_later(LAST_REPLIES_MS, self.abort)
            self._wake()

    def stop(self) -> None:
        self.drain()

    def abort(self) -> None:
        self._draining = True
        self._transport.abort()

    def _crash(self, error: BaseException) -> None:
        log.error("Closing the connection from %s after an internal error", self.address, exc_info=error)
        self.abort()

    def _ping(self) -> None:
        is_kept_waiting = self._throttled is not None or self._current is not None or self._unanswered
        if self._heard_since_ping or is_kept_waiting:
            self._heard_since_ping = False
            self._next_ping = self._clock.call_later(self._ping_interval_ms, self._ping)
            self.send(_PING)
        else:
            log.info("Closing the connection from %s: it did not answer a ping", self.address)
            self.abort()

    def _end_throttle(self) -> None:
        self._throttled = None
        self.was_active = self._heard_since_ping = True
        self._wake()

    def _start(self, work: Work) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)
        return task

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if task is self._current:
            self._current = None
        if not task.cancelled() and (error := task.exception()) is not None:
            self._crash(error)
        self._wake()

    def _wake(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._turn_is_due = False
        if self._lost:
            if not self._tasks:
                self._registry.unregister(self)
            return
        if self._transport.is_closing():
            return
        # While the client is behind, replies gather here: the transport would keep an object for each small write.
        if self._outbox and not self._client_is_behind:
            ready, self._outbox = self._outbox, bytearray()
            self._transport.write(ready)
        if self._draining:
            if not (self._outbox or self._tasks or self._unanswered):
                self._transport.close()
            return
        if len(self.inbox) or not self._reading:
            self._take_commands()
        if self._consumers_wait and not self.is_congested() and self.login.client is not None:
            self._consumers_wait = False
            self.login.client.wake_consumers()

    def _take_commands(self) -> None:
        try:
            wants_more = self._take_whole_frames()
        except MalformedError as error:
            wants_more = False
            self.refuse(str(error))
        except Exception as error:
            self._crash(error)
            return
        # One read is allowed while commands wait, since only a read notices that the client has gone.
        should_read = wants_more or not len(self.inbox)
        if should_read != self._reading and not self._transport.is_closing():
            self._reading = should_read
            if should_read:
                self._transport.resume_reading()
            else:
                self._transport.pause_reading()

    def _take_whole_frames(self) -> bool:
        """Returns whether none is left."""
        turn_ends = perf_counter() + _SECONDS_PER_TURN
        while not (
            self._draining
            or self._current is not None
            or self._throttled is not None
            or self._unanswered >= self._max_unanswered
            or self._held_bytes + len(self._outbox) >= MAX_HELD_BYTES
        ):
            if (frame := self.inbox.next_frame()) is None:
                return True
            if (work := dispatch(self.login, frame)) is not None:
                self._current = self._start(work)
            elif perf_counter() >= turn_ends:
                self._wake()  # Other connections get their turn.
                break
        return False
