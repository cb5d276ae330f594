"""The open connections: their limit, their idle time, and their end."""

import asyncio
import logging

from kop.config.settings import Settings
from kop.protocol.kafka.connection import KafkaConnection
from kop.system.clock import Clock
from kop.system.tasks import Tasks

log = logging.getLogger(__name__)

DRAIN_TIMEOUT_MS = 5000
_MAX_SWEEP_INTERVAL_MS = 5000


class Connections:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._max_connections = settings.max_connections
        self._max_idle_ms = settings.connection_max_idle_ms
        self._clock = clock
        self._last_active_ms: dict[KafkaConnection, int] = {}
        self._none_left = asyncio.Event()
        self._none_left.set()
        self._closing = False
        self._turned_away = 0
        self._tasks = Tasks()
        interval_ms = (
            _MAX_SWEEP_INTERVAL_MS if self._max_idle_ms <= 0 else min(self._max_idle_ms / 4, _MAX_SWEEP_INTERVAL_MS)
        )
        self._tasks.repeat("Closing idle connections", clock, interval_ms, self._sweep)

    def register(self, connection: KafkaConnection) -> bool:
        if self._closing:
            return False
        if len(self._last_active_ms) >= self._max_connections:
            if not self._turned_away:
                log.warning("Turning connections away: maxConnections=%d are open", self._max_connections)
            self._turned_away += 1
            return False
        self._last_active_ms[connection] = self._clock.monotonic_ms()
        self._none_left.clear()
        return True

    def unregister(self, connection: KafkaConnection) -> None:
        self._last_active_ms.pop(connection, None)
        if not self._last_active_ms:
            self._none_left.set()

    def drain(self) -> None:
        self._closing = True
        for connection in list(self._last_active_ms):
            connection.drain()

    async def closed(self) -> None:
        """Waits for `drain` to finish. A client that will not take its replies is cut off."""
        timer = self._clock.call_later(DRAIN_TIMEOUT_MS, self._abort_all)
        await self._none_left.wait()
        timer.cancel()
        await self._tasks.stop()

    def _abort_all(self) -> None:
        for connection in list(self._last_active_ms):
            connection.abort()

    async def _sweep(self) -> None:
        now_ms = self._clock.monotonic_ms()
        self._turned_away = 0
        for connection, last_active_ms in list(self._last_active_ms.items()):
            if connection.was_active:
                connection.was_active = False
                self._last_active_ms[connection] = now_ms
            elif 0 <= self._max_idle_ms <= now_ms - last_active_ms:
                connection.abort()
            else:
                connection.inbox.shrink()
