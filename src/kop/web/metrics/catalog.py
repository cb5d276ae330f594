"""The name, type, labels and meaning of every metric of kop's own. docs/monitoring.md is written from this list."""

from typing import Literal, NamedTuple

Kind = Literal["counter", "gauge", "histogram"]


class Family(NamedTuple):
    name: str
    kind: Kind
    labels: tuple[str, ...]
    meaning: str


FAMILIES: list[Family] = []


def _family(name: str, kind: Kind, labels: str, meaning: str) -> Family:
    FAMILIES.append(Family(f"kop_{name}", kind, tuple(labels.split()), meaning))
    return FAMILIES[-1]


REQUESTS = _family("requests_total", "counter", "protocol api", "Requests finished.")
ERRORS = _family("request_errors_total", "counter", "protocol api error", "Errors in replies, by the protocol's name.")
REQUEST_SECONDS = _family(
    "request_duration_seconds", "histogram", "protocol api", "From reading a request to sending its reply."
)
PRODUCE_SECONDS = _family(
    "produce_stage_seconds",
    "histogram",
    "stage",
    "Time of a produce: queued until its first append, encode to check and append, publish until durable.",
)
FETCH_SECONDS = _family(
    "fetch_stage_seconds",
    "histogram",
    "stage",
    "Time of a fetch: wait for records to arrive, read them, encode the reply.",
)

BROKERS = _family("cluster_brokers", "gauge", "", "Live brokers, as this one sees them.")
BUNDLES = _family("bundles_owned", "gauge", "", "Bundles that this broker owns.")
BUNDLE_MOVES = _family("bundle_moves_total", "counter", "direction", "Bundles that it has gained (in) and lost (out).")
BUNDLE_SPLITS = _family("bundle_splits_total", "counter", "", "Bundles that it has split.")

BYTES_IN = _family("topic_produced_bytes_total", "counter", "namespace topic", "Bytes of batches appended.")
RECORDS_IN = _family("topic_produced_records_total", "counter", "namespace topic", "Records appended.")
BYTES_OUT = _family("topic_fetched_bytes_total", "counter", "namespace topic", "Bytes of batches served.")
RECORDS_OUT = _family("topic_fetched_records_total", "counter", "namespace topic", "Records served.")
STORAGE = _family("topic_storage_bytes", "gauge", "namespace topic", "Bytes in the topic's ledgers.")
TOPIC_PARTITIONS = _family(
    "topic_partitions", "gauge", "namespace topic", "Partitions of the topic that this broker owns."
)
DAMAGED = _family(
    "topic_damaged_partitions", "gauge", "namespace topic", "Partitions in which a load or a read has met damage."
)
TOPICS = _family("topics", "gauge", "", "Topics, the internal one included.")
PARTITIONS = _family(
    "partitions", "gauge", "state", "Partitions that are loading, serving, failed (and being reloaded) or damaged."
)

LAG = _family("group_lag_records", "gauge", "namespace group topic", "Offsets between the group's commits and the end.")
MISSED = _family(
    "group_missed_records", "gauge", "namespace group topic", "Offsets after the group's commits that are deleted."
)
RETENTION_USED = _family(
    "group_retention_used_ratio",
    "gauge",
    "namespace group topic",
    "How near the group's oldest unread record is to deletion by age or by size. At 1 it goes.",
)
BACKLOG = _family(
    "subscription_backlog_records",
    "gauge",
    "namespace subscription topic",
    "Offsets that the Pulsar subscription has not acknowledged.",
)
GROUPS = _family("groups", "gauge", "state", "Groups, by Kafka's name for their state.")
SHARDS = _family(
    "coordinator_shards",
    "gauge",
    "state",
    "Shards of the group and transaction coordinators that are loading, serving or failed.",
)
FOLDED = _family(
    "metrics_folded_label_sets",
    "gauge",
    "kind",
    "Topics, subscriptions, and pairs of group and topic, that are counted as (other).",
)

LINK_LAG = _family("link_lag_records", "gauge", "link", "Offsets that the cluster link has yet to copy, as last seen.")
LINK_STOPPED = _family("link_stopped_partitions", "gauge", "link", "Mirrored partitions whose source has diverged.")
LINK_FAILING = _family("link_failing", "gauge", "link", "1 while the link's status shows a problem, or else 0.")

SYNC_SECONDS = _family("sync_duration_seconds", "histogram", "file", "Syncs of the journal and of ledger files.")
DISK_SIZE = _family("disk_size_bytes", "gauge", "", "Size of the file system of the data directory.")
DISK_FREE = _family("disk_free_bytes", "gauge", "", "Space on it that the broker may use.")
DISK_RESERVE = _family("disk_reserve_bytes", "gauge", "", "Produces are refused with less than this free.")

OFFLOADED = _family("offload_bytes_total", "counter", "", "Bytes of ledgers copied to S3 and verified.")
OFFLOAD_STORED = _family("offload_stored_bytes", "gauge", "", "Bytes in S3 of the partitions that this broker owns.")
OFFLOAD_PENDING = _family("offload_pending_bytes", "gauge", "", "Bytes of ledgers that are due to be copied to S3.")
OFFLOAD_CLEANUPS = _family(
    "offload_pending_cleanups",
    "gauge",
    "",
    "Deletions that wait for S3, and uploads that are unfinished or were cut off.",
)
OFFLOAD_FAILURES = _family(
    "offload_failures_total", "counter", "operation", "Failures to upload, read or delete in S3."
)
OFFLOAD_CACHE_READS = _family(
    "offload_cache_reads_total", "counter", "result", "Pages of offloaded ledgers asked for: hit or miss."
)
OFFLOAD_CACHE_SIZE = _family("offload_cache_bytes", "gauge", "", "Memory that such pages take.")

CONNECTIONS = _family("connections", "gauge", "protocol", "Open client connections.")
ACCEPTED = _family("connections_accepted_total", "counter", "protocol", "Connections accepted.")
REFUSED = _family("connections_refused_total", "counter", "protocol", "Connections turned away by maxConnections.")
FAILED_LOGINS = _family("login_failures_total", "counter", "protocol", "Logins that failed.")
THROTTLES = _family("throttled_requests_total", "counter", "direction", "Produces and fetches that a quota has held.")
THROTTLE_SECONDS = _family("throttle_seconds_total", "counter", "direction", "Time that quotas have held clients for.")
FULL_NAMESPACES = _family("namespaces_over_storage_quota", "gauge", "", "Namespaces that have used up their storage.")
CERTIFICATE_EXPIRY = _family(
    "tls_certificate_expiry_timestamp_seconds",
    "gauge",
    "certificate",
    "When the first certificate of the server chain, or of the trusted authorities, expires.",
)

LOOP_DELAY = _family(
    "event_loop_delay_seconds", "histogram", "", "How late a timer runs. It is due every 10 ms, once scraped."
)
LOOP_STALL = _family(
    "event_loop_longest_stall_seconds",
    "gauge",
    "",
    "The longest time between two runs of that timer in the last one to two minutes. No stall was longer.",
)
BUILD = _family("build_info", "gauge", "version compiled", "Always 1. Without compiled=true the broker is much slower.")
