"""Turns SIGTERM and SIGINT into one request to stop."""

import signal
from collections.abc import Callable

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StopSignal:
    """Listens from the moment it is made, so a signal that beats the event loop is remembered, not fatal."""

    def __init__(self) -> None:
        self.received = False
        self.notify: Callable[[], object] | None = None
        for number in _SIGNALS:
            signal.signal(number, self._handle)

    def _handle(self, _number: int, _frame: object) -> None:
        # Supervisors often signal both a process and its group. The repeat must not cut the drain short.
        # They are blocked, not ignored: Python reports a signal that arrives while its handler is being replaced.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        self.received = True
        if self.notify is not None:
            self.notify()
