import pytest

from benchmarks.report import Outcome, headline, table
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
    ("kop", "missed", "verdict"),
    [
        (60, True, "**50% short, and below its floor of 0.8**"),
        (80, False, "33% short"),
        (119.9, False, "1% short"),
        (120, False, "met"),
    ],
)
def test_the_verdict_follows_the_floor_and_the_goal(kop, missed, verdict):
    judged = outcome("produce-large", [100], [kop])
    assert (judged.missed, cells(judged)[-1]) == (missed, verdict)


def test_a_rate_shows_how_busy_each_side_was():
    assert cells(outcome("synced-single", [1400], [140_000]))[3:8] == [
        "1.4k/s (broker 90%, client 40%)",
        "140k/s (broker 100%, client 50%)",
        "100.0",
        "30",
        "met",
    ]


def test_a_figure_says_so_if_the_broker_was_still_compiling():
    warm, cold = (Outcome(ROWS[0], [Reading(1, jit_busy=share)], []) for share in (0.04, 0.2))
    assert cells(cold)[3] == cells(warm)[3] + ", JIT 20%"


def test_a_broker_alone_gets_no_verdict():
    alone = outcome("launch", [], [0.5])
    assert not alone.missed
    assert cells(alone)[3:] == ["", "0.50 s", "", "10", ""]


def test_the_headline_names_every_row_that_kafka_wins_however_narrowly():
    outcomes = [outcome(row.name, [1000], [999 if row.figure.is_rate else 1001]) for row in ROWS]
    text = " ".join(headline(outcomes).split())
    against_kafka = [row for row in ROWS if not row.name.startswith("format-")]
    assert f"ahead in 0 of the {len(against_kafka)} rows" in text
    assert [row for row in ROWS if f"{row.label} (0.99)" in text.partition("Kafka wins")[2]] == against_kafka


def test_the_headline_keeps_wins_and_losses_apart():
    text = headline([outcome("launch", [5], [1]), outcome("commits", [4], [2]), outcome("crowd", [1], [2])])
    assert "ahead in 2 of the 3 rows" in text
    assert text.endswith("- kop's wins include start-up time (5.00).\n- Kafka wins offset commits (0.50).")
