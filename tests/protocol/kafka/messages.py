"""Arbitrary messages of any API and version, made from their definitions."""

import uuid

from hypothesis import strategies as st

from kop.protocol.kafka.wire import WireReader
from kop.records.reader import Reader

_BITS = {"int8": 8, "int16": 16, "int32": 32, "int64": 64}
_VALUES = {
    **{kind: st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for kind, bits in _BITS.items()},
    "uint16": st.integers(0, 65535),
    "float64": st.floats(allow_nan=False),
    "bool": st.booleans(),
    "uuid": st.integers(1, 2**128 - 1).map(lambda number: uuid.UUID(int=number)),
    "string": st.text(max_size=8),
    "bytes": st.binary(max_size=200),
    "records": st.binary(max_size=200),
}


def messages(struct_class, version):
    fields = [field for field in struct_class.fields.values() if field.for_version_q(version)]
    return st.builds(struct_class, **{field.name: _values(field, version) for field in fields})


def _values(field, version):
    if field.is_struct_array():
        values = st.lists(messages(field.data_class, version), max_size=3)
    elif field.is_array():
        values = st.lists(_VALUES[field.array_of.type_str], max_size=3)
    else:
        values = messages(field.data_class, version) if field.is_struct() else _VALUES[field.type_str]
    return st.none() | values if field.nullable_for_version_q(version) else values


def wire_of(api_messages, version, body):
    return WireReader(Reader(memoryview(body)), api_messages.is_flexible(version))
