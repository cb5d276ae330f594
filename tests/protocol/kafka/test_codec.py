import contextlib
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.protocol.api_header import ResponseClassRegistry
from kafka.protocol.data_container import DataContainer

from kop.errors import MalformedError
from kop.protocol.kafka.apis import fetch, metadata, produce
from kop.protocol.kafka.fetch_wire import FetchRequest
from kop.protocol.kafka.produce_wire import ProduceRequest
from kop.protocol.kafka.table import APIS
from kop.protocol.kafka.wire import MAX_ITEMS
from tests.protocol.kafka.messages import messages, wire_of

every_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.messages.name)
DIRECT_PARSERS = {produce.MESSAGES: ProduceRequest, fetch.MESSAGES: FetchRequest}


def parse(api_messages, version, body):
    return DIRECT_PARSERS.get(api_messages, api_messages.decode_request)(wire_of(api_messages, version, body), version)


def draw_body(data, api):
    version = data.draw(st.sampled_from(api.versions))
    return version, bytes(api.messages.encode(data.draw(messages(api.messages.Request, version)), version))


@every_api
@settings(max_examples=25)
@given(data=st.data())
def test_a_whole_request_decodes_and_one_cut_short_does_not(api, data):
    version, body = draw_body(data, api)
    decoded = api.messages.decode_request(wire_of(api.messages, version, body + b"tail"), version)
    assert api.messages.encode(decoded, version) == body
    for size in range(0, len(body), len(body) // 20 + 1):
        with pytest.raises(MalformedError):
            parse(api.messages, version, body[:size])
    for _ in range(10):
        at, noise = data.draw(st.integers(0, len(body))), data.draw(st.binary(min_size=1, max_size=4))
        with contextlib.suppress(MalformedError):  # Any other exception fails the test.
            parse(api.messages, version, body[:at] + noise + body[at + len(noise) :])


@pytest.mark.parametrize(
    ("api_messages", "version", "before_count"),
    [(metadata.MESSAGES, 1, b""), (produce.MESSAGES, 3, b"\xff\xff" + bytes(6)), (fetch.MESSAGES, 4, bytes(17))],
)
@pytest.mark.parametrize(("count", "complaint"), [(2**31 - 1, "exceeds the"), (MAX_ITEMS + 1, "items")])
def test_a_huge_count_is_refused_before_any_allocation(api_messages, version, before_count, count, complaint):
    body = before_count + struct.pack(">i", count) + bytes(8 * MAX_ITEMS)
    tracemalloc.start()
    try:
        with pytest.raises(MalformedError, match=complaint):
            parse(api_messages, version, body)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < MAX_ITEMS


def test_kafka_python_clients_in_the_same_process_keep_their_own_classes():
    registered = ResponseClassRegistry._response_class_registry
    assert {
        registered[api.messages.key].__module__.split(".")[0] for api in APIS if api.messages.key in registered
    } == {"kafka"}


def test_a_reply_is_encoded_without_a_search_for_any_default(monkeypatch):
    topic = metadata.TopicResult(name="t", partitions=[metadata.TopicResult.MetadataResponsePartition()])
    response = metadata.Response(topics=[topic])
    monkeypatch.delattr(DataContainer, "__getattr__")

    decoded = metadata.MESSAGES.decode_response(
        wire_of(metadata.MESSAGES, 12, metadata.MESSAGES.encode(response, 12)), 12
    )

    assert decoded.topics[0].partitions[0].leader_epoch == -1
