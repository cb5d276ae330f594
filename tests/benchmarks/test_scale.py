"""The scale benchmark's verdicts."""

from benchmarks.scale.growth import Outcome, table
from benchmarks.scale.jobs import JOBS
from benchmarks.scale.trial import Cost

PARTITIONS, *_, STORED = JOBS
USUAL = Cost(seconds=1, cpu_seconds=0.5, memory_bytes=20_000_000, stall_seconds=0.01)


def outcome(job, step, tenfold, usual=USUAL):
    return Outcome(job, job.usual_size, {step: usual}, {step: tenfold})


def test_linear_growth_passes_and_faster_growth_is_named_and_marked():
    assert outcome(PARTITIONS, "write", Cost(10, 5, 200_000_000, 0.05)).excesses() == []

    quadratic = outcome(PARTITIONS, "write", Cost(10, 50, 200_000_000, 0.05))

    assert quadratic.excesses() == ["partitions, write: CPU grew 100.0 times, and may grow 15 times"]
    assert table([quadratic]).splitlines()[-1] == (
        "| 1,000 → 10,000 partitions | write | 1.00 → 10.00 (10.0x) | **0.50 → 50.00 (100.0x)** | 20 → 200 (10.0x) "
        "| 10 → 50 |"
    )


def test_stored_data_may_slow_a_write_but_neither_slow_a_start_nor_take_memory():
    assert outcome(STORED, "write", USUAL._replace(seconds=10)).excesses() == []
    assert len(outcome(STORED, "start after kill -9", USUAL._replace(seconds=3)).excesses()) == 1
    assert len(outcome(STORED, "write", USUAL._replace(memory_bytes=60_000_000)).excesses()) == 1


def test_a_figure_too_small_to_measure_excuses_only_another_small_one():
    nothing = Cost(0, 0, 0, 0)

    assert outcome(PARTITIONS, "read", Cost(0.3, 0.3, 1_000_000, 0), nothing).excesses() == []
    assert len(outcome(PARTITIONS, "read", Cost(3, 0.3, 1_000_000, 0), nothing).excesses()) == 1
