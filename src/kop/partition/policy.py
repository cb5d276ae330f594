"""The settings of one partition, as its topic gives them."""

from dataclasses import dataclass

from kop.ledger.chain import LedgerInfo
from kop.ledger.context import Rollover
from kop.ledger.offload.policy import OffloadPolicy
from kop.partition.retention import Retention
from kop.records.rules import BatchRules

_QUICK_TO_CHECK, _QUICK_TO_COMPRESS = 4 * 1024 * 1024, 512 * 1024


@dataclass(frozen=True, slots=True)
class Compaction:
    min_dirty_ratio: float
    min_lag_ms: int
    max_lag_ms: int
    delete_retention_ms: int
    """How long a tombstone or a spent transaction marker stays after compaction first met it."""

    def is_overdue(self, dirty: LedgerInfo, now_ms: int) -> bool:
        return dirty.length > 0 and now_ms - dirty.created_ms > self.max_lag_ms


@dataclass(frozen=True, slots=True)
class Deduplication:
    """How much a partition remembers of Pulsar producers."""

    max_producers: int
    expiration_ms: float


@dataclass(frozen=True, slots=True)
class PartitionPolicy:
    batch_rules: BatchRules
    rollover: Rollover
    retention: Retention
    compaction: Compaction | None
    producer_expiration_ms: int
    deduplication: Deduplication
    stores_pulsar_format: bool
    """Whether Kafka batches are converted as they are appended. Each stored entry says which format it has."""
    uses_reserve: bool = False
    """Whether appends go on when the disk is nearly full, as consumers' commits must."""
    offload: OffloadPolicy | None = None

    @property
    def quick_inflate_limit(self) -> int:
        """A batch that inflates further would hold the event loop too long, and is validated on a thread."""
        compresses = self.stores_pulsar_format or self.batch_rules.codec is not None
        return min(self.batch_rules.max_inflated_size, _QUICK_TO_COMPRESS if compresses else _QUICK_TO_CHECK)
