"""Settings of tiered storage."""

from dataclasses import dataclass

from kop.config import values
from kop.config.spec import setting
from kop.config.values import INT64_MAX, integer


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class OffloadSettings:
    managed_ledger_offload_driver: str = setting(
        "managedLedgerOffloadDriver",
        "",
        values.offload_driver,
        "`aws-s3` turns on [tiered storage](tiered-storage.md).",
    )
    managed_ledger_offload_auto_trigger_size_threshold_bytes: int = setting(
        "managedLedgerOffloadAutoTriggerSizeThresholdBytes",
        "-1",
        integer(0, INT64_MAX, or_minus_one=True),
        "Closed ledgers are offloaded unless they lie within a partition's newest this many bytes; -1 not by size.",
    )
    managed_ledger_offload_threshold_in_seconds: int = setting(
        "managedLedgerOffloadThresholdInSeconds",
        "-1",
        integer(0, INT64_MAX, or_minus_one=True),
        "A closed ledger is offloaded this long after its last append; -1 not by age.",
    )
    managed_ledger_offload_deletion_lag_ms: int = setting(
        "managedLedgerOffloadDeletionLagMs",
        "14400000",
        integer(0, INT64_MAX, or_minus_one=True),
        "How long an offloaded ledger keeps its first copy, on disk or on bookies; -1 for ever.",
    )
    managed_ledger_offload_cache_size_mb: int = setting(
        "managedLedgerOffloadCacheSizeMB",
        "64",
        integer(1),
        "Memory for what is read from S3, shared by all partitions.",
    )
    s3_managed_ledger_offload_bucket: str = setting(
        "s3ManagedLedgerOffloadBucket", "", values.bucket_name, "The bucket, which must exist. Clusters may share one."
    )
    s3_managed_ledger_offload_region: str = setting(
        "s3ManagedLedgerOffloadRegion", "", values.region_name, "Its region. Empty means `AWS_REGION`, or `us-east-1`."
    )
    s3_managed_ledger_offload_service_endpoint: str = setting(
        "s3ManagedLedgerOffloadServiceEndpoint", "", values.endpoint_url, "The URL of an S3 server other than Amazon's."
    )
    s3_managed_ledger_offload_credential_id: str = setting(
        "s3ManagedLedgerOffloadCredentialId",
        "",
        values.access_key_id,
        "The access key's id. Empty means the `AWS_` variables, or else the machine's role.",
    )
    s3_managed_ledger_offload_credential_secret: str = setting(
        "s3ManagedLedgerOffloadCredentialSecret", "", values.Secret, "That key's secret."
    )
    s3_managed_ledger_offload_read_buffer_size_in_bytes: int = setting(
        "s3ManagedLedgerOffloadReadBufferSizeInBytes",
        "1048576",
        integer(1024, 2**26),
        "How much one request reads from S3.",
    )
    s3_managed_ledger_offload_max_block_size_in_bytes: int = setting(
        "s3ManagedLedgerOffloadMaxBlockSizeInBytes",
        "16777216",
        integer(1024, 2**30),
        "How much of a ledger one object holds. An upload keeps one such block in memory.",
    )
