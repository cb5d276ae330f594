"""Judges a history of copying. It does no I/O, and knows nothing of brokers or clients.

Inputs are numbered within each source partition. Each must reach every reader once, and in order within a partition.
"""

from collections import Counter, defaultdict
from enum import Enum
from typing import NamedTuple


class Input(NamedTuple):
    partition: int
    number: int


class Outcome(Enum):
    COMMITTED = "committed"
    ABORTED = "aborted"
    """Nobody asked to commit it."""
    UNKNOWN = "unknown"
    """Its copier asked to commit it, and heard no yes."""


class Attempt(NamedTuple):
    """One transaction."""

    inputs: frozenset[Input]
    outcome: Outcome


class Read(NamedTuple):
    partition: int
    offset: int
    attempt: str
    input: Input


class History(NamedTuple):
    inputs: set[Input]
    attempts: dict[str, Attempt]
    reads: dict[str, list[Read]]
    """For each reader, all that it saw on its way to the end of the copy, in that order."""


def check(history):
    """Returns the evidence for each kind of anomaly that the history has."""
    anomalies = defaultdict(list)
    for reader, reads in history.reads.items():
        for find in (_miscounted, _reordered, _not_atomic):
            for kind, evidence in find(history, reads):
                anomalies[kind].append((reader, evidence))
    first_seen = {}
    for reader, reads in history.reads.items():
        for read in reads:
            if first_seen.setdefault((read.partition, read.offset), read) != read:
                anomalies["inconsistent"].append((reader, read))
    return dict(anomalies)


def _miscounted(history, reads):
    counts = Counter(read.input for read in reads)
    yield from (("lost", each) for each in sorted(history.inputs - counts.keys()))
    yield from (("duplicated", each) for each, count in counts.items() if count > 1)


def _reordered(_history, reads):
    offsets, numbers = {}, {}
    for read in reads:
        route = (read.input.partition, read.partition)
        if read.offset < offsets.get(read.partition, 0) or read.input.number < numbers.get(route, 0):
            yield "reordered", read
        offsets[read.partition], numbers[route] = read.offset, read.input.number


def _not_atomic(history, reads):
    seen = defaultdict(set)
    for read in reads:
        if read.attempt in history.attempts and read.input in history.attempts[read.attempt].inputs & history.inputs:
            seen[read.attempt].add(read.input)
        else:
            yield "invented", read
    for name, attempt in history.attempts.items():
        if seen[name] and attempt.outcome is Outcome.ABORTED:
            yield "aborted", name
        elif seen[name] and seen[name] != attempt.inputs:
            yield "torn", name
        elif not seen[name] and attempt.outcome is Outcome.COMMITTED:
            yield "lost", name
