"""Interceptors fill an entry's BrokerEntryMetadata as it is appended."""

from collections.abc import Iterable

from kop.ledger.entry import Interceptor, append_broker_timestamp, append_index

_INDEX = "AppendIndexMetadataInterceptor"
_BY_NAME: dict[str, Interceptor] = {
    "AppendBrokerTimestampMetadataInterceptor": append_broker_timestamp,
    _INDEX: append_index,
}


def load_interceptors(names: Iterable[str]) -> tuple[Interceptor, ...]:
    """The index interceptor is always among them, because offsets come from it."""
    return tuple(_BY_NAME[name] for name in dict.fromkeys((*names, _INDEX)))
