"""Seeded changes to an input. They know the edges of numbers and of JSON, which libFuzzer's own are slow to find."""

import re

from tests.support.batches import varint

_EDGES = [0, 1, 2, -1, -2, 127, 128, 255] + [
    sign * 2**bits + step for bits in (15, 31, 32, 62, 63) for sign in (1, -1) for step in (-1, 0, 1)
]
_JSON_TOKEN = re.compile(rb'"[^"]*"|-?[0-9]+|true|false|null|\[[^][]*\]|\{[^{}]*\}')
_ODD_VALUES = [
    *b'null true -1 0 0.5 1e999 NaN "" "x" "\\ud800" "\\u0000" [] [[]] [1,2] {} {"a":1} \xc2\xb2 \xff \\ %'.split(),
    b"9" * 20,
    b"9" * 4400,  # More digits than int() takes.
    b"[" * 2000,
]


def mutate(data, random):
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 1, 2, 4))):
        start, end, replacement = random.choice(_EDITS)(data, random.randint(0, len(data)), random)
        data[start:end] = replacement
    return bytes(data)


def _flip_bit(data, at, random):
    return at, at + 1, [byte ^ 1 << random.randrange(8) for byte in data[at : at + 1]]


def _set_byte(_data, at, random):
    return at, at + 1, random.randbytes(1)


def _set_integer(_data, at, random):
    size = random.choice((1, 2, 4, 8))
    return at, at + size, (random.choice(_EDGES) % 256**size).to_bytes(size)


def _set_varint(_data, at, random):
    encoded = varint(max(min(random.choice(_EDGES), 2**63 - 1), -(2**63)))
    return at, at + random.choice((1, 2, len(encoded))), encoded


def _remove(data, at, random):
    return at, at + random.choice((1, 2, 8, len(data))), b""


def _repeat(data, at, random):
    start = random.randint(0, len(data))
    return at, at, data[start : start + random.choice((1, 4, 32))]


def _set_token(data, at, random):
    token = _JSON_TOKEN.search(data, at)
    return *(token.span() if token else (at, at)), random.choice(_ODD_VALUES)


_EDITS = (_flip_bit, _set_byte, _set_integer, _set_varint, _remove, _repeat, _set_token)
