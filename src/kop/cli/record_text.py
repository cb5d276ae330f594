"""Records as lines. `kop produce --format json` reads what `kop consume --json` writes."""

import base64
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

_PLACE_FIELDS = {"topic", "offset", "partition"}
_BYTES_FIELDS = {"key", "key_base64", "value", "value_base64"}


class NewRecord(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes], ...] = ()
    timestamp: int | None = None

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"") + sum(len(value) for _, value in self.headers)


def record_fields(
    key: bytes | None, value: bytes | None, headers: Iterable[tuple[str | bytes, bytes | None]]
) -> dict[str, object]:
    return _pair_fields(key, value) | {"headers": [_pair_fields(*header) for header in headers]}


def parse_line(line: str, key_separator: str | None) -> NewRecord:
    """Raises ValueError, as `parse_json` does."""
    if key_separator is None:
        return NewRecord(None, line.encode())
    key, separator, value = line.partition(key_separator)
    if not separator:
        raise ValueError(f"it does not have the key separator {key_separator!r}")
    return NewRecord(key.encode(), value.encode())


def parse_json(line: str) -> NewRecord:
    """Raises ValueError."""
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON at column {error.colno}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    _check_object(fields, _BYTES_FIELDS | _PLACE_FIELDS | {"headers", "timestamp"}, "a record")
    timestamp = fields.get("timestamp")
    if timestamp is not None and not (type(timestamp) is int and -1 <= timestamp < 2**63):
        raise ValueError("its timestamp is not a whole number of milliseconds since 1970")
    if not isinstance(headers := fields.get("headers", []), list):
        raise ValueError("its headers are not a list")
    key, value = _bytes(fields, "key"), _bytes(fields, "value")
    if key is None and value is None:
        raise ValueError("it has neither a key nor a value")
    return NewRecord(key, value, tuple(map(_header, headers)), timestamp)


def _pair_fields(key: str | bytes | None, value: bytes | None) -> dict[str, object]:
    fields: dict[str, object] = {}
    for name, data in (("key", key), ("value", value)):
        if isinstance(data, bytes):
            try:
                fields[name] = data.decode()
            except UnicodeDecodeError:
                fields[f"{name}_base64"] = base64.b64encode(data).decode()
        else:
            fields[name] = data
    return fields


def _check_object(fields: object, known: set[str], what: str) -> None:
    if not isinstance(fields, dict):
        raise ValueError(f"{what} must be a JSON object")
    if unknown := sorted(set(fields) - known):
        raise ValueError(f"{what} has no field {unknown[0]!r}; to send each line as a value, leave out --format")


def _header(fields: Any) -> tuple[str, bytes]:
    _check_object(fields, _BYTES_FIELDS - {"key_base64"}, "a header")
    key, value = _bytes(fields, "key"), _bytes(fields, "value")
    if key is None or value is None:
        raise ValueError("a header needs a key and a value")
    return key.decode(), value


def _bytes(fields: dict[str, Any], name: str) -> bytes | None:
    text, encoded = fields.get(name), fields.get(f"{name}_base64")
    if text is not None and encoded is not None:
        raise ValueError(f"it has both {name} and {name}_base64")
    if encoded is not None:
        try:
            return base64.b64decode(encoded, validate=True)
        except (ValueError, TypeError):
            raise ValueError(f"its {name}_base64 is not Base64") from None
    if not (text is None or isinstance(text, str)):
        raise ValueError(f"its {name} is neither a string nor null")
    return None if text is None else text.encode()
