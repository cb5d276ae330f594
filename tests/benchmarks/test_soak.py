import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.pages import with_results
from benchmarks.soak.judgement import COUNTED, Sample, judge, table
from benchmarks.soak.records import Coverage, SoakError, number_in, value_of
from benchmarks.soak.run import Plan

ROOT = Path(__file__).parents[2]
PLAN = Plan()
MB = 10**6
COUNTS = dict.fromkeys(COUNTED, 1) | {"stream bytes": 36_000 * MB, "cold bytes": 30_000 * MB}


def steady(second):
    """It grows during the warm-up, and is a sawtooth from then on."""
    grown = min(second / 250, 1)
    return Sample(
        second, (60 + 40 * grown + second % 7) * MB, 100 + second % 30, (3000 * grown + second % 9 * 30) * MB, 0.02
    )


def unmet(change=lambda sample: sample, counts=COUNTS, seconds=range(1200)):
    return [each.what for each in judge(PLAN, [change(steady(at)) for at in seconds], counts) if not each.is_met]


def test_growth_during_the_warm_up_and_a_sawtooth_pass():
    assert unmet() == []


@pytest.mark.parametrize(
    ("field", "per_minute", "title"),
    [("memory", 0.6 * MB, "Resident memory"), ("descriptors", 1, "File descriptors"), ("disk", 20 * MB, "Disk use")],
)
def test_a_slow_leak_fails(field, per_minute, title):
    def leaking(sample):
        return sample._replace(**{field: getattr(sample, field) + per_minute * sample.at_s / 60})

    assert unmet(leaking) == [title]


def test_memory_that_swells_and_is_given_back_before_the_end_fails():
    assert unmet(lambda each: each._replace(memory=each.memory * (2 if 700 < each.at_s < 800 else 1))) == [
        "Resident memory"
    ]


@pytest.mark.parametrize("at_s", [3, 1199])
def test_one_stall_fails_even_during_the_warm_up(at_s):
    assert unmet(lambda each: each._replace(stall_s=0.101) if each.at_s == at_s else each) == [
        "Longest stall of the event loop"
    ]


def test_a_gap_in_which_a_stall_could_hide_fails():
    assert unmet(seconds=[*range(500), *range(560, 1200)]) == ["Longest stall of the event loop"]


def test_a_run_that_ends_early_is_not_flat():
    assert unmet(seconds=range(800)) == ["Resident memory", "File descriptors", "Disk use"]


@pytest.mark.parametrize("name", COUNTS)
def test_an_activity_that_did_not_happen_fails(name):
    assert unmet(counts=COUNTS | {name: 0})


def test_a_load_that_fell_behind_its_pace_fails():
    assert len(unmet(counts=COUNTS | {"stream bytes": 34_000 * MB})) == 1


def test_the_page_takes_the_table_and_shows_a_miss():
    page = with_results((ROOT / "docs/reliability.md").read_text(), "soak", table(judge(PLAN, [], COUNTS)))
    assert "| Disk use | no samples | At most 5% above the first | **no** |" in page


@pytest.mark.parametrize(
    "value", [None, value_of(7, 99), value_of(7, 100)[:-1] + b"?", value_of(7, 8) + value_of(8, 100)[8:]]
)
def test_a_record_that_differs_from_the_written_one_is_noticed(value):
    assert number_in(value_of(7, 100), 100) == 7
    with pytest.raises(SoakError):
        number_in(value, 100)


def test_coverage_stops_at_a_message_that_nobody_has_seen():
    seen = Coverage()
    for number in (1, 0, 0, 3, 4):
        seen.add(number)
    assert seen.first_missing == 2
    seen.add(2)
    assert seen.first_missing == 5


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_short_soak_does_every_activity_and_reads_what_it_wrote():
    """It is too short to judge flatness by, and a test does not judge speed."""
    command = [sys.executable, "-m", "benchmarks.soak", "--minutes", "3", "--rate", "2"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "error:" not in output
    activities = [line for line in output.splitlines() if "| Some |" in line]
    assert activities
    assert all(line.endswith("| yes |") for line in activities)
