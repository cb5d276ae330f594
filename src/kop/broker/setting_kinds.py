"""The kinds of value that a topic setting takes, read as Kafka reads them and written as Kafka shows them."""

import re
from collections.abc import Callable
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?[fFdD]?")
_REPLICA = re.compile(r"[0-9]+:[0-9]+")


class ValueType(IntEnum):
    """Numbered as DescribeConfigs numbers them."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7


class Kind(NamedTuple):
    type: ValueType
    wanted: str
    """Completes "it must be ..."."""
    read: Callable[[str], str | None]
    """From trimmed text to its one proper spelling, or to None if the text is not of this kind."""


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")] if text.strip() else []


def integer(lowest: int, highest: int = INT_MAX, *, also: int | None = None) -> Kind:
    def read(text: str) -> str | None:
        is_valid = _WHOLE_NUMBER.fullmatch(text) and (lowest <= int(text) <= highest or int(text) == also)
        return str(int(text)) if is_valid else None

    wanted = f"a whole number from {lowest} to {highest}" + ("" if also is None else f", or {also}")
    return Kind(ValueType.INT, wanted, read)


def long(lowest: int = -LONG_MAX - 1) -> Kind:
    return integer(lowest, LONG_MAX)._replace(type=ValueType.LONG)


def one_of(*choices: str) -> Kind:
    return Kind(ValueType.STRING, f"one of {', '.join(choices)}", lambda text: text if text in choices else None)


def any_of(*choices: str) -> Kind:
    def read(text: str) -> str | None:
        return ",".join(dict.fromkeys(items(text))) if set(items(text)) <= set(choices) else None

    return Kind(ValueType.LIST, f"a list of any of {', '.join(choices)}", read)


def _read_boolean(text: str) -> str | None:
    return text.lower() if text.lower() in ("true", "false") else None


def _read_ratio(text: str) -> str | None:
    if not _DECIMAL.fullmatch(text) or not 0 <= (ratio := float(text.rstrip("fFdD"))) <= 1:
        return None
    if ratio == 0 or ratio >= 0.001:
        return repr(ratio)
    digits, _, exponent = f"{Decimal(repr(ratio)):E}".partition("E")  # Java's spelling of a small number.
    return f"{digits if '.' in digits else digits + '.0'}E{exponent}"


def _read_replicas(text: str) -> str | None:
    is_valid = text == "*" or all(_REPLICA.fullmatch(item) for item in items(text))
    return ",".join(dict.fromkeys(items(text))) if is_valid else None


BOOLEAN = Kind(ValueType.BOOLEAN, "true or false", _read_boolean)
RATIO = Kind(ValueType.DOUBLE, "a number from 0 to 1", _read_ratio)
REPLICAS = Kind(ValueType.LIST, "* or a list of partition:broker", _read_replicas)
