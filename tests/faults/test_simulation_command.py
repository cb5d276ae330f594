"""What `make simulate` reports and writes. The seeds themselves are stood in for, so that some can fail."""

from collections import Counter
from itertools import product

import pytest

from tests.support.simulation import __main__ as command
from tests.support.simulation.run import Outcome, SimulationError
from tests.support.simulation.tally import FAULTS, OPERATIONS, OTHER_FAULTS

ORIGINAL = command.PAGE.read_text(encoding="utf-8")
EVERYTHING = Counter([*OPERATIONS, *FAULTS, *OTHER_FAULTS, *product(OPERATIONS, FAULTS)])


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Returns the exit status, the output, and the page if it has changed."""
    page = tmp_path / "page.md"
    page.write_text(ORIGINAL, encoding="utf-8")
    monkeypatch.setattr(command, "PAGE", page)
    monkeypatch.setattr(command, "FULL_RUN_SEEDS", 7)

    def run(*arguments, counts=EVERYTHING, errors=()):
        def simulate(seed):
            if seed in errors:
                raise errors[seed]
            return Outcome([], counts)

        monkeypatch.setattr(command, "simulate", simulate)
        status = command.main(["--jobs", "1", *arguments])
        after = page.read_text(encoding="utf-8")
        return status, capsys.readouterr().out, None if after == ORIGINAL else after

    return run


def test_only_a_full_run_writes_its_totals(run):
    assert run("--seeds", "6")[::2] == (0, None)
    status, _, page = run()
    assert status == 0
    assert "the seeds 0 to 6 all passed" in page
    assert "| Roll | 7 | 7 | 7 | 7 | 7 | 7 | 7 |" in page
    assert page.count("<!-- END results -->") == ORIGINAL.count("<!-- END results -->")


def test_every_failing_seed_is_listed(run):
    status, output, page = run(errors={seed: SimulationError(seed, "lost: a record", []) for seed in (1, 5)})
    assert (status, page) == (1, None)
    assert "Seed 5 failed in the mode journal: lost: a record" in output
    assert "Failed: [1, 5]." in output


def test_a_run_fails_if_a_fault_never_strikes_an_operation(run):
    status, output, page = run(counts=EVERYTHING - Counter([("offload", "full disk")]))
    assert (status, page) == (1, None)
    assert "Never happened: full disk during offload." in output


def test_an_interrupted_run_says_where_to_go_on(run):
    status, output, page = run("--first", "100", errors={104: KeyboardInterrupt()})
    assert (status, page) == (1, None)
    assert "--first 104 --seeds 3" in output
