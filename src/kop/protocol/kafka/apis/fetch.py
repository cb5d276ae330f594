"""Fetch. It reads only when its reply is next and the client is keeping up, so pipelined fetches hold no records."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any

from kop.errors import MalformedError
from kop.partition.partition import Partition
from kop.protocol.kafka.api import Body, Peer, RequestContext
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError
from kop.protocol.kafka.fetch_pass import MAX_FETCH_BYTES, FetchPass
from kop.protocol.kafka.fetch_sessions import FetchSession
from kop.protocol.kafka.fetch_wire import FetchRequest, PartitionRead
from kop.protocol.kafka.wire import WireReader
from kop.system.clock import Timer

MESSAGES = Messages("Fetch")

_BYTES_PER_PARTITION = 256


class FetchExchange:
    def __init__(self, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        self._request = FetchRequest(wire, context.version)
        if self._request.isolation_level not in (0, 1):
            raise MalformedError(f"there is no isolation level {self._request.isolation_level}")
        self.writes = False
        self.weight = wire.reader.end
        self._peer = peer
        self._context = context
        self._clock = context.service.clock
        self._deadline_ms = self._clock.monotonic_ms() + self._request.max_wait_ms
        self._session: FetchSession | None = None
        self._error_code = ErrorCode.NONE
        self._reads: list[PartitionRead] = []
        self._pass: FetchPass | None = None
        self._awaited: asyncio.Future[Any] | None = None
        self._watched: list[tuple[Partition, int]] = []
        self._watcher: Callable[[int], None] | None = None
        self._timer: Timer | None = None
        self._missing_bytes = 0
        self._began = self._pass_began = perf_counter()

    def admit(self) -> bool:
        request = self._request
        try:
            client = self._context.session
            self._session = self._context.fetch_sessions.session_for(request, (client.principal.role, client.namespace))
        except RefusedError as refusal:
            self._error_code = refusal.code
            self._context.meter(MESSAGES).errors[refusal.code] += 1
        else:
            if self._session is not None:
                self._reads = list(self._session.reads.values())
            elif request.session_epoch in (0, -1):
                self._reads = _distinct(request.reads)
        self.weight += _BYTES_PER_PARTITION * (len(self._reads) + len(request.reads) + len(request.forgotten))
        return True

    def reply(self) -> Body | None:
        if self._timer is not None or (self._awaited is not None and not self._awaited.done()):
            return None
        if self._pass is None:
            self._pass, self._pass_began = FetchPass(self._context, self._request, self._reads), perf_counter()
        fetched = self._pass
        self._awaited = fetched.advance()
        if self._awaited is not None:
            self._awaited.add_done_callback(self._step_done)
            return None
        self._pass = None
        return None if self._wait_for_more(fetched) else self._respond(fetched)

    def cancel(self) -> None:
        self._stop_waiting()

    def hurry(self) -> None:
        self._deadline_ms = 0
        self._stop_waiting()
        self._peer.wake()

    def _respond(self, fetched: FetchPass) -> Body:
        context, read_at, throttle_ms = self._context, perf_counter(), 0
        quotas, metrics = context.service.quotas, context.service.metrics
        fetched.count_as_sent(context.meter(MESSAGES))
        if quotas.limits_rates and fetched.size:
            throttle_ms = quotas.fetched(context.session, context.client_id, fetched.sizes_by_namespace())
            if throttle_ms:
                self._peer.throttle(throttle_ms)
        if fetched.cannot_improve and not throttle_ms:
            fetched.read_ahead()
        if self._session is None:
            body = self._request.encode_response(self._error_code, 0, fetched.results, throttle_ms)
        else:
            body = self._request.encode_response(0, self._session.id, self._session.news(fetched.results), throttle_ms)
        metrics.fetch_wait.observe(self._pass_began - self._began)
        metrics.fetch_read.observe(read_at - self._pass_began)
        metrics.fetch_encode.observe(perf_counter() - read_at)
        return body

    def _wait_for_more(self, fetched: FetchPass) -> bool:
        self._missing_bytes = min(self._request.min_bytes, MAX_FETCH_BYTES) - fetched.size
        remaining_ms = self._deadline_ms - self._clock.monotonic_ms()
        if self._missing_bytes <= 0 or remaining_ms <= 0 or fetched.cannot_improve or not fetched.ends:
            return False
        for partition, end in fetched.ends:
            if not partition.ends_at(end, self._request.isolation_level == 1):
                self._peer.wake()  # One grew while the pass waited for another.
                return True
        self._watched, self._watcher = fetched.ends, self._grew
        for partition, _end in self._watched:
            partition.watchers.add(self._watcher)
        self._timer = self._clock.call_later(remaining_ms + 1, self.hurry)
        return True

    def _grew(self, size: int) -> None:
        self._missing_bytes -= size  # It counts entry headers too, so the next pass may still come short.
        if self._missing_bytes <= 0:
            self._stop_waiting()
            self._peer.wake()

    def _step_done(self, step: asyncio.Future[Any]) -> None:
        if not step.cancelled():
            step.exception()  # The pass deals with it, unless the connection has closed meanwhile.
        self._peer.wake()

    def _stop_waiting(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._watcher is not None:
            for partition, _end in self._watched:
                partition.watchers.discard(self._watcher)
            self._watcher = None


def _distinct(reads: list[PartitionRead]) -> list[PartitionRead]:
    return list({(read.topic, read.index): read for read in reads}.values())
