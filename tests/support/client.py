"""The everyday topic and log requests, in short. Each is the plain request, and takes any of its fields."""

import uuid
from typing import NamedTuple

from tests.support.batches import read_records
from tests.support.error_codes import Error
from tests.support.polling import eventually
from tests.support.wire import Connection

LATEST = -1
EARLIEST = -2
MEBIBYTE = 1 << 20


class Topic(NamedTuple):
    """Requests carry both fields, and their version decides which is written."""

    name: str
    id: uuid.UUID | None = None


def unique_name(prefix="t"):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def missing_topic():
    return Topic(unique_name("missing"), uuid.uuid4())


def only(items):
    assert len(items) == 1, items
    return items[0]


def new_topic(name, partitions=1, replication_factor=1, **fields):
    return dict(name=name, num_partitions=partitions, replication_factor=replication_factor, **fields)


def produce_fields(topic, batches, acks=-1):
    """`batches` maps partitions to their bytes."""
    partitions = [{"index": index, "records": records} for index, records in batches.items()]
    data = {"name": topic.name, "topic_id": topic.id, "partition_data": partitions}
    return {"acks": acks, "timeout_ms": 30_000, "topic_data": [data]}


def produced(reply):
    """The result of a Produce to one partition."""
    return only(only(reply.responses).partition_responses)


def fetch_topic(topic, offsets, partition_max_bytes=MEBIBYTE, **fields):
    """`offsets` maps partitions to where their reads start."""
    partitions = [
        dict(partition=index, fetch_offset=offset, partition_max_bytes=partition_max_bytes, **fields)
        for index, offset in offsets.items()
    ]
    return {"topic": topic.name, "topic_id": topic.id, "partitions": partitions}


def fetched(reply):
    """The result of a Fetch from one partition."""
    assert reply.error_code == Error.NONE
    return only(only(reply.responses).partitions)


def fetched_partitions(reply):
    """The results of a Fetch from one topic, by partition."""
    assert reply.error_code == Error.NONE
    return {result.partition_index: result for topic in reply.responses for result in topic.partitions}


class Client(Connection):
    def create_topics(self, *topics, version=7, **fields):
        return self.call("CreateTopics", version, topics=topics, **fields).topics

    def create_topic(self, partitions=1, name=None):
        """A topic that is ready for use."""
        created = only(self.create_topics(new_topic(name or unique_name(), partitions)))
        assert created.error_code == Error.NONE, created
        topic = Topic(created.name, created.topic_id)
        self.wait_for_leaders(topic, partitions)
        return topic

    def wait_for_leaders(self, topic, partitions=1):
        """Kafka answers before the partitions it has created, or is loading, have a leader."""
        queries = [{"partition_index": index, "timestamp": LATEST} for index in range(partitions)]

        def errors():
            reply = self.call("ListOffsets", 7, replica_id=-1, topics=[{"name": topic.name, "partitions": queries}])
            return {result.error_code for result in only(reply.topics).partitions}

        eventually(errors, lambda found: found == {Error.NONE}, timeout_s=90)

    def delete_topic(self, topic):
        reply = self.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
        assert only(reply.responses).error_code == Error.NONE
        eventually(lambda: self.list_offset(topic, LATEST).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION)

    def metadata(self, *names, version=12, allow_auto_topic_creation=False, **fields):
        topics = [{"name": name} for name in names]
        return self.call(
            "Metadata", version, topics=topics, allow_auto_topic_creation=allow_auto_topic_creation, **fields
        )

    def describe_topic(self, name, **fields):
        return only(self.metadata(name, **fields).topics)

    def leader_epoch(self, topic):
        return self.describe_topic(topic.name).partitions[0].leader_epoch

    def node_id(self):
        return only(self.metadata().brokers).node_id

    def produce(self, topic, records, partition=0, version=12, acks=-1):
        return produced(self.call("Produce", version, **produce_fields(topic, {partition: records}, acks)))

    def append(self, topic, *batches, partition=0):
        """Produces batches that must be accepted, and returns the base offset of the last."""
        results = [self.produce(topic, records, partition) for records in batches]
        assert all(result.error_code == Error.NONE for result in results), results
        return results[-1].base_offset

    def fetch(self, topic, offset=0, partition=0, version=12, **partition_fields):
        topics = [fetch_topic(topic, {partition: offset}, **partition_fields)]
        return fetched(self.call("Fetch", version, topics=topics))

    def read_all(self, topic, offset=0, partition=0):
        """Every record from `offset` to the end of the log. Each fetch must make progress."""
        records = []
        while True:
            result = self.fetch(topic, offset, partition)
            assert result.error_code == Error.NONE
            if offset == result.high_watermark:
                return records
            found = [record for record in read_records(result.records) if record.offset >= offset]
            assert found, f"nothing at offset {offset}, though the log ends at {result.high_watermark}"
            records += found
            offset = found[-1].offset + 1

    def read_values(self, topic, offset=0, partition=0):
        return [record.value for record in self.read_all(topic, offset, partition)]

    def list_offset(self, topic, timestamp, partition=0, version=11, isolation_level=0, **partition_fields):
        query = dict(partition_index=partition, timestamp=timestamp, **partition_fields)
        topics = [{"name": topic.name, "partitions": [query]}]
        reply = self.call(
            "ListOffsets", version, replica_id=-1, isolation_level=isolation_level, topics=topics, timeout_ms=30_000
        )
        return only(only(reply.topics).partitions)

    def offset_range(self, topic, partition=0):
        """The log's start and end offsets."""
        results = [self.list_offset(topic, edge, partition) for edge in (EARLIEST, LATEST)]
        assert all(result.error_code == Error.NONE for result in results), results
        return tuple(result.offset for result in results)

    def epoch_end(self, topic, leader_epoch, current_leader_epoch=-1, partition=0, version=4):
        query = {"partition": partition, "leader_epoch": leader_epoch, "current_leader_epoch": current_leader_epoch}
        topics = [{"topic": topic.name, "partitions": [query]}]
        return only(only(self.call("OffsetForLeaderEpoch", version, replica_id=-1, topics=topics).topics).partitions)

    def init_producer(self, version=4, transactional_id=None, **fields):
        """Asks again while Kafka waits for a block of producer ids."""
        fields = {"transactional_id": transactional_id, "transaction_timeout_ms": 60_000} | fields
        return eventually(
            lambda: self.call("InitProducerId", version, **fields),
            lambda reply: reply.error_code != Error.COORDINATOR_LOAD_IN_PROGRESS,
        )
