"""What all of a broker's logs share."""

from collections.abc import Iterable
from dataclasses import dataclass

from kop.config.settings import Settings
from kop.errors import StorageError
from kop.ledger.chain import Chain, LedgerInfo
from kop.ledger.entry import EntryHeads
from kop.ledger.indexes import Indexes
from kop.ledger.interceptors import load_interceptors
from kop.ledger.replay_budget import ReplayBudget
from kop.ledger.store import LedgerStore, Tiered
from kop.ledger.tail_cache import TailCaches
from kop.metadata.store import MetadataStore
from kop.system.clock import Clock
from kop.system.tasks import Tasks

MB = 1024 * 1024
MINUTE_MS = 60_000


@dataclass(frozen=True, slots=True)
class Rollover:
    max_bytes: float
    max_age_ms: float
    max_entries: int
    min_age_ms: float
    """The entry limit waits for this age."""


class LedgerContext:
    def __init__(self, settings: Settings, store: LedgerStore, metadata: MetadataStore, clock: Clock) -> None:
        self.store = store
        self.metadata = metadata
        self.clock = clock
        self.tasks = Tasks()
        self.indexes = Indexes(store)
        self.tail_caches = TailCaches(settings.managed_ledger_cache_size_mb * MB)
        self.entry_heads = EntryHeads(load_interceptors(settings.broker_entry_metadata_interceptors))
        self.rollover = Rollover(
            settings.managed_ledger_max_size_per_ledger_mbytes * MB,
            settings.managed_ledger_max_ledger_rollover_time_minutes * MINUTE_MS,
            settings.managed_ledger_max_entries_per_ledger,
            settings.managed_ledger_min_ledger_rollover_time_minutes * MINUTE_MS,
        )
        """The broker's default."""
        self.replay_budget = ReplayBudget(self.tasks, for_successors=settings.metadata_store_url is not None)
        self.unconfirmed_bytes = 0
        """Appended to any log, and not yet durable."""

    def check_can_reach(self, chain: Chain) -> None:
        """A log that is partly out of reach does not open, so that nobody takes the rest for all of it."""
        if not isinstance(self.store, Tiered):
            for ledger in chain.ledgers:
                if ledger.offloaded is not None and ledger.offloaded.is_only_copy:
                    raise StorageError(
                        f"It has ledgers in the S3 bucket {ledger.offloaded.bucket!r}, but managedLedgerOffloadDriver "
                        "is not set: restore the offload settings. With thresholds of -1 nothing more is offloaded."
                    )

    def follow(self, before: Iterable[LedgerInfo], after: Iterable[LedgerInfo]) -> None:
        """Tells a store that offloads where a log's ledgers are now."""
        if isinstance(self.store, Tiered):
            self.store.follow(before, after)
