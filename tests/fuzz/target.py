"""A parser under test, and what counts as a finding."""

import re
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Declined(Exception):
    """Stands for the None with which some parsers refuse."""


class Target(NamedTuple):
    name: str
    parser: Callable
    errors: type | tuple[type, ...]
    """What the parser's docstring says that it raises."""
    run: Callable[[bytes], object]
    """Mends checksums, parses, and returns what it has read. Any other exception is a finding."""
    seeds: Callable[[], list[bytes]]
    """Inputs that parse, the same at every call."""

    def outcome(self, data):
        """Whether the input parses, and the result or the refusal."""
        try:
            return True, self.run(data)
        except self.errors as error:
            return False, (type(error).__name__, str(error))


def described(outcome):
    """Text that is equal in two processes if their outcomes are."""
    return _ADDRESS.sub("", ascii(outcome))


def unless_none(result):
    if result is None:
        raise Declined
    return result


@contextmanager
def accepted():
    """For the readers of what a check has let in. From them even the documented error is a finding."""
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError("What was accepted cannot be read.") from error


def choose(options, data):
    """The option that the input's first byte picks, and the rest of the input."""
    return options[int.from_bytes(data[:1]) % len(options)], data[1:]


def text_of(data):
    """Bytes that are not UTF-8 become lone surrogates, as in arguments and the environment."""
    return data.decode(errors="surrogateescape")


def finish(coroutine):
    """Runs a coroutine that never waits."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("The parser waits for something.")
