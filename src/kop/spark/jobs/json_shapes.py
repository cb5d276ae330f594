"""The shape of a topic's JSON values: how it is learned, and how a value is fitted to it. It only ever grows."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from kop.errors import ConfigError

Shape: TypeAlias = "str | list[Shape] | dict[str, Shape]"
"""The name of a scalar type, a list with the shape of an array's elements, or an object's fields in order."""
Fields: TypeAlias = dict[str, Shape]
Place: TypeAlias = tuple[str | None, ...]
"""Field names from the top down. None steps into an array."""

SCALARS = ("boolean", "bigint", "decimal", "double", "string", "json")
MAX_FIELDS = 1000
MAX_DEPTH = 16
DECIMAL_DIGITS = 38

_MAX_NAME_LENGTH = 255
_MAX_LEAVES_COUNTED = 10 * MAX_FIELDS
_NUMBERS = ("bigint", "decimal", "double")  # Where they meet in a new field, the later one wins.
_JSON_NAMES = {
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "a string",
    list: "an array",
    dict: "an object",
}


class Leaf(NamedTuple):
    place: Place
    scalar: str


class Misfit(ValueError):
    """Says why a value goes to the side table."""


def count_new_leaves(values: Iterable[bytes], fields: Fields) -> Counter[Leaf]:
    """How many values have each leaf that the fields lack. A value that conflicts with them has no say."""
    counts: Counter[Leaf] = Counter()
    found: list[Leaf] = []
    for value in values:
        found.clear()
        try:
            _fit(parse_object(value), fields, (), found.append)
        except Misfit:
            continue
        for leaf in dict.fromkeys(found):
            if leaf in counts or len(counts) < _MAX_LEAVES_COUNTED:
                counts[leaf] += 1
    return counts


def grown(fields: Fields, counts: Mapping[Leaf, int]) -> Fields:
    """Where new leaves conflict, or are too many, the more frequent win. They are added in the order given."""
    widest: dict[Place, str] = {}
    for place, scalar in counts:
        if scalar in _NUMBERS:
            widest[place] = max(scalar, widest.get(place, scalar), key=_NUMBERS.index)
    merged: Counter[Leaf] = Counter()
    for (place, scalar), count in counts.items():
        merged[Leaf(place, widest[place] if scalar in _NUMBERS else scalar)] += count
    trial, room = deepcopy(fields), MAX_FIELDS - _size(fields)
    winners: set[Leaf] = set()
    for leaf, _ in merged.most_common():
        if len(winners) < room and _add(trial, leaf):
            winners.add(leaf)
    result = deepcopy(fields)
    for leaf in merged:
        if leaf in winners:
            _add(result, leaf)
    return result


def declared(fields: Fields, types: Mapping[str, str]) -> Fields:
    """`types` has places as reasons write them, such as `items[].price`. Raises ConfigError."""
    result = deepcopy(fields)
    for text, scalar in types.items():
        if scalar not in SCALARS:
            raise ConfigError(f"The type of {text!r} must be one of {', '.join(SCALARS)}, not {scalar!r}.")
        place = tuple(None if step == "[]" else step for step in re.findall(r"\[\]|(?:(?!\[\])[^.])+", text))
        if not (place and _add(result, Leaf(place, scalar))):
            raise ConfigError(f"The field {text!r} cannot become {scalar}: it has another type, and keeps it.")
    return result


def to_row(value: bytes, fields: Fields) -> Any:
    """Objects become tuples in the order of their fields. Raises Misfit."""

    def refuse(leaf: Leaf) -> None:
        raise Misfit(f"{_text(leaf.place)} would take the table past {MAX_FIELDS} fields")

    return _fit(parse_object(value), fields, (), refuse)


def column_names(fields: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Spark ignores case in names. A name depends only on those before it, so it never changes."""
    used = {name.casefold() for name in taken}
    names = []
    for field in fields:
        name = stem = re.sub(r"[.`\x00-\x1f]", "_", field) or "_"
        number = 1
        while name.upper().casefold() in used:
            number += 1
            name = f"{stem}_{number}"
        used.add(name.upper().casefold())
        names.append(name)
    return names


def parse_object(value: bytes) -> dict[str, Any]:
    """Raises Misfit."""
    try:
        parsed = _DECODER.decode(value.decode().removeprefix("\ufeff"))
    except Misfit:
        raise
    except UnicodeError:
        raise Misfit("the value is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Misfit(f"the value is not JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise Misfit(f"the value is {_JSON_NAMES.get(type(parsed), 'null')}, not an object")
    return parsed


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise Misfit(f"the field {name[:_MAX_NAME_LENGTH]!a} appears twice")
    return fields


def _constant(name: str) -> None:
    raise ValueError(f"it has {name}")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_constant)


def _fit(value: Any, shape: Shape, place: Place, on_new: Callable[[Leaf], None]) -> Any:
    kind = type(value)
    if value is None:
        return None
    if isinstance(shape, str):
        return _fit_scalar(value, shape, place)
    if kind is dict and isinstance(shape, dict):
        if not value.keys() <= shape.keys():
            for leaf in _leaves({name: each for name, each in value.items() if name not in shape}, place):
                on_new(leaf)
        return tuple([_fit(value.get(name), each, (*place, name), on_new) for name, each in shape.items()])
    if kind is list and isinstance(shape, list):
        inside = (*place, None)
        return [_fit(each, shape[0], inside, on_new) for each in value]
    raise Misfit(f"{_text(place)} is {_JSON_NAMES[kind]}, but its column is {_JSON_NAMES[type(shape)]}")


def _fit_scalar(value: Any, scalar: str, place: Place) -> Any:
    """Nothing is rounded, and nothing but a number changes its type."""
    kind = type(value)
    if scalar == "string" and kind is str:
        if not value.isascii():
            _encoded(value, place)
        return value
    if scalar == "boolean" and kind is bool:
        return value
    if scalar == "json":
        try:
            return json.dumps(value, separators=(",", ":"), allow_nan=False)
        except ValueError:
            raise Misfit(f"{_text(place)} has a number that is too large for a double") from None
        except RecursionError:
            raise Misfit(f"{_text(place)} is nested too deep") from None
    if scalar not in _NUMBERS or kind not in (int, float):
        raise Misfit(f"{_text(place)} is {_JSON_NAMES[kind]}, but its column is {scalar}")
    if scalar == "double":
        if math.isfinite(value) if kind is float else abs(value) < 2**1023 and float(value) == value:
            return float(value)
    elif kind is int or (value.is_integer() and abs(value) < 2**53):
        if scalar == "bigint" and -(2**63) <= value < 2**63:
            return int(value)
        if scalar == "decimal" and abs(value) < 10**DECIMAL_DIGITS:
            return Decimal(int(value))
    raise Misfit(f"{_text(place)} is a number that its column, {scalar}, cannot hold exactly")


def _leaves(value: Any, place: Place) -> Iterator[Leaf]:
    if len(place) > MAX_DEPTH:
        raise Misfit(f"{_text(place)} is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        for name, each in value.items():
            if len(_encoded(name, place)) > _MAX_NAME_LENGTH:
                raise Misfit(f"a field's name is longer than {_MAX_NAME_LENGTH} bytes")
            yield from _leaves(each, (*place, name))
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(each, (*place, None))
    elif value is not None:
        scalar = {bool: "boolean", str: "string", float: "double"}.get(type(value))
        scalar = scalar or ("bigint" if -(2**63) <= value < 2**63 else "decimal")
        _fit_scalar(value, scalar, place)
        yield Leaf(place, scalar)


def _add(fields: Fields, leaf: Leaf) -> bool:
    """Returns whether the fields have the leaf now."""
    shape: Any = fields
    for depth, step in enumerate(leaf.place):
        if isinstance(shape, str) or isinstance(shape, list) != (step is None):
            return False
        if step is not None and step not in shape:
            branch: Shape = leaf.scalar
            for below in reversed(leaf.place[depth + 1 :]):
                branch = [branch] if below is None else {below: branch}
            shape[step] = branch
        shape = shape[0 if step is None else step]
    return bool(shape == leaf.scalar)


def _size(shape: Shape) -> int:
    return 1 if isinstance(shape, str) else sum(map(_size, shape.values() if isinstance(shape, dict) else shape))


def _encoded(text: str, place: Place) -> bytes:
    try:
        return text.encode()
    except UnicodeError:
        raise Misfit(f"{_text(place)} has half of a surrogate pair") from None


def _text(place: Place) -> str:
    return repr("".join("[]" if step is None else f".{step}" for step in place)[1:]) if place else "the value"
