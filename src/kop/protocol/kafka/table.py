"""Every API that is served. Dispatch, version checks and ApiVersions all derive from this table."""

from kop.protocol.kafka.api import Api
from kop.protocol.kafka.apis import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    api_versions,
    create_partitions,
    create_topics,
    delete_groups,
    delete_topics,
    describe_cluster,
    describe_groups,
    describe_producers,
    describe_transactions,
    end_txn,
    fetch,
    find_coordinator,
    heartbeat,
    init_producer_id,
    join_group,
    leave_group,
    list_groups,
    list_offsets,
    list_transactions,
    metadata,
    offset_commit,
    offset_fetch,
    offset_for_leader_epoch,
    produce,
    sync_group,
    txn_offset_commit,
)


def _versions(lowest: int, highest: int) -> range:
    return range(lowest, highest + 1)


APIS = (
    Api(produce.MESSAGES, _versions(3, 13), begin=produce.ProduceExchange),
    Api(fetch.MESSAGES, _versions(4, 18), begin=fetch.FetchExchange),
    Api(list_offsets.MESSAGES, _versions(1, 11), list_offsets.handle),
    Api(metadata.MESSAGES, _versions(0, 13), metadata.handle),
    Api(offset_commit.MESSAGES, _versions(2, 10), offset_commit.handle),
    Api(offset_fetch.MESSAGES, _versions(1, 10), offset_fetch.handle),
    Api(find_coordinator.MESSAGES, _versions(0, 6), find_coordinator.handle),
    Api(join_group.MESSAGES, _versions(0, 9), join_group.handle),
    Api(heartbeat.MESSAGES, _versions(0, 4), heartbeat.handle),
    Api(leave_group.MESSAGES, _versions(0, 5), leave_group.handle),
    Api(sync_group.MESSAGES, _versions(0, 5), sync_group.handle),
    Api(describe_groups.MESSAGES, _versions(0, 6), describe_groups.handle),
    Api(list_groups.MESSAGES, _versions(0, 5), list_groups.handle),
    Api(api_versions.MESSAGES, _versions(0, 5), api_versions.handle),
    Api(create_topics.MESSAGES, _versions(2, 7), create_topics.handle),
    Api(delete_topics.MESSAGES, _versions(1, 6), delete_topics.handle),
    Api(init_producer_id.MESSAGES, _versions(0, 5), init_producer_id.handle),
    Api(offset_for_leader_epoch.MESSAGES, _versions(2, 4), offset_for_leader_epoch.handle),
    Api(add_partitions_to_txn.MESSAGES, _versions(0, 5), add_partitions_to_txn.handle),
    Api(add_offsets_to_txn.MESSAGES, _versions(0, 4), add_offsets_to_txn.handle),
    Api(end_txn.MESSAGES, _versions(0, 5), end_txn.handle),
    Api(txn_offset_commit.MESSAGES, _versions(0, 6), txn_offset_commit.handle),
    Api(describe_producers.MESSAGES, _versions(0, 0), describe_producers.handle),
    Api(describe_transactions.MESSAGES, _versions(0, 0), describe_transactions.handle),
    Api(list_transactions.MESSAGES, _versions(0, 2), list_transactions.handle),
    Api(create_partitions.MESSAGES, _versions(0, 3), create_partitions.handle),
    Api(delete_groups.MESSAGES, _versions(0, 3), delete_groups.handle),
    Api(describe_cluster.MESSAGES, _versions(0, 2), describe_cluster.handle),
)
