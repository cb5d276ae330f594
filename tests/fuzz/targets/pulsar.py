"""Pulsar's commands and messages."""

from itertools import product

from crc32c import crc32c

from kop.protocol.pulsar import codec
from kop.records import read_header
from kop.records.pulsar import codecs
from kop.records.pulsar.cleaning import without_first
from kop.records.pulsar.fitting import fitted
from kop.records.pulsar.metadata import read_metadata
from kop.records.pulsar.to_kafka import batch_from_message
from kop.records.pulsar.validation import validate_message
from tests.fuzz.target import accepted, choose
from tests.fuzz.targets.batches import LIMIT, NOW, PLAIN, RULES, read_every_way
from tests.support.message_layout import batch_body, body, messages_of, pairs, single, with_checksum

_KEYED = {"partition_key": "a2V5", "partition_key_b64_encoded": True, "properties": pairs(("a", "b"), ("é", ""))}
_SINGLES = (single(b"one", event_time=NOW, **_KEYED), single(null_value=True, ordering_key=b"\xff"), single(b"x" * 130))
_ENCRYPTED = {"encryption_keys": [{"key": "k", "value": b"v", "metadata": pairs(("a", "b"))}]}
_CHUNK = {"uuid": "u", "num_chunks_from_msg": 2, "chunk_id": 1, "total_chunk_msg_size": 10}
_CODECS = (codecs.LZ4, codecs.ZLIB, codecs.ZSTD, codecs.SNAPPY)

BODIES = (
    body(b"value", publish_time=NOW, deliver_at_time=NOW, highest_sequence_id=3, **_KEYED),
    batch_body(*_SINGLES, publish_time=NOW),
    batch_body(*_SINGLES, codec="lz4"),
    body(b"value" * 9, codec="zstd"),
    body(b"chunk", **_CHUNK),
    body(bytes(20), num_messages_in_batch=2, **_ENCRYPTED),
)


def command(data):
    has_size, data = choose((False, True), data)
    name, fields, rest = codec.decode(memoryview(data if has_size else len(data).to_bytes(4) + data))
    _check_texts(fields)
    return name, fields.SerializePartialToString(deterministic=True), bytes(rest)


def _check_texts(fields):
    """For some definitions, protobuf gives a string that is not UTF-8 as bytes."""
    for field, value in fields.ListFields():
        for each in value if hasattr(value, "extend") else [value]:
            assert field.type != field.TYPE_STRING or isinstance(each, str)
            if field.message_type:
                _check_texts(each)


def command_seeds():
    described = codec.message_class("Command").DESCRIPTOR.fields
    frames = [codec.encode(each.name, _filled(each.message_type)) for each in described if each.message_type]
    return [b"\0" + frame[8:] for frame in frames] + [b"\1" + frames[0][4:] + b"body"]


def _filled(message_type):
    def value(field):
        if field.message_type:
            return _filled(field.message_type)
        if field.enum_type:
            return field.enum_type.values[0].number
        return {field.TYPE_STRING: "text", field.TYPE_BYTES: b"data", field.TYPE_BOOL: True}.get(field.type, 1)

    def is_list(field):
        return hasattr(getattr(codec.message_class(message_type.full_name[11:])(), field.name), "extend")

    return {field.name: [value(field)] if is_list(field) else value(field) for field in message_type.fields}


def message(data):
    rules, data = choose(RULES, data)
    valid = validate_message(memoryview(with_checksum(data)), rules, NOW)
    with accepted():
        assert valid.checksum == crc32c(valid.body)
        converted = batch_from_message(valid.body, valid.header, valid.flags)
        assert read_header(converted).size == valid.header.size
        read, metadata = read_every_way(converted), read_metadata(valid.body)
        if not metadata.is_opaque():
            _check_as_a_client(valid.body, [record.value for record in read[2]])
        return read, valid.producer_name, valid.highest_sequence_id, metadata.sticky_key(), metadata.chunk_uuid()


def _check_as_a_client(stored, expected):
    """The protobuf library finds the same values, also in the forms that dispatch gives a body."""

    def values(data):
        return [None if fields.null_value else value for fields, value in messages_of(bytes(data))]

    assert values(stored) == values(fitted(stored, 64)) == expected
    if len(expected) > 1:
        assert values(without_first(stored, 1)) == expected[1:]


def message_seeds():
    return [bytes([rules]) + each[6:] for rules, each in product((0, 1), BODIES)] + [b"\2" + BODIES[0][6:]]


def payload(data):
    number, data = choose(_CODECS, data)
    return bytes(codecs.inflate(number, memoryview(data[2:]), int.from_bytes(data[:2]) % LIMIT))


def payload_seeds():
    size = len(PLAIN).to_bytes(2)
    return [bytes([at]) + size + codecs.deflate(number, memoryview(PLAIN)) for at, number in enumerate(_CODECS)]
