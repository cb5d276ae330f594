"""The handshake, framing, and the order of replies."""

import contextlib
import socket
import ssl
import struct

import pytest

from tests.conformance.versions import SERVED, every_version
from tests.support.batches import batch, read_offsets
from tests.support.client import LATEST, fetch_topic, fetched, missing_topic, only, produce_fields, produced
from tests.support.error_codes import Error
from tests.support.polling import eventually
from tests.support.wire import framed, layout, request_frame

SOFTWARE = {"client_software_name": "conformance", "client_software_version": "1.0"}
HTTP_REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
METADATA_V1_HEADER = struct.pack(">hhih", 3, 1, 7, -1)


def tls_hello():
    outgoing = ssl.MemoryBIO()
    session = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost")
    with contextlib.suppress(ssl.SSLWantReadError):
        session.do_handshake()
    return outgoing.read()


def ranges(reply):
    return {api.api_key: (api.min_version, api.max_version) for api in reply.api_keys}


@every_version("ApiVersions")
def test_api_versions_lists_kafkas_range_for_each_api(client, version):
    reply = client.call("ApiVersions", version, **SOFTWARE)
    assert reply.error_code == Error.NONE
    listed = {api: ranges(reply).get(layout(f"{api}Request").api_key) for api in SERVED}
    assert listed == SERVED | {"Produce": (0, 13)}  # Old librdkafka compresses only if it sees Produce 0.


def test_a_newer_api_versions_gets_a_version_0_refusal_on_a_connection_that_stays_open(client):
    client.send("ApiVersions", 99, **SOFTWARE)
    refusal = client.receive(layout_version=0)
    assert refusal.error_code == Error.UNSUPPORTED_VERSION
    assert ranges(refusal) == {18: SERVED["ApiVersions"]}
    assert client.call("ApiVersions", 3, **SOFTWARE).error_code == Error.NONE


@pytest.mark.parametrize("field", SOFTWARE)
@pytest.mark.parametrize("text", ["", "has space", "-leading", "trailing.", "line\n", "é"])
def test_api_versions_refuses_a_malformed_software_name_or_version(client, field, text):
    reply = client.call("ApiVersions", 3, **SOFTWARE | {field: text})
    assert (reply.error_code, reply.api_keys) == (Error.INVALID_REQUEST, [])


def test_api_versions_checks_that_the_client_reached_the_node_it_meant(client):
    cluster, node = client.metadata().cluster_id, client.node_id()

    def error(cluster_id, node_id):
        return client.call("ApiVersions", 5, cluster_id=cluster_id, node_id=node_id, **SOFTWARE).error_code

    assert error(cluster, node) == Error.NONE
    assert [error("another", node), error(cluster, node + 1)] == [Error.REBOOTSTRAP_REQUIRED] * 2
    assert [error(cluster, -1), error(None, node)] == [Error.INVALID_REQUEST] * 2


@pytest.mark.parametrize(
    ("api", "version"),
    [(api, newest + 1) for api, (_, newest) in SERVED.items() if api != "ApiVersions"]
    + [(api, oldest - 1) for api, (oldest, _) in SERVED.items() if oldest > 0],
)
def test_a_version_that_is_not_served_closes_the_connection(client, api, version):
    client.socket.sendall(request_frame(api, version))
    assert client.is_closed_by_broker()


BAD_INPUT = {
    "tls hello": tls_hello(),
    "http request": HTTP_REQUEST,
    "negative size": struct.pack(">i", -1),
    "huge size": struct.pack(">i", 2**31 - 1),
    "empty frame": framed(b""),
    "half a header": framed(METADATA_V1_HEADER[:5]),
    "unknown api": framed(struct.pack(">hhih", 9999, 0, 7, -1)),
    "negative version": framed(struct.pack(">hhihi", 3, -1, 7, -1, 0)),
    "client id past the end": framed(struct.pack(">hhih", 3, 1, 7, 500)),
    "no body": framed(METADATA_V1_HEADER),
    "count past the end": framed(METADATA_V1_HEADER + struct.pack(">i", 2**31 - 1)),
    "string past the end": framed(METADATA_V1_HEADER + struct.pack(">ih", 1, 500) + b"abc"),
    "null for a required string": framed(METADATA_V1_HEADER + struct.pack(">ih", 1, -1)),
    "null for a required array": framed(struct.pack(">hhihi", 15, 0, 7, -1, -1)),
    "endless varint": framed(struct.pack(">hhihb", 3, 12, 7, -1, 0) + b"\xff" * 12),
    "records past the end": framed(request_frame("Produce", 7, **produce_fields(missing_topic(), {0: batch()}))[4:-9]),
}


@pytest.mark.parametrize("kind", BAD_INPUT)
def test_bad_input_closes_its_own_connection_and_no_other(client, connect, kind):
    offender = connect()
    offender.socket.sendall(BAD_INPUT[kind])
    assert offender.is_closed_by_broker()
    assert client.call("ApiVersions", 0).error_code == Error.NONE


@pytest.mark.ours
@pytest.mark.parametrize(("data", "cause"), [(tls_hello(), "TLS"), (HTTP_REQUEST, "HTTP")], ids=["tls", "http"])
def test_another_protocol_is_named_in_one_log_line(broker, client, data, cause):
    logged_before = len(broker.log)
    address = f":{client.socket.getsockname()[1]}"
    client.socket.sendall(data)
    assert client.is_closed_by_broker()
    lines = eventually(lambda: [line for line in broker.log[logged_before:].splitlines() if address in line])
    assert cause in only(lines)
    assert "Traceback" not in broker.log[logged_before:]


def test_a_request_may_arrive_a_byte_at_a_time(client, topic):
    for byte in client.enlist("Produce", 9, **produce_fields(topic, {0: batch(b"slow")})):
        client.socket.sendall(bytes([byte]))
    assert produced(client.receive()).error_code == Error.NONE
    assert client.read_values(topic) == [b"slow"]


def test_a_frame_cut_short_by_a_disconnect_has_no_effect(client, connect, topic):
    quitter = connect()
    quitter.socket.sendall(request_frame("Produce", 9, **produce_fields(topic, {0: batch(b"cut")}))[:-1])
    quitter.socket.shutdown(socket.SHUT_WR)
    assert quitter.is_closed_by_broker()
    assert client.append(topic, batch()) == 0


def test_unknown_tagged_fields_are_ignored(client, topic):
    unknown_tag = b"\x01\x63\x03abc"
    for api, fields in [
        ("Metadata", {"topics": []}),
        ("Produce", produce_fields(topic, {0: batch()})),
        ("Fetch", {"topics": [fetch_topic(topic, {0: 0})]}),
    ]:
        client.socket.sendall(framed(client.enlist(api, 12, **fields)[4:-1] + unknown_tag))
    assert len(client.receive().brokers) == 1
    assert produced(client.receive()).base_offset == 0
    assert read_offsets(fetched(client.receive()).records) == [0]


def test_a_quick_reply_waits_behind_a_slow_one(client, topic):
    client.send("Fetch", 12, max_wait_ms=200, min_bytes=1, topics=[fetch_topic(topic, {0: 0})])
    client.send("ApiVersions", 0)
    assert fetched(client.receive()).error_code == Error.NONE
    assert client.receive().error_code == Error.NONE


def test_a_pipelined_read_sees_the_write_before_it(client, topic):
    latest = [{"name": topic.name, "partitions": [{"partition_index": 0, "timestamp": LATEST}]}]
    client.socket.sendall(
        client.enlist("Produce", 9, **produce_fields(topic, {0: batch(b"a", b"b")}))
        + client.enlist("ListOffsets", 7, replica_id=-1, topics=latest)
        + client.enlist("Fetch", 12, topics=[fetch_topic(topic, {0: 2})])
    )
    assert produced(client.receive()).base_offset == 0
    assert only(only(client.receive().topics).partitions).offset == 2
    assert fetched(client.receive()).error_code == Error.NONE


def test_a_long_pipeline_is_stored_and_answered_in_order(client, topic):
    values = [str(number).encode() for number in range(700)]
    for value in values:
        client.send("Produce", 9, **produce_fields(topic, {0: batch(value)}))
    assert [produced(client.receive()).base_offset for _ in values] == list(range(len(values)))
    assert client.read_values(topic) == values
