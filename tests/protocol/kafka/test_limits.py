"""What one client can make the broker hold."""

import contextlib
import gc
import socket
import tracemalloc

import pytest

import kop
from kop.protocol.connections import MAX_HELD_BYTES
from kop.protocol.kafka import fetch_sessions
from kop.protocol.kafka.fetch_pass import MAX_FETCH_BYTES
from tests.support.admin import delete_records
from tests.support.batches import batch
from tests.support.client import (
    MEBIBYTE,
    Client,
    Topic,
    fetch_topic,
    fetched,
    fetched_partitions,
    produce_fields,
    produced,
)
from tests.support.error_codes import Error
from tests.support.polling import eventually
from tests.support.transactional import Transactor, committed_values
from tests.support.wire import request_frame


@contextlib.contextmanager
def broker_and_client(**settings):
    with kop.Broker(**settings) as broker, connect(broker) as client:
        yield broker, client


def connect(broker):
    return Client(broker.listeners["kafka"][0].port)


def send_until_blocked(connection, frame, most_bytes):
    """Returns how many bytes the broker and the kernel took before they took no more."""
    connection.socket.settimeout(1)
    frames, sent = frame * (MEBIBYTE // len(frame) + 1), 0
    with contextlib.suppress(TimeoutError):
        while sent < most_bytes:
            sent += connection.socket.send(memoryview(frames)[sent % len(frames) :])
    return sent


def test_a_client_that_never_reads_is_paused_and_holds_one_response():
    with broker_and_client() as (broker, client), connect(broker) as deaf:
        topic = client.create_topic()
        client.append(topic, *[batch(bytes(MEBIBYTE))] * 4)
        request = request_frame("Fetch", 12, topics=[fetch_topic(topic, {0: 0}, 8 * MEBIBYTE)])
        tracemalloc.start()
        try:
            sent = send_until_blocked(deaf, request, 200 * MEBIBYTE)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert sent < 64 * MEBIBYTE
        assert peak < 32 * MEBIBYTE
        assert client.append(topic, batch()) == 4


def test_a_flood_behind_an_unanswered_request_is_paused():
    with broker_and_client(journalSyncData=False) as (broker, client), connect(broker) as flooder:
        idle, topic = client.create_topic(), client.create_topic()
        flooder.send("Fetch", 12, topics=[fetch_topic(idle, {0: 0})], min_bytes=1, max_wait_ms=600_000)
        request = request_frame("Produce", 12, **produce_fields(topic, {0: batch(bytes(MEBIBYTE))}))
        assert send_until_blocked(flooder, request, 200 * MEBIBYTE) < 100 * MEBIBYTE
        limit = MAX_HELD_BYTES // MEBIBYTE
        assert eventually(lambda: client.offset_range(topic)[1], lambda end: end >= limit) == limit
        client.append(idle, batch())
        assert eventually(lambda: client.offset_range(topic)[1] > limit)


def test_waits_on_one_connection_overlap_up_to_max_queued_requests():
    with broker_and_client(maxQueuedRequests=3) as (broker, client), connect(broker) as pipelining:
        idle, topic = client.create_topic(), client.create_topic()
        pipelining.send("Fetch", 12, topics=[fetch_topic(idle, {0: 0})], min_bytes=1, max_wait_ms=600_000)
        for _ in range(5):
            pipelining.send("Produce", 12, **produce_fields(topic, {0: batch()}))
        assert eventually(lambda: client.offset_range(topic)[1], lambda end: end >= 2) == 2
        client.append(idle, batch())
        assert fetched(pipelining.receive()).high_watermark == 1
        assert [produced(pipelining.receive()).base_offset for _ in range(5)] == [0, 1, 2, 3, 4]


def test_a_fetch_response_has_a_limit_of_the_brokers_own():
    with broker_and_client(journalSyncData=False) as (_, client):
        topic = client.create_topic(5)
        for partition in range(5):
            client.append(topic, batch(bytes(MAX_FETCH_BYTES // 3)), partition=partition)
        reply = client.call("Fetch", 12, topics=[fetch_topic(topic, dict.fromkeys(range(5), 0), 2**31 - 1)])
        assert 0 < sum(len(result.records) for result in fetched_partitions(reply).values()) <= MAX_FETCH_BYTES


def test_without_room_for_a_session_a_fetch_is_served_without_one(monkeypatch):
    monkeypatch.setattr(fetch_sessions, "MAX_SESSIONS", 2)
    with broker_and_client() as (_, client):
        topics = [fetch_topic(client.create_topic(), {0: 0})]
        replies = [client.call("Fetch", 12, topics=topics, session_epoch=0) for _ in range(3)]
        assert [(bool(reply.session_id), fetched(reply).error_code) for reply in replies] == [
            (True, 0),
            (True, 0),
            (False, 0),
        ]


def test_connections_past_the_limit_are_turned_away_until_one_closes():
    with broker_and_client(maxConnections=2) as (broker, client):
        assert client.metadata().brokers
        with connect(broker) as second:
            assert second.metadata().brokers
            with connect(broker) as third:
                assert third.is_closed_by_broker()

        def is_served():
            with connect(broker) as another, contextlib.suppress(ConnectionError):
                return another.metadata().brokers

        assert eventually(is_served)


def test_an_idle_connection_is_closed():
    with broker_and_client(connectionMaxIdleMs=100) as (_, client):
        assert client.is_closed_by_broker()


def test_a_batch_that_inflates_past_the_limit_is_refused():
    with broker_and_client(maxInflatedBatchSize=100_000) as (_, client):
        topic = client.create_topic()
        refusal = client.produce(topic, batch(bytes(200_000), codec="zstd"))
        assert (refusal.error_code, refusal.base_offset) == (Error.MESSAGE_TOO_LARGE, -1)
        assert "maxInflatedBatchSize" in refusal.error_message
        assert client.append(topic, batch(bytes(90_000), codec="zstd")) == 0


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x7f\xff\xff\xff", "more than maxRequestSize"),
        (b"\xff\xff\xff\xff", "cannot have -1 bytes"),
        (b"\0\0\0\x0a\x03\xe7" + bytes(8), "API key 999"),
        (b"\0\0\0\x0e\0\x03\0\x01" + bytes(6) + b"\x7f\0\0\0", "exceeds the 0 bytes"),
        (b"\0\0\0\x64" + bytes(20), "ended 24 bytes into a request"),
    ],
)
def test_a_bad_frame_costs_one_log_line(kop_broker, caplog, data, reason):
    with connect(kop_broker) as bad:
        bad.socket.sendall(data)
        bad.socket.shutdown(socket.SHUT_WR)
        assert bad.is_closed_by_broker()
    kop_broker.stop()
    (line,) = [
        record
        for record in caplog.records
        if record.levelname in ("WARNING", "ERROR") and "127.0.0.1" in record.message
    ]
    assert reason in line.message
    assert line.exc_info is None


def test_stopping_answers_a_waiting_fetch(kop_broker):
    with connect(kop_broker) as client, connect(kop_broker) as observer:
        idle, topic = client.create_topic(), client.create_topic()
        client.send("Fetch", 12, topics=[fetch_topic(idle, {0: 0})], min_bytes=1, max_wait_ms=600_000)
        client.send("Produce", 12, **produce_fields(topic, {0: batch()}))
        eventually(lambda: observer.offset_range(topic) == (0, 1))
        kop_broker.stop()
        assert (fetched(client.receive()).error_code, produced(client.receive()).error_code) == (Error.NONE, Error.NONE)


def test_topics_without_partitions_count_against_a_connections_memory():
    with broker_and_client() as (broker, client), connect(broker) as flooder:
        idle, topic = client.create_topic(), client.create_topic()
        flooder.send("Fetch", 12, topics=[fetch_topic(idle, {0: 0})], min_bytes=1, max_wait_ms=600_000)
        fields = produce_fields(topic, {0: batch()})
        fields["topic_data"] += [{"name": "", "partition_data": []}] * 40_000
        flooder.socket.sendall(request_frame("Produce", 12, **fields) * 4)
        assert eventually(lambda: client.offset_range(topic)[1], lambda end: end >= 2) == 2
        assert client.offset_range(topic) == (0, 2)
        client.append(idle, batch())
        assert eventually(lambda: client.offset_range(topic)[1] > 2)


def test_a_session_keeps_no_overlong_name(kop_broker):
    with connect(kop_broker) as client:
        usual, overlong = ([fetch_topic(Topic(name), {0: 0})] for name in ("t", "t" * 30_000))
        assert client.call("Fetch", 12, topics=overlong, session_epoch=0).session_id == 0
        session_id = client.call("Fetch", 12, topics=usual, session_epoch=0).session_id
        grown = client.call("Fetch", 12, topics=overlong, session_id=session_id, session_epoch=1)
        assert grown.error_code == Error.FETCH_SESSION_ID_NOT_FOUND


def test_an_offset_that_is_asked_for_many_times_is_given_once(kop_broker):
    with connect(kop_broker) as client:
        topics = [{"name": client.create_topic().name, "partition_indexes": [0] * 1000}] * 3
        groups = [{"group_id": "g", "topics": topics}, {"group_id": "g", "topics": topics[:1]}]
        reply = client.call("OffsetFetch", 8, groups=groups)
        assert sum(len(topic.partitions) for group in reply.groups for topic in group.topics) == 1


def test_megabytes_of_strings_close_the_connection(kop_broker):
    with connect(kop_broker) as client:
        client.send("DescribeGroups", 5, groups=[f"{number:032000}" for number in range(250)])
        assert client.is_closed_by_broker()


def test_a_partition_that_is_full_of_aborted_transactions_takes_no_new_one_until_some_are_deleted():
    with broker_and_client(maxAbortedTransactionsPerPartition=2, journalSyncData=False) as (_, client):
        topic = client.create_topic()
        aborter, begun = Transactor(client).start(), Transactor(client).start()
        begun.write(topic, b"before")
        for _ in range(2):
            aborter.write(topic, b"doomed")
            aborter.abort()
        assert aborter.add_partition(topic) == Error.NONE
        assert aborter.produce(topic, b"refused") == Error.POLICY_VIOLATION
        begun.write(topic, b"after")
        begun.commit()
        client.append(topic, batch(b"plain"))
        assert committed_values(client, topic) == [b"before", b"after", b"plain"]
        assert delete_records(client, topic, 3) == (Error.NONE, 3)
        assert aborter.produce(topic, b"taken") == Error.NONE


def test_a_closed_connection_gives_its_buffer_back_without_the_garbage_collector():
    with broker_and_client(journalSyncData=False) as (broker, client):
        topic, large = client.create_topic(), batch(bytes(MEBIBYTE))
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(10):
                with connect(broker) as brief:
                    brief.append(topic, large)
            eventually(lambda: tracemalloc.get_traced_memory()[0], lambda held: held < 5 * MEBIBYTE, timeout_s=10)
        finally:
            tracemalloc.stop()
            gc.enable()
