"""A transactional producer made of plain requests, and a `read_committed` reader."""

from tests.support.batches import CONTROL, TRANSACTIONAL, batch, read_batches
from tests.support.client import LATEST, fetch_topic, fetched, only, produce_fields, produced, unique_name
from tests.support.error_codes import Error
from tests.support.group_client import commit_topic
from tests.support.polling import eventually

_NOT_READY = (Error.COORDINATOR_LOAD_IN_PROGRESS, Error.COORDINATOR_NOT_AVAILABLE, Error.NOT_COORDINATOR)
_ABORT_KEY = bytes(4)


class Transactor:
    """Speaks the classic flow, or with `v2` that of KIP-890. A `copy.copy` of it makes the requests of its past self.

    Methods named for a request return its error code. `write`, `hold_offset`, `commit` and `abort` must succeed.
    """

    def __init__(self, client, v2=False, transactional_id=None, timeout_ms=120_000):
        self.client = client
        self.v2 = v2
        self.name = transactional_id or unique_name("transactor")
        self.timeout_ms = timeout_ms
        self.id = self.epoch = -1
        self._sequences = {}

    @property
    def identity(self):
        return self.id, self.epoch

    def start(self, version=5):
        assert self.init(version) == Error.NONE
        return self

    def init(self, version=5, **fields):
        """Presents the id and epoch that it has, if any, and asks again for as long as clients do."""
        fields = self._fields() | {"transaction_timeout_ms": self.timeout_ms} | fields
        eventually(lambda: self.client.call("FindCoordinator", 2, key=self.name, key_type=1).error_code == Error.NONE)
        reply = eventually(
            lambda: self.client.call("InitProducerId", version, **fields),
            lambda reply: reply.error_code not in (*_NOT_READY, Error.CONCURRENT_TRANSACTIONS),
        )
        if reply.error_code == Error.NONE:
            self.id, self.epoch = reply.producer_id, reply.producer_epoch
        return reply.error_code

    def add_partitions(self, wanted, version=3, verify_only=False):
        """`wanted` maps topics to partitions. Returns the error code of each topic name and partition."""
        fields = self._fields() | {"topics": [{"name": topic.name, "partitions": at} for topic, at in wanted.items()]}
        if version < 4:
            fields = {f"v3_and_below_{name}": value for name, value in fields.items()}
            topics = self.client.call("AddPartitionsToTxn", version, **fields).results_by_topic_v3_and_below
        else:
            reply = self.client.call(
                "AddPartitionsToTxn", version, transactions=[fields | {"verify_only": verify_only}]
            )
            topics = only(reply.results_by_transaction).topic_results
        return {
            (topic.name, each.partition_index): each.partition_error_code
            for topic in topics
            for each in topic.results_by_partition
        }

    def add_partition(self, topic, partition=0, **options):
        return self.add_partitions({topic: [partition]}, **options)[topic.name, partition]

    def add_offsets(self, group, version=3):
        return self.client.call("AddOffsetsToTxn", version, group_id=group, **self._fields()).error_code

    def produce(self, topic, *records, partition=0, version=None, sequence=None, flags=TRANSACTIONAL):
        key = (self.identity, topic, partition)
        sequence = self._sequences.get(key, 0) if sequence is None else sequence
        fields = produce_fields(topic, {partition: batch(*records, flags=flags, producer=(*self.identity, sequence))})
        version = (12 if self.v2 else 11) if version is None else version
        error = produced(self.client.call("Produce", version, transactional_id=self.name, **fields)).error_code
        if error == Error.NONE:
            self._sequences[key] = sequence + max(len(records), 1)
        return error

    def commit_offsets(self, group, topics, version=None, **fields):
        version = (5 if self.v2 else 4) if version is None else version
        reply = self.client.call("TxnOffsetCommit", version, group_id=group, topics=topics, **self._fields() | fields)
        return [each.error_code for topic in reply.topics for each in topic.partitions]

    def commit_offset(self, group, topic, offset, partition=0, **options):
        return only(self.commit_offsets(group, [commit_topic(topic, {partition: offset})], **options))

    def end(self, commit, version=None):
        version = (5 if self.v2 else 4) if version is None else version
        reply = self.client.call("EndTxn", version, committed=commit, **self._fields())
        if reply.error_code == Error.NONE and version >= 5:
            self.id, self.epoch = reply.producer_id, reply.producer_epoch
        return reply.error_code

    def write(self, topic, *records, partition=0):
        assert self.v2 or self.add_partition(topic, partition) == Error.NONE
        assert self.produce(topic, *records, partition=partition) == Error.NONE

    def hold_offset(self, group, topic, offset, partition=0):
        assert self.v2 or self.add_offsets(group) == Error.NONE
        assert self.commit_offset(group, topic, offset, partition) == Error.NONE

    def commit(self, version=None):
        assert self.end(True, version) == Error.NONE
        self.wait_for("CompleteCommit")

    def abort(self, version=None):
        assert self.end(False, version) == Error.NONE
        self.wait_for("CompleteAbort")

    def describe(self):
        return only(self.client.call("DescribeTransactions", 0, transactional_ids=[self.name]).transaction_states)

    def wait_for(self, state):
        """Kafka answers EndTxn before it writes the markers."""
        return eventually(self.describe, lambda found: found.transaction_state == state)

    def _fields(self):
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}


def fetch_committed(client, topic, offset=0, partition=0, version=12, **partition_fields):
    topics = [fetch_topic(topic, {partition: offset}, **partition_fields)]
    return fetched(client.call("Fetch", version, isolation_level=1, topics=topics))


def aborted_in(result):
    return sorted((each.producer_id, each.first_offset) for each in result.aborted_transactions)


def stable_offset(client, topic, partition=0):
    result = client.list_offset(topic, LATEST, partition, isolation_level=1)
    assert result.error_code == Error.NONE
    return result.offset


def committed_values(client, topic, offset=0, partition=0):
    """What a `read_committed` consumer hands to its application."""
    values = []
    while True:
        result = fetch_committed(client, topic, offset, partition)
        assert result.error_code == Error.NONE
        batches, aborted = read_batches(result.records), aborted_in(result)
        if not batches:
            assert offset >= result.last_stable_offset
            return values
        for each in batches:
            begun = [(who, first) for who, first in aborted if who == each.producer[0] and first <= each.base_offset]
            if each.attributes & CONTROL:
                if only(each.records).key == _ABORT_KEY:
                    aborted = [other for other in aborted if other not in begun]
            elif not (begun and each.attributes & TRANSACTIONAL):
                values += [record.value for record in each.records if record.offset >= offset]
        offset = batches[-1].records[-1].offset + 1
