"""Settings of transactions, groups and subscriptions."""

from dataclasses import dataclass

from kop.config.spec import setting
from kop.config.values import INT64_MAX, boolean, decimal, integer


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class ConsumptionSettings:
    enable_transaction_coordinator: bool = setting(
        "enableTransactionCoordinator",
        "true",
        boolean,
        "Whether producers may use transactions. `kafkaTransactionCoordinatorEnabled` is the same setting.",
    )
    kafka_transaction_max_timeout_ms: int = setting(
        "kafkaTransactionMaxTimeoutMs", "900000", integer(1), "The longest timeout that a transaction may ask for."
    )
    kafka_transactional_id_expiration_ms: int = setting(
        "kafkaTransactionalIdExpirationMs",
        "604800000",
        integer(1, INT64_MAX),
        "A transactional id is forgotten after this long without a transaction.",
    )
    max_aborted_transactions_per_partition: int = setting(
        "maxAbortedTransactionsPerPartition",
        "500000",
        integer(1),
        "A partition takes no new transaction while its log holds this many aborted ones.",
    )

    group_min_session_timeout_ms: int = setting(
        "groupMinSessionTimeoutMs", "6000", integer(0), "Shortest session timeout that a member may ask for."
    )
    group_max_session_timeout_ms: int = setting(
        "groupMaxSessionTimeoutMs", "1800000", integer(1), "Longest session timeout that a member may ask for."
    )
    group_initial_rebalance_delay_ms: int = setting(
        "groupInitialRebalanceDelayMs", "3000", integer(0), "How long an empty group waits for more members."
    )
    group_consumer_session_timeout_ms: int = setting(
        "groupConsumerSessionTimeoutMs", "45000", integer(1), "Session timeout with `group.protocol=consumer`."
    )
    group_consumer_heartbeat_interval_ms: int = setting(
        "groupConsumerHeartbeatIntervalMs", "5000", integer(1), "Heartbeat interval with `group.protocol=consumer`."
    )
    group_consumer_assignment_interval_ms: int = setting(
        "groupConsumerAssignmentIntervalMs", "1000", integer(0), "Least time between two assignments of such a group."
    )
    group_max_size: int = setting("groupMaxSize", "10000", integer(1), "Most members in one group.")
    max_groups: int = setting("maxGroups", "100000", integer(1), "Most groups in the whole broker.")
    offsets_topic_num_partitions: int = setting(
        "offsetsTopicNumPartitions", "8", integer(1), "Partitions of `__consumer_offsets` when it is first created."
    )
    offsets_retention_minutes: float = setting(
        "offsetsRetentionMinutes", "10080", decimal(), "How long a committed offset is kept once it is out of use."
    )
    offsets_retention_check_interval_ms: int = setting(
        "offsetsRetentionCheckIntervalMs", "600000", integer(1), "How often expired offsets and groups are removed."
    )
    offset_metadata_max_size: int = setting(
        "offsetMetadataMaxSize", "4096", integer(0), "Longest metadata in an offset commit."
    )

    max_subscriptions_per_topic: int = setting(
        "maxSubscriptionsPerTopic", "10000", integer(0), "Most subscriptions and readers on a partition; 0 no limit."
    )
    max_consumers_per_topic: int = setting(
        "maxConsumersPerTopic", "10000", integer(0), "Most Pulsar consumers on a partition; 0 no limit."
    )
    max_consumers_per_subscription: int = setting(
        "maxConsumersPerSubscription", "1000", integer(0), "Most of them on one subscription; 0 no limit."
    )
    max_unacked_messages_per_subscription: int = setting(
        "maxUnackedMessagesPerSubscription",
        "200000",
        integer(1),
        "A Shared or Key_Shared subscription pauses while this many messages are unacknowledged on a partition.",
    )
    max_unacked_messages_per_consumer: int = setting(
        "maxUnackedMessagesPerConsumer",
        "50000",
        integer(0),
        "The same for one of its consumers; 0 no limit of its own.",
    )
    managed_ledger_max_unacked_ranges_to_persist: int = setting(
        "managedLedgerMaxUnackedRangesToPersist",
        "50000",
        integer(0),
        "Most acknowledged ranges that a cursor stores. Messages in further ones come again after a restart.",
    )
