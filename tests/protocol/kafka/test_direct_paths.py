"""The busiest APIs read and write their own bytes. These tests hold them equal to kafka-python's structs."""

import uuid
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kop.coordinator.machine import Refusal
from kop.coordinator.transactions.state import ProducerEpoch
from kop.protocol.kafka.apis import end_txn, fetch, offset_commit, produce, txn_offset_commit
from kop.protocol.kafka.commit_wire import CommitRequest
from kop.protocol.kafka.error_codes import ErrorCode
from kop.protocol.kafka.fetch_wire import FetchRequest, PartitionResult
from kop.protocol.kafka.produce_wire import ProduceRequest
from tests.protocol.kafka.messages import messages, wire_of

codes, offsets = st.integers(-1, 130), st.integers(-1, 2**63 - 1)


def draw_request(data, api, parser, version):
    request = data.draw(messages(api.Request, version))
    wire = wire_of(api, version, api.encode(request, version))
    parsed = parser(wire, version)
    assert wire.reader.position == wire.reader.end
    return request, parsed


def named(name_or_id, name_field):
    return {name_field: name_or_id} if isinstance(name_or_id, str) else {"topic_id": uuid.UUID(bytes=name_or_id)}


@pytest.mark.parametrize("version", range(3, 14))
@settings(max_examples=20)
@given(data=st.data())
def test_produce(version, data):
    request, parsed = draw_request(data, produce.MESSAGES, ProduceRequest, version)
    assert (parsed.transactional_id, parsed.acks) == (request.transactional_id, request.acks)
    assert [(topic, [(each.index, each.records) for each in writes]) for topic, writes in parsed.topics] == [
        (topic.topic_id.bytes if version >= 13 else topic.name, [(p.index, p.records) for p in topic.partition_data])
        for topic in request.topic_data
    ]

    topic_class, topics = produce.MESSAGES.Response.TopicProduceResponse, []
    for name_or_id, writes in parsed.topics:
        partitions = []
        for write in writes:
            strategies = {
                "error_code": codes,
                "base_offset": offsets,
                "log_append_time_ms": offsets,
                "log_start_offset": offsets,
            }
            fields = data.draw(st.fixed_dictionaries({**strategies, "error_message": st.none() | st.text()}))
            fields["record_errors"] = data.draw(st.lists(st.tuples(st.integers(0, 99), st.text()), max_size=2))
            for name, value in fields.items():
                setattr(write, name, value)
            partitions.append(topic_class.PartitionProduceResponse(index=write.index, **fields))
        topics.append(topic_class(partition_responses=partitions, **named(name_or_id, "name")))
    assert parsed.encode_response() == produce.MESSAGES.encode(produce.MESSAGES.Response(responses=topics), version)


@pytest.mark.parametrize("version", range(4, 19))
@settings(max_examples=20)
@given(data=st.data())
def test_fetch(version, data):
    request, parsed = draw_request(data, fetch.MESSAGES, FetchRequest, version)

    def key(topic):
        return topic.topic_id.bytes if version >= 13 else topic.topic

    for name in ("max_wait_ms", "min_bytes", "max_bytes", "isolation_level", "session_id", "session_epoch"):
        assert getattr(parsed, name) == getattr(request, name)
    assert parsed.forgotten == [
        (key(topic), index) for topic in request.forgotten_topics_data for index in topic.partitions
    ]
    assert [
        (r.topic, r.index, r.current_leader_epoch, r.offset, r.last_fetched_epoch, r.max_bytes) for r in parsed.reads
    ] == [
        (key(topic), p.partition, p.current_leader_epoch, p.fetch_offset, p.last_fetched_epoch, p.partition_max_bytes)
        for topic in request.topics
        for p in topic.partitions
    ]

    topic_class, topics, results = fetch.MESSAGES.Response.FetchableTopicResponse, [], []
    for read in parsed.reads:
        if not results or results[-1].read.topic != read.topic:
            topics.append(topic_class(partitions=[], **named(read.topic, "topic")))
        result, expected = draw_result(data, read, parsed, topic_class.PartitionData)
        results.append(result)
        topics[-1].partitions.append(expected)
    code, session_id = data.draw(codes), data.draw(st.integers(0, 2**31 - 1))
    response = fetch.MESSAGES.Response(error_code=code, session_id=session_id, responses=topics)
    assert b"".join(parsed.encode_response(code, session_id, results)) == fetch.MESSAGES.encode(response, version)


def draw_result(data, read, parsed, partition_class):
    result = PartitionResult(read)
    result.error_code, result.high_watermark, result.log_start_offset = data.draw(st.tuples(codes, offsets, offsets))
    result.stable_offset = data.draw(offsets)
    result.aborted = data.draw(st.none() | st.lists(st.tuples(offsets, offsets, offsets), max_size=2))
    sizes = data.draw(st.lists(st.sampled_from([1, 200, 20_000]), max_size=3))
    result.batches = [memoryview(bytes([number]) * size) for number, size in enumerate(sizes)]
    result.size = sum(sizes)
    expected = partition_class(
        partition_index=read.index,
        error_code=result.error_code,
        high_watermark=result.high_watermark,
        last_stable_offset=result.stable_offset,
        log_start_offset=result.log_start_offset,
        aborted_transactions=result.aborted and [each[:2] for each in result.aborted],
        records=b"".join(result.batches),
    )
    if parsed.version >= 12 and data.draw(st.booleans()):
        result.diverging_epoch = epoch, end_offset = data.draw(st.tuples(st.integers(0, 2**31 - 1), offsets))
        expected.diverging_epoch = partition_class.EpochEndOffset(epoch=epoch, end_offset=end_offset)
    return result, expected


@pytest.mark.parametrize("version", range(2, 11))
@settings(max_examples=15)
@given(data=st.data())
def test_offset_commit(version, data):
    request, parsed = draw_request(data, offset_commit.MESSAGES, lambda *each: CommitRequest(*each, False), version)
    assert (parsed.generation, parsed.retention_ms) == (
        request.generation_id_or_member_epoch,
        request.retention_time_ms,
    )
    check_commit(data, offset_commit.MESSAGES, version, request, parsed, by_id=version >= 10)


@pytest.mark.parametrize("version", range(7))
@settings(max_examples=15)
@given(data=st.data())
def test_txn_offset_commit(version, data):
    request, parsed = draw_request(data, txn_offset_commit.MESSAGES, lambda *each: CommitRequest(*each, True), version)
    assert (parsed.generation, parsed.retention_ms) == (request.generation_id, -1)
    for name in ("transactional_id", "producer_id", "producer_epoch"):
        assert getattr(parsed, name) == getattr(request, name)
    check_commit(data, txn_offset_commit.MESSAGES, version, request, parsed, by_id=version >= 6)


def check_commit(data, api, version, request, parsed, by_id):
    assert (parsed.group_id, parsed.member_id) == (request.group_id, request.member_id)
    assert parsed.instance_id == request.group_instance_id
    topic_class, topics = getattr(api.Response, f"{api.name}ResponseTopic"), []
    partition_class = getattr(topic_class, f"{api.name}ResponsePartition")
    for (name_or_id, commits), asked in zip(parsed.topics, request.topics, strict=True):
        assert name_or_id == (asked.topic_id.bytes if by_id else asked.name)
        assert [(each.index, each.offset, each.leader_epoch, each.metadata) for each in commits] == [
            (each.partition_index, each.committed_offset, each.committed_leader_epoch, each.committed_metadata or "")
            for each in asked.partitions
        ]
        for each in commits:
            each.error_code = data.draw(codes)
        partitions = [partition_class(partition_index=each.index, error_code=each.error_code) for each in commits]
        topics.append(topic_class(partitions=partitions, **named(name_or_id, "name")))
    assert parsed.encode_response() == api.encode(api.Response(topics=topics), version)


@pytest.mark.parametrize("version", range(6))
@settings(max_examples=10)
@given(data=st.data())
def test_end_txn(version, data):
    api, meter = end_txn.MESSAGES, SimpleNamespace(errors=Counter())
    context = SimpleNamespace(version=version, meter=lambda _messages: meter)
    request, parsed = draw_request(data, api, lambda wire, _: end_txn.EndExchange(None, context, wire), version)
    assert (parsed.transactional_id, parsed.commit) == (request.transactional_id, request.committed)
    assert parsed.producer == (request.producer_id, request.producer_epoch)

    following = ProducerEpoch(data.draw(offsets), data.draw(st.integers(0, 2**15 - 1)))
    ended = api.Response(producer_id=following.id, producer_epoch=following.epoch)
    assert parsed.encode(following) == api.encode(ended, version)
    refused = api.Response(error_code=ErrorCode.INVALID_TXN_STATE)
    assert parsed.encode(Refusal.INVALID_TXN_STATE) == api.encode(refused, version)
    assert meter.errors == {ErrorCode.INVALID_TXN_STATE: 1}
