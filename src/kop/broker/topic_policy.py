"""From a topic's settings to what its partitions do."""

from dataclasses import replace
from functools import lru_cache
from zlib import crc32

from kop.broker.topic_config import TopicConfig
from kop.config.settings import Settings
from kop.ledger.context import MINUTE_MS, Rollover
from kop.ledger.offload.policy import OffloadPolicy
from kop.partition.policy import Compaction, Deduplication, PartitionPolicy
from kop.partition.retention import Retention
from kop.records import codecs
from kop.records.rules import BatchRules

_KEEP_NOTHING_AGE_MS = 1000
_CODECS = {
    "producer": None,
    "uncompressed": codecs.NONE,
    "gzip": codecs.GZIP,
    "snappy": codecs.SNAPPY,
    "lz4": codecs.LZ4,
    "zstd": codecs.ZSTD,
}


def topic_policy(config: TopicConfig, default_rollover: Rollover, *, uses_reserve: bool) -> PartitionPolicy:
    """Topics with the same settings share one."""
    return _policy(config.settings, frozenset(config.own.items()), default_rollover, uses_reserve)


@lru_cache(maxsize=64)
def _policy(
    settings: Settings, own: frozenset[tuple[str, str]], default_rollover: Rollover, uses_reserve: bool
) -> PartitionPolicy:
    config = TopicConfig(settings, dict(own))
    return PartitionPolicy(
        batch_rules=_batch_rules(config),
        rollover=_rollover(config, default_rollover),
        retention=_retention(config) if config.deletes else Retention(),
        compaction=_compaction(config) if config.compacts else None,
        producer_expiration_ms=config.settings.producer_id_expiration_ms,
        deduplication=Deduplication(
            config.settings.broker_deduplication_max_number_of_producers,
            config.settings.broker_deduplication_producer_inactivity_timeout_minutes * MINUTE_MS,
        ),
        stores_pulsar_format=config.settings.entry_format == "pulsar",
        uses_reserve=uses_reserve,
        offload=_offload(config) if config.settings.managed_ledger_offload_driver else None,
    )


def with_jitter(policy: PartitionPolicy, config: TopicConfig, log_name: str) -> PartitionPolicy:
    """Each partition takes its own share of segment.jitter.ms off the age limit, so that they do not roll together."""
    if "segment.jitter.ms" not in config.own:
        return policy
    max_age_ms = policy.rollover.max_age_ms
    jitter_ms = min(config.number("segment.jitter.ms"), max_age_ms) * crc32(log_name.encode()) / 2**32
    return replace(policy, rollover=replace(policy.rollover, max_age_ms=max_age_ms - jitter_ms))


def _batch_rules(config: TopicConfig) -> BatchRules:
    return BatchRules(
        max_size=config.number("max.message.bytes"),
        max_inflated_size=config.settings.max_inflated_batch_size,
        codec=_CODECS[config["compression.type"]],
        log_append_time=config["message.timestamp.type"] == "LogAppendTime",
        requires_keys=config.compacts,
        max_timestamp_lag_ms=config.number("message.timestamp.before.max.ms"),
        max_timestamp_lead_ms=config.number("message.timestamp.after.max.ms"),
    )


def _rollover(config: TopicConfig, default: Rollover) -> Rollover:
    own = config.own
    max_bytes = int(own.get("internal.segment.bytes", own.get("segment.bytes", default.max_bytes)))
    max_age_ms = config.number("segment.ms") if "segment.ms" in own else default.max_age_ms
    if config.deletes and own.get("retention.bytes") == "0":
        max_age_ms = min(max_age_ms, _KEEP_NOTHING_AGE_MS)
    return replace(default, max_bytes=max_bytes, max_age_ms=max_age_ms)


def _retention(config: TopicConfig) -> Retention:
    """Pulsar's limit of 0 waits for a ledger to close by itself, and Kafka's does not.

    A time limit of 1 has Kafka's effect. A size limit of 1 would keep the last ledger, so `_rollover` closes it soon.
    """
    time_ms = config.settings.default_retention_time_in_minutes * MINUTE_MS
    if "retention.ms" in config.own:
        time_ms = config.number("retention.ms") or 1
    return Retention(time_ms, config.number("retention.bytes"))


def _offload(config: TopicConfig) -> OffloadPolicy | None:
    """A topic's own limits say how much stays on disk or on bookies, so no deletion lag is added to them."""
    if config["remote.storage.enable"] == "false" or config["remote.log.copy.disable"] == "true":
        return None
    own_limits = config.number("local.retention.bytes"), config.number("local.retention.ms")
    if own_limits != (-2, -2):
        return OffloadPolicy(*own_limits, deletion_lag_ms=0)
    settings = config.settings
    after_ms = settings.managed_ledger_offload_threshold_in_seconds * 1000
    return OffloadPolicy(
        settings.managed_ledger_offload_auto_trigger_size_threshold_bytes,
        after_ms,
        settings.managed_ledger_offload_deletion_lag_ms,
    )


def _compaction(config: TopicConfig) -> Compaction:
    return Compaction(
        min_dirty_ratio=float(config["min.cleanable.dirty.ratio"]),
        min_lag_ms=config.number("min.compaction.lag.ms"),
        max_lag_ms=config.number("max.compaction.lag.ms"),
        delete_retention_ms=config.number("delete.retention.ms"),
    )
