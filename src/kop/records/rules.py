"""What a topic asks of the batches that clients send to it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BatchRules:
    max_size: int
    max_inflated_size: int
    codec: int | None = None
    """Batches in another codec are compressed anew. None keeps the producer's."""
    log_append_time: bool = False
    requires_keys: bool = False
    max_timestamp_lag_ms: int = 2**63 - 1
    max_timestamp_lead_ms: int = 3_600_000
