"""Frames, and Kafka's requests and responses. An input starts with an API's key and a version."""

from uuid import UUID

from kop.errors import MalformedError
from kop.protocol.inbox import Inbox, StreamingPlaces
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.apis import fetch, produce
from kop.protocol.kafka.connection import FRAMING
from kop.protocol.kafka.dispatch import begin_request
from kop.protocol.kafka.fetch_wire import FetchRequest
from kop.protocol.kafka.produce_wire import ProduceRequest
from kop.protocol.kafka.table import APIS
from tests.fuzz.target import accepted, choose
from tests.protocol.kafka.messages import wire_of

_BY_MESSAGES = {api.messages: api for api in APIS}
_PRODUCE, _FETCH = _BY_MESSAGES[produce.MESSAGES], _BY_MESSAGES[fetch.MESSAGES]
_VALUES = {"bool": True, "float64": 0.5, "uuid": UUID(int=7), "string": "té", "bytes": b"data", "records": b"data"}


def frames(data):
    """However the bytes arrive, they are cut where their sizes say."""
    step, stream = choose((1, 3, 64, 4096), data)
    inbox, found, at = Inbox(FRAMING, 5000, StreamingPlaces()), [], 0
    while at < len(stream):
        space = inbox.space(step == 3)
        piece = stream[at : at + min(step, len(space))]
        space[: len(piece)] = piece
        inbox.received(len(piece))
        at += len(piece)
        found += map(bytes, iter(inbox.next_frame, None))
    assert b"".join(len(frame).to_bytes(4) + frame for frame in found) == stream[: len(stream) - len(inbox)]
    return found


def frame_seeds():
    def stream(*sizes):
        return b"".join(size.to_bytes(4) + bytes([size % 251]) * size for size in sizes)

    return [b"\0" + stream(10, 20), b"\1" + stream(12, 10, 30), b"\2" + stream(10, 300), b"\3" + stream(4000, 200)]


class _Absent:
    """Stands for the broker and the connection. Parsing only takes note of their parts."""

    def _same(self, *_arguments):
        return self

    __getattr__ = __getitem__ = __call__ = _same

    def __add__(self, number):
        return number

    def __bool__(self):
        return False


def whole_request(data):
    absent = _Absent()

    def context(client_id, version):
        return RequestContext(absent, absent, absent, absent, APIS, "", absent, client_id, version)

    return bytes(begin_request(memoryview(bytearray(data)), absent, context).response_header)


def whole_request_seeds():
    def seed(api, version):
        header = api.messages.key.to_bytes(2) + version.to_bytes(2) + b"\0\0\0\7\0\2id"
        return header + b"\0" * api.messages.is_flexible(version) + _body(api, "Request", version)

    return [seed(api, version) for api in APIS for version in _ends(api)]


def structs(side):
    """What decodes can be encoded, since a handler may send any of it back."""

    def run(data):
        api, data = choose(APIS, data)
        version, body = choose(api.versions, data)
        decoded = getattr(api.messages, f"decode_{side.lower()}")(wire_of(api.messages, version, body), version)
        with accepted():
            return bytes(api.messages.encode(decoded, version))

    return run


def struct_seeds(side):
    return lambda: [
        bytes([at, api.versions.index(version)]) + _body(api, side, version)
        for at, api in enumerate(APIS)
        for version in _ends(api)
    ]


def produce_request(data):
    def direct(wire, version):
        request = ProduceRequest(wire, version)
        with accepted():
            request.encode_response()
        writes = [(topic, each) for topic, writes in request.topics for each in writes]
        parts = [(topic, each.index, _bytes(each.records)) for topic, each in writes]
        return request.transactional_id, request.acks, parts

    def expected(request, version):
        writes = [
            (_topic(topic, "name", version), each) for topic in request.topic_data for each in topic.partition_data
        ]
        parts = [(topic, each.index, _bytes(each.records)) for topic, each in writes]
        return request.transactional_id, request.acks, parts

    return _both_ways(_PRODUCE, data, direct, expected)


def fetch_request(data):
    def limits(request):
        names = ("max_wait_ms", "min_bytes", "max_bytes", "isolation_level", "session_id", "session_epoch")
        return [getattr(request, name) for name in names]

    def direct(wire, version):
        request = FetchRequest(wire, version)
        reads = [(each.topic, each.index, each.offset, each.max_bytes) for each in request.reads]
        return limits(request), reads, list(request.forgotten)

    def expected(request, version):
        reads = [
            (_topic(topic, "topic", version), each.partition, each.fetch_offset, each.partition_max_bytes)
            for topic in request.topics
            for each in topic.partitions
        ]
        forgotten = request.forgotten_topics_data
        return (
            limits(request),
            reads,
            [(_topic(each, "topic", version), at) for each in forgotten for at in each.partitions],
        )

    return _both_ways(_FETCH, data, direct, expected)


def _both_ways(api, data, direct, expected):
    """The direct path agrees with the structs, but does not look inside tagged fields."""
    version, body = choose(api.versions, data)
    try:
        decoded = api.messages.decode_request(wire_of(api.messages, version, body), version)
    except MalformedError:
        found = direct(wire_of(api.messages, version, body), version)
        assert api.messages.is_flexible(version)
        return found
    with accepted():
        found = direct(wire_of(api.messages, version, body), version)
    assert found == expected(decoded, version)
    return found


def direct_seeds(messages):
    api = _BY_MESSAGES[messages]
    return lambda: [bytes([at]) + _body(api, "Request", version) for at, version in enumerate(api.versions)]


def _topic(struct, name, version):
    return getattr(struct, name) if version < 13 else (struct.topic_id or UUID(int=0)).bytes


def _bytes(view):
    return None if view is None else bytes(view)


def _ends(api):
    return sorted({api.versions[0], api.versions[-1]})


def _body(api, side, version):
    return bytes(api.messages.encode(_filled(getattr(api.messages, side), version), version))


def _filled(struct_class, version):
    def value(field):
        if field.is_struct_array():
            return [_filled(field.data_class, version)]
        if field.is_array():
            return [_VALUES.get(field.array_of.type_str, 1)]
        return _filled(field.data_class, version) if field.is_struct() else _VALUES.get(field.type_str, 1)

    return struct_class(
        **{each.name: value(each) for each in struct_class.fields.values() if each.for_version_q(version)}
    )
