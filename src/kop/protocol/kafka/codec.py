"""Kafka's requests and responses as objects, by way of kafka-python's structs.

Fields have Kafka's names in snake case, and a field that a version lacks reads as its default. A nested struct's class
is an attribute of its parent's class, under its name in Kafka's definition. A zero topic id reads as None.
"""

from contextlib import suppress
from functools import cache
from typing import Any

from kafka.protocol.data_container import DataContainer
from kafka.protocol.schemas import BaseField, StructField
from kafka.protocol.schemas.fields.codecs.encode_buffer import EncodeBuffer

from kop.errors import MalformedError
from kop.protocol.kafka.definitions import load_definition
from kop.protocol.kafka.shape import Check, struct_check
from kop.protocol.kafka.wire import WireReader

Struct = Any


class Messages:
    """One API's request and response."""

    def __init__(self, name: str) -> None:
        request = load_definition(f"{name}Request")
        self.name = name
        self.key: int = request["apiKey"]
        self.Request = _struct_class(request["name"], StructField(request))
        self.Response = _struct_class(f"{name}Response", StructField(load_definition(f"{name}Response")))
        self._flexible: tuple[int, int] = BaseField.parse_versions(request["flexibleVersions"])
        self._checks: dict[int, Check] = {}
        self._response_checks: dict[int, Check] = {}

    def is_flexible(self, version: int) -> bool:
        return self._flexible[0] <= version <= self._flexible[1]

    def decode_request(self, wire: WireReader, version: int) -> Struct:
        """Raises MalformedError, and nothing else, for bad bytes. Like Kafka, it ignores bytes after the request."""
        return self._decode(self.Request._struct, self._checks, wire, version)

    def decode_response(self, wire: WireReader, version: int) -> Struct:
        """As `decode_request`, for what another cluster answers. Raises MalformedError."""
        return self._decode(self.Response._struct, self._response_checks, wire, version)

    @staticmethod
    def _decode(struct: Any, checks: dict[int, Check], wire: WireReader, version: int) -> Struct:
        if version not in checks:
            checks[version] = struct_check(struct, version)
        start = wire.reader.position
        checks[version](wire)
        decode = struct.compiled_decode_from(version, compact=wire.flexible, tagged=wire.flexible)
        try:
            return decode(wire.reader.view[: wire.reader.position], start)[0]
        except (ValueError, AssertionError) as error:
            raise MalformedError("a string is not UTF-8, or a tagged field is not as its definition says") from error

    def encode(self, message: Struct, version: int) -> bytearray:
        """The body of a request or a response. Fields that the version lacks are left out."""
        flexible = self.is_flexible(version)
        out = EncodeBuffer(256)
        message._struct.compiled_encode_into(version, compact=flexible, tagged=flexible)(message, out)
        body: bytearray = out.result()
        return body


def _struct_class(name: str, struct: Any) -> Any:
    # Not a subclass of kafka-python's ApiMessage: that would register itself in the place of the class that a
    # kafka-python client in the same process relies on.
    for field in struct.fields.values():
        if (field.is_struct() or field.is_struct_array()) and not field.has_data_class():
            _struct_class(field.type_str, field)
    struct_class = type(name, (DataContainer,), {"_struct": struct, "__init__": _set_every_field})
    struct.set_data_class(struct_class)
    return struct_class


def _set_every_field(self: Struct, **values: Any) -> None:
    """kafka-python finds a default through a failed lookup at each read, which is most of the cost of a long reply."""
    if "version" in values:  # Its decoder is making a tagged field.
        DataContainer.__init__(self, **values)
        return
    for name, value in (_defaults(self.__class__) | values).items():
        setattr(self, name, value)


@cache
def _defaults(struct_class: Any) -> dict[str, Any]:
    defaults = dict.fromkeys(DataContainer.__slots__)
    for name, field in struct_class.fields.items():
        with suppress(NotImplementedError):  # A nested struct may have none.
            defaults[name] = field.default
    return defaults
