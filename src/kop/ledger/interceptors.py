"""Interceptors fill an entry's BrokerEntryMetadata as it is appended."""

from collections.abc import Callable, Iterable

from kop.ledger.entry import put_broker_timestamp, put_index

Interceptor = Callable[[bytearray, int, int], None]
"""Adds protobuf fields to the metadata, given the entry's last offset and the time."""


def _append_broker_timestamp(metadata: bytearray, _last_offset: int, now_ms: int) -> None:
    put_broker_timestamp(metadata, now_ms)


def _append_index(metadata: bytearray, last_offset: int, _now_ms: int) -> None:
    put_index(metadata, last_offset)


_INDEX = "AppendIndexMetadataInterceptor"
_BY_NAME: dict[str, Interceptor] = {
    "AppendBrokerTimestampMetadataInterceptor": _append_broker_timestamp,
    _INDEX: _append_index,
}


def load_interceptors(names: Iterable[str]) -> tuple[Interceptor, ...]:
    """The index interceptor is always among them, because offsets come from it."""
    return tuple(_BY_NAME[name] for name in dict.fromkeys((*names, _INDEX)))
