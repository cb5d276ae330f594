"""What the soak writes. A record follows from its number, so a reader can check it without a copy of it."""

import random
import threading

_NUMBER_SIZE = 8
_SHIFTS = 65_521
_NOISE = random.Random(0).randbytes(2 * _SHIFTS)


class SoakError(Exception):
    """The broker has done something wrong, or has refused something."""


def value_of(number: int, size: int) -> bytes:
    start = number * 7919 % _SHIFTS
    return number.to_bytes(_NUMBER_SIZE) + _NOISE[start : start + size - _NUMBER_SIZE]


def number_in(value: bytes | None, size: int) -> int:
    """Raises unless the value is whole."""
    number = int.from_bytes((value or b"")[:_NUMBER_SIZE])
    if value != value_of(number, size):
        raise SoakError(f"a record was never written: {value!r:.80}")
    return number


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise SoakError(f"{what} is {found!r:.80}, not {wanted!r:.80}")


class Coverage:
    """Which numbers some readers have seen between them, in any order and any number of times."""

    def __init__(self) -> None:
        self.first_missing = 0
        self._beyond: set[int] = set()
        self._lock = threading.Lock()

    def add(self, number: int) -> None:
        with self._lock:
            if number >= self.first_missing:
                self._beyond.add(number)
            while self.first_missing in self._beyond:
                self._beyond.remove(self.first_missing)
                self.first_missing += 1
