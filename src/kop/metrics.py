"""What one broker counts as it works. These are plain numbers; `kop.web.metrics` gives them names when scraped.

Every key here comes from the code, never from a client.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kop.histogram import Histogram


class ApiMeter:
    def __init__(self) -> None:
        self.seconds = Histogram()
        """From reading a request to handing its reply to the socket."""
        self.errors: Counter[int] = Counter()
        """By error code."""


@dataclass(slots=True)
class ConnectionMeter:
    count_open: Callable[[], int] = lambda: 0
    accepted: int = 0
    refused: int = 0


class DiskSpace(NamedTuple):
    size_bytes: int
    free_bytes: int
    reserve_bytes: int
    """Produces are refused with less than this free."""


@dataclass(slots=True)
class StoreMeter:
    disk_space: Callable[[], DiskSpace | None] = lambda: None
    syncs: Mapping[str, Histogram] = field(default_factory=dict)
    """By the kind of file."""
    damaged_ledgers: dict[int, int] = field(default_factory=dict)
    """By ledger id, the position at which a read last met damage."""


@dataclass(slots=True)
class OffloadMeter:
    offloaded_bytes: int = 0
    pending_bytes: int = 0
    stored_bytes: int = 0
    pending_cleanups: int = 0
    cache_hits: int = 0
    cache_misses: int = 0
    cached_bytes: int = 0
    failures: dict[str, int] = field(default_factory=lambda: dict.fromkeys(("upload", "read", "delete"), 0))


class Metrics:
    def __init__(self) -> None:
        self.apis: defaultdict[tuple[str, str], ApiMeter] = defaultdict(ApiMeter)
        """By protocol and API."""
        self.error_names: dict[str, Mapping[int, str]] = {}
        """By protocol, the name of each of its error codes."""
        self.produce_queued = Histogram()
        """From reading a request to its first append."""
        self.produce_encode = Histogram()
        """Validating its batches and making entries of them."""
        self.produce_publish = Histogram()
        """From there until all are durable."""
        self.fetch_wait = Histogram()
        self.fetch_read = Histogram()
        self.fetch_encode = Histogram()
        self.store = StoreMeter()
        self.connections: defaultdict[str, ConnectionMeter] = defaultdict(ConnectionMeter)
        """By protocol, as are failed logins."""
        self.failed_logins: Counter[str] = Counter()
        self.throttles: Counter[str] = Counter()
        """Requests that a quota has held, by `produce` or `fetch`."""
        self.throttled_ms: Counter[str] = Counter()

    def count_throttle(self, direction: str, delay_ms: int) -> None:
        self.throttles[direction] += 1
        self.throttled_ms[direction] += delay_ms
