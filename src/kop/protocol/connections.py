"""One protocol's open connections: their limits, their idle time, and their end."""

import asyncio
import logging
from typing import Protocol

from kop.config.settings import Settings
from kop.metrics import ConnectionMeter
from kop.protocol.inbox import Inbox, StreamingPlaces
from kop.system.clock import Clock
from kop.system.tasks import Tasks

log = logging.getLogger(__name__)

MAX_HELD_BYTES = 16 * 1024 * 1024
"""With this much in unanswered requests and unsent replies, a connection is not read."""

LAST_REPLIES_MS = 5000
"""How long a closing connection may take to deliver what it owes."""

_MAX_SWEEP_INTERVAL_MS = 5000


class LoginState(Protocol):
    @property
    def is_pending(self) -> bool: ...

    def close(self) -> None: ...


class Connection(Protocol):
    host: str
    address: str
    inbox: Inbox
    was_active: bool
    """Set by traffic, and cleared by the sweep for idle connections."""

    @property
    def login(self) -> LoginState: ...

    def is_throttled(self) -> bool: ...

    def stop(self) -> None:
        """Answers what is under way, and closes."""

    def abort(self) -> None: ...


class Connections:
    def __init__(self, settings: Settings, clock: Clock, meter: ConnectionMeter) -> None:
        self.streaming_places = StreamingPlaces()
        self._max_connections = settings.max_connections
        self._max_idle_ms = settings.connection_max_idle_ms
        self._clock = clock
        self._last_active_ms: dict[Connection, int] = {}
        self._meter, meter.count_open = meter, lambda: len(self._last_active_ms)
        self._max_strangers = settings.max_pending_logins
        self._strangers: dict[str, dict[Connection, None]] = {}  # Not logged in yet: by host, oldest first.
        self._stranger_count = 0
        self._crowded = False
        self._none_left = asyncio.Event()
        self._none_left.set()
        self._closing = False
        self._turned_away = 0
        self._tasks = Tasks()
        interval_ms = (
            _MAX_SWEEP_INTERVAL_MS if self._max_idle_ms <= 0 else min(self._max_idle_ms / 4, _MAX_SWEEP_INTERVAL_MS)
        )
        self._tasks.repeat("Closing idle connections", clock, interval_ms, self._sweep)

    def register(self, connection: Connection) -> bool:
        """False if the connection may not stay."""
        if self._closing:
            return False
        is_stranger, is_full = connection.login.is_pending, len(self._last_active_ms) >= self._max_connections
        if self._strangers and (is_full or (is_stranger and self._stranger_count >= self._max_strangers)):
            self._evict_stranger()
        elif is_full:
            if not self._turned_away:
                log.warning("Turning connections away: maxConnections=%d are open", self._max_connections)
            self._turned_away += 1
            self._meter.refused += 1
            return False
        self._meter.accepted += 1
        self._last_active_ms[connection] = self._clock.monotonic_ms()
        if is_stranger:
            self._strangers.setdefault(connection.host, {})[connection] = None
            self._stranger_count += 1
        self._none_left.clear()
        return True

    def logged_in(self, connection: Connection) -> None:
        self._forget_stranger(connection)

    def unregister(self, connection: Connection) -> None:
        connection.login.close()
        connection.inbox.discard()
        self._forget_stranger(connection)
        self._last_active_ms.pop(connection, None)
        if not self._last_active_ms:
            self._none_left.set()

    def drain(self) -> None:
        self._closing = True
        for connection in list(self._last_active_ms):
            connection.stop()

    async def closed(self) -> None:
        """Waits for `drain` to finish. A client that will not take its replies is cut off."""
        timer = self._clock.call_later(LAST_REPLIES_MS, self._abort_all)
        await self._none_left.wait()
        timer.cancel()
        await self._tasks.stop()

    def _evict_stranger(self) -> None:
        """The host that holds the most places loses its oldest. Refusing newcomers would let it lock everyone out."""
        most = max(self._strangers.values(), key=len)
        evicted = next(iter(most))
        if not self._crowded:
            log.warning("Making room by closing connections that have not logged in, first from %s", evicted.address)
        self._crowded = True
        self._forget_stranger(evicted)
        evicted.abort()

    def _forget_stranger(self, connection: Connection) -> None:
        waiting = self._strangers.get(connection.host, {})
        if connection in waiting:
            del waiting[connection]
            self._stranger_count -= 1
            if not waiting:
                del self._strangers[connection.host]

    def _abort_all(self) -> None:
        for connection in list(self._last_active_ms):
            connection.abort()

    async def _sweep(self) -> None:
        now_ms = self._clock.monotonic_ms()
        self._turned_away, self._crowded = 0, False
        for connection, last_active_ms in list(self._last_active_ms.items()):
            if connection.was_active or connection.is_throttled():
                connection.was_active = False
                self._last_active_ms[connection] = now_ms
            elif 0 <= self._max_idle_ms <= now_ms - last_active_ms:
                connection.abort()
            else:
                connection.inbox.shrink()
