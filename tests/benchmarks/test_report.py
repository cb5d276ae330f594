import pytest

from benchmarks.__main__ import PAGE
from benchmarks.report import BEGIN_MARKER, END_MARKER, Outcome, table, with_results
from benchmarks.rows import ROWS, Reading


def outcome(name, kafka, kop):
    row = next(row for row in ROWS if row.name == name)
    return Outcome(row, [Reading(value, 0.9, 0.4) for value in kafka], [Reading(value, 1, 0.5) for value in kop])


def cells(outcome):
    return [cell.strip() for cell in table([outcome]).splitlines()[2].split("|")[1:-1]]


@pytest.mark.parametrize("name", ["produce-large", "read-single"])
def test_a_higher_rate_is_better(name):
    assert outcome(name, [100], [200]).ratio == 2


@pytest.mark.parametrize("name", ["produce-small", "latency", "launch", "rss-idle", "rss-loaded"])
def test_a_lower_cost_is_better(name):
    assert outcome(name, [100], [200]).ratio == 0.5


def test_one_wild_round_does_not_move_the_ratio():
    assert outcome("produce-large", [100, 1, 110], [9000, 50, 40]).ratio == 0.5


@pytest.mark.parametrize(
    ("kop", "missed", "verdict"), [(79, True, "**no**"), (80, False, "yes"), (120, False, "yes, goal too")]
)
def test_the_verdict_follows_the_target_and_the_goal(kop, missed, verdict):
    judged = outcome("produce-large", [100], [kop])
    assert (judged.missed, cells(judged)[-1]) == (missed, verdict)


def test_a_rate_shows_how_busy_each_side_was():
    assert cells(outcome("synced-single", [1400], [140_000]))[3:8] == [
        "1.4k/s (broker 90%, client 40%)",
        "140k/s (broker 100%, client 50%)",
        "100.00",
        "10",
        "30",
    ]


def test_a_broker_alone_gets_no_verdict():
    alone = outcome("launch", [], [0.5])
    assert not alone.missed
    assert cells(alone)[3:] == ["", "0.50 s", "", "5", "10", ""]


def test_new_results_replace_only_the_old_results():
    page = f"before\n{BEGIN_MARKER}\nold\n{END_MARKER}\nafter\n"
    assert with_results(page, "new") == page.replace("old", "new")


@pytest.mark.parametrize("page", ["", BEGIN_MARKER, END_MARKER, END_MARKER + BEGIN_MARKER])
def test_a_page_without_its_markers_is_refused(page):
    with pytest.raises(ValueError, match="the page needs"):
        with_results(page, "new")


def test_the_performance_page_takes_results():
    assert "fresh results" in with_results(PAGE.read_text(encoding="utf-8"), "fresh results")
