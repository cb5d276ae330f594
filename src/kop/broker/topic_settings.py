"""Every topic setting that Apache Kafka has, with the default that is true of this broker."""

import math
from collections.abc import Callable
from typing import NamedTuple

from kop.broker.setting_kinds import BOOLEAN, INT_MAX, LONG_MAX, RATIO, REPLICAS, Kind, any_of, integer, long, one_of
from kop.config.settings import Settings
from kop.errors import ConfigError
from kop.ledger.context import MB, MINUTE_MS

_LARGEST_JAVA_ARRAY = INT_MAX - 8


class TopicSetting(NamedTuple):
    name: str
    kind: Kind
    default: int | str | Callable[[Settings], int | str]
    broker_name: str | None
    """Kafka's name for the broker-wide default."""
    doc: str

    def default_under(self, settings: Settings) -> str:
        return str(self.default(settings) if callable(self.default) else self.default)


def _limit(amount: float, unit: int) -> int:
    return -1 if amount < 0 else math.ceil(min(amount * unit, LONG_MAX))


_HONOURED = (
    TopicSetting(
        "cleanup.policy",
        any_of("compact", "delete"),
        "delete",
        "log.cleanup.policy",
        "`delete` applies retention; `compact` keeps each key's last record. Both, or neither, may be listed.",
    ),
    TopicSetting(
        "retention.ms",
        long(-1),
        lambda settings: _limit(settings.default_retention_time_in_minutes, MINUTE_MS),
        "log.retention.ms",
        "A ledger is deleted when its newest record is this old; -1 never.",
    ),
    TopicSetting(
        "retention.bytes",
        long(),
        lambda settings: _limit(settings.default_retention_size_in_mb, MB),
        "log.retention.bytes",
        "A ledger is deleted when the partition holds this much without it; -1 never.",
    ),
    TopicSetting(
        "segment.bytes",
        integer(MB),
        lambda settings: min(settings.managed_ledger_max_size_per_ledger_mbytes * MB, INT_MAX),
        "log.segment.bytes",
        "A ledger closes at this size.",
    ),
    TopicSetting(
        "segment.ms",
        long(1),
        lambda settings: _limit(settings.managed_ledger_max_ledger_rollover_time_minutes, MINUTE_MS),
        "log.roll.ms",
        "A ledger closes at this age.",
    ),
    TopicSetting(
        "segment.jitter.ms", long(0), 0, "log.roll.jitter.ms", "Each partition takes up to this much off `segment.ms`."
    ),
    TopicSetting(
        "max.message.bytes",
        integer(0),
        lambda settings: settings.max_message_size,
        "message.max.bytes",
        "The largest batch.",
    ),
    TopicSetting(
        "compression.type",
        one_of("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
        "producer",
        "compression.type",
        "The codec of stored batches. `producer` keeps each as it was sent.",
    ),
    TopicSetting(
        "message.timestamp.type",
        one_of("CreateTime", "LogAppendTime"),
        "CreateTime",
        "log.message.timestamp.type",
        "`LogAppendTime` replaces the producer's timestamps with the broker's time.",
    ),
    TopicSetting(
        "message.timestamp.before.max.ms",
        long(0),
        LONG_MAX,
        "log.message.timestamp.before.max.ms",
        "How far a producer's timestamp may be behind the broker's time.",
    ),
    TopicSetting(
        "message.timestamp.after.max.ms",
        long(0),
        3_600_000,
        "log.message.timestamp.after.max.ms",
        "How far a producer's timestamp may be ahead of the broker's time.",
    ),
    TopicSetting(
        "min.cleanable.dirty.ratio",
        RATIO,
        "0.5",
        "log.cleaner.min.cleanable.ratio",
        "Compaction waits until this share of the log has yet to be compacted.",
    ),
    TopicSetting(
        "min.compaction.lag.ms",
        long(0),
        0,
        "log.cleaner.min.compaction.lag.ms",
        "Compaction leaves records that are younger than this.",
    ),
    TopicSetting(
        "max.compaction.lag.ms",
        long(1),
        LONG_MAX,
        "log.cleaner.max.compaction.lag.ms",
        "A record this old is compacted whatever the ratio.",
    ),
    TopicSetting(
        "delete.retention.ms",
        long(0),
        86_400_000,
        "log.cleaner.delete.retention.ms",
        "How long compaction keeps a tombstone or a spent transaction marker.",
    ),
)

_SYNCS = "Met by the sync of every write. With `journalSyncData=false`, a value that asks for syncs is refused."
_LEVEL = "Only the default is accepted while `compression.type` names this codec."
_RESTRICTED = (
    TopicSetting(
        "flush.messages",
        long(1),
        lambda settings: 1 if settings.journal_sync_data else LONG_MAX,
        "log.flush.interval.messages",
        _SYNCS,
    ),
    TopicSetting(
        "flush.ms",
        long(0),
        lambda settings: 0 if settings.journal_sync_data else LONG_MAX,
        "log.flush.interval.ms",
        _SYNCS,
    ),
    TopicSetting("compression.gzip.level", integer(1, 9, also=-1), -1, "compression.gzip.level", _LEVEL),
    TopicSetting("compression.lz4.level", integer(1, 17), 9, "compression.lz4.level", _LEVEL),
    TopicSetting("compression.zstd.level", integer(-131072, 22), 3, "compression.zstd.level", _LEVEL),
    TopicSetting(
        "max.decompressed.message.bytes",
        integer(1, _LARGEST_JAVA_ARRAY),
        lambda settings: min(settings.max_inflated_batch_size, _LARGEST_JAVA_ARRAY),
        "max.decompressed.message.bytes",
        "Met by `maxInflatedBatchSize`, which limits a whole batch. A smaller value is refused.",
    ),
)

_LOCAL = "With tiered storage, {}; -1 never. With -2 in both `local.retention` settings, the broker's thresholds apply."
_TIERED = (
    TopicSetting(
        "remote.storage.enable",
        BOOLEAN,
        lambda settings: "true" if settings.managed_ledger_offload_driver else "false",
        None,
        "Whether ledgers may be offloaded. `true` is the default with [tiered storage](tiered-storage.md), "
        "and is refused without.",
    ),
    TopicSetting(
        "local.retention.ms",
        long(-2),
        -2,
        "log.local.retention.ms",
        _LOCAL.format("a closed ledger moves to S3 this long after its last append"),
    ),
    TopicSetting(
        "local.retention.bytes",
        long(-2),
        -2,
        "log.local.retention.bytes",
        _LOCAL.format("it moves once it is not within the partition's newest this many bytes"),
    ),
    TopicSetting("remote.log.copy.disable", BOOLEAN, "false", None, "`true` is as `remote.storage.enable=false`."),
)

_REPLICAS = "No effect: a partition has one replica."
_FILES = "No effect: it tunes Kafka's segment files."
_TIERS = "No effect without tiered storage, as in Kafka. With it, only the default is accepted."
_MEANINGLESS = (
    TopicSetting("min.insync.replicas", integer(1), 1, "min.insync.replicas", _REPLICAS),
    TopicSetting("unclean.leader.election.enable", BOOLEAN, "false", "unclean.leader.election.enable", _REPLICAS),
    TopicSetting("leader.replication.throttled.replicas", REPLICAS, "", None, _REPLICAS),
    TopicSetting("follower.replication.throttled.replicas", REPLICAS, "", None, _REPLICAS),
    TopicSetting("segment.index.bytes", integer(4), 10 * MB, "log.index.size.max.bytes", _FILES),
    TopicSetting("index.interval.bytes", integer(0), 4096, "log.index.interval.bytes", _FILES),
    TopicSetting("preallocate", BOOLEAN, "false", "log.preallocate", _FILES),
    TopicSetting("file.delete.delay.ms", long(0), 0, "log.segment.delete.delay.ms", _FILES),
    TopicSetting("remote.log.delete.on.disable", BOOLEAN, "false", None, _TIERS),
    TopicSetting("remote.copy.lag.ms", long(-1), 0, "log.remote.copy.lag.ms", _TIERS),
    TopicSetting("remote.copy.lag.bytes", long(-1), -1, "log.remote.copy.lag.bytes", _TIERS),
    TopicSetting("errors.deadletterqueue.group.enable", BOOLEAN, "false", None, "No effect without share groups."),
)

LISTED_SETTINGS = (*_HONOURED, *_RESTRICTED, *_TIERED, *_MEANINGLESS)
"""Those that a description of a topic always has, in the order of the documentation."""

_UNLISTED = TopicSetting("internal.segment.bytes", integer(1), "", None, "As `segment.bytes`, but may be under 1 MB.")
TOPIC_SETTINGS = {setting.name: setting for setting in (*LISTED_SETTINGS, _UNLISTED)}


def topic_setting(name: str) -> TopicSetting:
    if name not in TOPIC_SETTINGS:
        raise ConfigError(f"There is no topic setting {name[:300]!r}.")
    return TOPIC_SETTINGS[name]
