"""The checker passes a sound history, and names each anomaly that is planted in it."""

import pytest

from tests.faults.copying.checker import Attempt, History, Input, Outcome, Read, check

A, B, C, D = INPUTS = [Input(0, number) for number in range(4)]
ATTEMPTS = {
    "given up": Attempt(frozenset([A, B]), Outcome.ABORTED),
    "first": Attempt(frozenset([A, B]), Outcome.COMMITTED),
    "failed unheard": Attempt(frozenset([C, D]), Outcome.UNKNOWN),
    "passed unheard": Attempt(frozenset([C, D]), Outcome.UNKNOWN),
}
FIRST = [Read(0, 2, "first", A), Read(1, 2, "first", B)]
SECOND = [Read(0, 6, "passed unheard", C), Read(1, 6, "passed unheard", D)]
ABORTED = [Read(0, 0, "given up", A), Read(1, 0, "given up", B)]
FAILED = [Read(0, 4, "failed unheard", C), Read(1, 4, "failed unheard", D)]

PLANTED = {
    "an input that nobody copied": (FIRST, {"lost"}),
    "a commit that vanished, though its inputs were read": (ABORTED + SECOND, {"lost", "aborted"}),
    "two transactions that copied the same": (FIRST + FAILED + SECOND, {"duplicated"}),
    "a record delivered twice": (FIRST + SECOND + SECOND[-1:], {"duplicated"}),
    "offsets that go backwards": ([each._replace(offset=9) for each in FIRST] + SECOND, {"reordered"}),
    "inputs that go backwards": (SECOND + [each._replace(offset=9) for each in FIRST], {"reordered"}),
    "an aborted record beside its retry": (ABORTED[:1] + FIRST + SECOND, {"aborted", "duplicated"}),
    "halves of two transactions that add up": (FIRST + FAILED[:1] + SECOND[1:], {"torn"}),
    "half a committed transaction": (FIRST[:1] + SECOND, {"torn", "lost"}),
    "a record that nobody wrote": ([*FIRST, *SECOND, Read(0, 8, "first", Input(0, 4))], {"invented"}),
    "another record at a known offset": (FIRST + [each._replace(offset=6) for each in FAILED], {"inconsistent"}),
}


def history_with(reads):
    return History(set(INPUTS), ATTEMPTS, {"sound": FIRST + SECOND, "suspect": reads})


def test_a_sound_history_passes_however_its_partitions_interleave():
    assert check(history_with([FIRST[1], SECOND[1], FIRST[0], SECOND[0]])) == {}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_anomaly_is_named_with_its_reader(name):
    reads, kinds = PLANTED[name]
    anomalies = check(history_with(reads))
    assert anomalies.keys() == kinds
    assert {reader for evidence in anomalies.values() for reader, _ in evidence} == {"suspect"}
