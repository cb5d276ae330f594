"""Checks a request against its definition before kafka-python decodes it, because that trusts every length."""

from collections.abc import Callable
from typing import Any

from kop.errors import MalformedError
from kop.protocol.kafka.wire import WireReader

Check = Callable[[WireReader], object]

_SIZES = {"bool": 1, "int8": 1, "int16": 2, "uint16": 2, "int32": 4, "int64": 8, "float64": 8, "uuid": 16}
_BYTES_PER_ITEM = 1024


def struct_check(struct: Any, version: int) -> Check:
    """Takes one of kafka-python's struct fields. The check moves the reader past the struct, or raises."""
    untagged = [_field_check(field, version) for field in struct.untagged_fields(version)]
    tagged = {
        field.tag: _field_check(field, version) for field in struct.fields.values() if field.tagged_field_q(version)
    }

    def check(wire: WireReader) -> None:
        for check_field in untagged:
            check_field(wire)
        if wire.flexible:
            _check_tags(wire, tagged)

    return check


def _field_check(field: Any, version: int) -> Check:
    nullable = field.nullable_for_version_q(version)
    if field.is_struct_array():
        return _array_check(struct_check(field, version), nullable)
    if field.is_array():
        return _array_check(_value_check(field.array_of.type_str, nullable=False), nullable)
    if field.is_struct():
        check = struct_check(field, version)
        return (lambda wire: wire.reader.int8() == -1 or check(wire)) if nullable else check
    return _value_check(field.type_str, nullable)


def _value_check(kind: str, nullable: bool) -> Check:
    if kind == "string":
        return lambda wire: wire.reader.skip(max(wire.string_size(nullable), 0))
    if kind in ("bytes", "records"):
        return lambda wire: wire.reader.skip(max(wire.bytes_size(nullable), 0))
    size = _SIZES[kind]
    return lambda wire: wire.reader.skip(size)


def _array_check(check_element: Check, nullable: bool) -> Check:
    def check(wire: WireReader) -> None:
        for _ in range(wire.count(nullable)):
            check_element(wire)

    return check


def _check_tags(wire: WireReader, known: dict[int, Check]) -> None:
    reader = wire.reader
    count = reader.uvarint()
    if count:
        # kafka-python copies the rest of the request for each struct that has tags.
        wire.spend(count + (reader.end - reader.position) // _BYTES_PER_ITEM)
    for _ in range(count):
        tag, size = reader.uvarint(), reader.uvarint()
        start = reader.skip(size)
        if tag in known:
            reader.position = start
            known[tag](wire)
            if reader.position != start + size:
                raise MalformedError(f"tagged field {tag} does not fill its length")
