"""Shares the event loop between the subscriptions that have work, and with everything else."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable

from kop.system.clock import Clock

log = logging.getLogger(__name__)

_MAX_MS_AT_A_TIME = 4
_MAX_TURNS_AT_A_TIME = 200


class TurnQueue:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting: OrderedDict[Callable[[], None], None] = OrderedDict()
        self._is_scheduled = False

    def ask(self, turn: Callable[[], None]) -> None:
        """It is called once, however often it is asked for meanwhile."""
        self._waiting[turn] = None
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._run)

    def _run(self) -> None:
        deadline_ms = self._clock.monotonic_ms() + _MAX_MS_AT_A_TIME
        for _count in range(min(len(self._waiting), _MAX_TURNS_AT_A_TIME)):
            turn, _ = self._waiting.popitem(last=False)
            try:
                turn()
            except Exception:
                log.exception("A subscription failed to dispatch")
            if self._clock.monotonic_ms() >= deadline_ms:
                break
        self._is_scheduled = bool(self._waiting)
        if self._is_scheduled:
            asyncio.get_running_loop().call_soon(self._run)
