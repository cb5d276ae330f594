"""What a direct reader needs of storage. Every call blocks, and may raise StorageError."""

from collections.abc import Callable
from typing import Protocol

from kop.errors import StorageError
from kop.ledger.catalog import PublishedPartition

SILENCE_LIMIT_S = 10.0
"""How long a reader waits for a broker that shows no sign of life."""
RETRY_PAUSE_S = 1.0
"""For a reader that outlasts a NotPublishedError, since that may come at once."""

Wanted = Callable[[PublishedPartition], bool]


class NotPublishedError(StorageError):
    """A read could miss records now. That ends when a broker serves the partitions again."""


class Catalog(Protocol):
    def current(self, wanted: Wanted) -> list[PublishedPartition]:
        """Returns every partition. The wanted ones are readable, and cover all that was durable before the call."""

    def recent(self, wanted: Wanted) -> list[PublishedPartition]:
        """For a reader that polls. As `current`, but it may lack the newest records. It never goes back."""

    def published(self, wanted: Wanted) -> list[PublishedPartition] | None:
        """What can be had without waiting, if anything, for a reader that `current` has answered. It may be old."""

    def mentions(self, topic_id: str) -> bool:
        """A quick look at whether a topic that has had records exists. Only `current` can confirm a no."""


class FirstCopies(Protocol):
    """Ledgers where they were written, on disk or on bookies."""

    def read(self, ledger_id: int, length: int, position: int, size: int, at_least_one: bool) -> memoryview:
        """As `LedgerStore.read`, for a ledger with at least `length` confirmed bytes."""

    def read_index(self, ledger_id: int) -> bytes | None: ...

    def place(self, ledger_id: int, position: int) -> str: ...
