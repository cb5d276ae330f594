"""Finds the stalls of a broker's event loop from outside, as a client meets them."""

import threading
import time
from contextlib import suppress

from tests.support.wire import Connection

INTERVAL_S = 0.02
_CHEAPEST_REQUEST = "ListPartitionReassignments", 0


class Probe:
    """Times a request that waits for nothing but the loop. It follows the broker through restarts."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._waits: list[float] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def take_longest(self) -> float:
        """The longest wait since the last call, in seconds."""
        time.sleep(INTERVAL_S)  # For the reply that a stall has just held up.
        waits, self._waits = self._waits, []
        return max(waits, default=0)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(INTERVAL_S):
            with suppress(OSError), Connection(self._port) as connection:
                connection.call(*_CHEAPEST_REQUEST)  # Untimed: the port is open before the broker serves.
                while not self._stopping.wait(INTERVAL_S):
                    connection.send(*_CHEAPEST_REQUEST)
                    sent = time.perf_counter()
                    connection.receive()
                    self._waits.append(time.perf_counter() - sent)
