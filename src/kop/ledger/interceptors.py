"""Interceptors fill an entry's BrokerEntryMetadata as it is appended."""

from collections.abc import Iterable

from kop.records.reader import Writer


class Interceptor:
    def add_fields(self, broker_metadata: Writer, last_offset: int, now_ms: int) -> None:
        """Writes protobuf fields: each is a key, which is the field's number times 8, and a value."""
        raise NotImplementedError


class AppendBrokerTimestamp(Interceptor):
    def add_fields(self, broker_metadata: Writer, last_offset: int, now_ms: int) -> None:
        broker_metadata.uvarint(1 << 3)
        broker_metadata.uvarint(now_ms)


class AppendIndex(Interceptor):
    def add_fields(self, broker_metadata: Writer, last_offset: int, now_ms: int) -> None:
        broker_metadata.uvarint(2 << 3)
        broker_metadata.uvarint(last_offset)


append_broker_timestamp, append_index = AppendBrokerTimestamp(), AppendIndex()

_INDEX = "AppendIndexMetadataInterceptor"
_BY_NAME = {"AppendBrokerTimestampMetadataInterceptor": append_broker_timestamp, _INDEX: append_index}


def load_interceptors(names: Iterable[str]) -> tuple[Interceptor, ...]:
    """The index interceptor is always among them, because offsets come from it."""
    return tuple(_BY_NAME[name] for name in dict.fromkeys((*names, _INDEX)))
