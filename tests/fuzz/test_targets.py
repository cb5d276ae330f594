"""The share of the fuzzing that needs no atheris: each target's seeds, and the same mutations at every run."""

import inspect
import logging
import random
import warnings

import pytest

from tests.fuzz.__main__ import table
from tests.fuzz.mutation import mutate
from tests.fuzz.table import TARGETS
from tests.fuzz.target import Declined, Target, accepted

MUTATIONS = 600

every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@pytest.fixture(autouse=True)
def quiet():
    logging.disable()
    with warnings.catch_warnings(action="ignore"):
        yield
    logging.disable(logging.NOTSET)


@every_target
def test_seeds_parse_and_their_mutations_parse_or_give_the_documented_error(target):
    seeds, chance = target.seeds(), random.Random(target.name)
    for seed in seeds:
        assert target.outcome(seed)[0], (seed, target.outcome(seed))
    refused = []
    for _ in range(MUTATIONS):
        data = mutate(chance.choice(seeds), chance)
        try:
            if not target.outcome(data)[0]:
                refused.append(data)
        except Exception as error:
            error.add_note(f"The input was {data!r}")
            raise
    # The target gets as far as the parser's checks, and the same refusal would be a finding if it were not documented.
    with pytest.raises(target.errors):
        target._replace(errors=()).outcome(refused[0])


@every_target
def test_a_parser_names_its_errors(target):
    for error in target.errors if isinstance(target.errors, tuple) else [target.errors]:
        assert ("None" if error is Declined else error.__name__) in inspect.getdoc(target.parser)


def test_the_documented_error_is_a_finding_once_an_input_has_been_accepted():
    def run(data):
        with accepted():
            return int(data)

    with pytest.raises(AssertionError):
        Target("number", int, ValueError, run, list).outcome(b"x")


def test_the_table_adds_up_each_step():
    rows = table({"a": [[1000, 500], [3000, 500], [7, 1]], "b": [[500, 0], [500, 0], [1, 0]]}, 9).splitlines()
    assert rows[-3::2] == ["| `a` | 1,000 | 3,000 | 7 | 25.0% |", "| All | 1,500 | 3,500 | 8 | 20.0% |"]
