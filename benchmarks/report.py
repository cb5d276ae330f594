"""Turns readings into ratios, verdicts and a Markdown table."""

from dataclasses import dataclass
from statistics import median

from benchmarks.rows import Figure, Reading, Row

BEGIN_MARKER = "<!-- BEGIN results: written by `make bench` -->"
END_MARKER = "<!-- END results -->"
_HEADINGS = ("Row", "Pair", "Work", "Kafka", "kop", "Ratio", "Target", "Goal", "Met")


@dataclass(frozen=True)
class Outcome:
    """A row's readings, one per round. A broker that did not run has none."""

    row: Row
    kafka: list[Reading]
    kop: list[Reading]

    @property
    def ratio(self) -> float | None:
        """The ratio of the medians; above 1 means that kop is better."""
        if not (self.kafka and self.kop):
            return None
        kafka, kop = median_of(self.kafka).value, median_of(self.kop).value
        return kop / kafka if self.row.figure.is_rate else kafka / kop

    @property
    def missed(self) -> bool:
        return self.ratio is not None and self.ratio < self.row.first


def median_of(readings: list[Reading]) -> Reading:
    return Reading(
        median(reading.value for reading in readings),
        median(reading.broker_busy for reading in readings),
        median(reading.client_busy for reading in readings),
    )


def describe(figure: Figure, reading: Reading) -> str:
    value = reading.value
    match figure:
        case Figure.RATE | Figure.PRODUCE_RATE | Figure.READ_RATE:
            thousands = f"{value / 1e3:,.0f}" if value >= 1e5 else f"{value / 1e3:.3g}"
            return f"{thousands}k/s (broker {reading.broker_busy:.0%}, client {reading.client_busy:.0%})"
        case Figure.PRODUCE_CPU:
            return f"{value * 1e6:.2f} µs CPU per record"
        case Figure.P99:
            return f"{value * 1e3:.2f} ms p99"
        case Figure.LAUNCH_TIME | Figure.QUERY_TIME:
            return f"{value:.2f} s"
        case Figure.IDLE_RSS | Figure.LOADED_RSS:
            return f"{value / 1e6:,.0f} MB"


def _cells(outcome: Outcome) -> tuple[str, ...]:
    row, ratio = outcome.row, outcome.ratio
    if ratio is None:
        verdict = ""
    elif outcome.missed:
        verdict = "**no**"
    else:
        verdict = "yes, goal too" if ratio >= row.goal else "yes"
    return (
        f"`{row.name}`",
        row.workload.pair.value if row.workload and row.figure is not Figure.QUERY_TIME else "",
        row.work,
        *(describe(row.figure, median_of(readings)) if readings else "" for readings in (outcome.kafka, outcome.kop)),
        "" if ratio is None else f"{ratio:.2f}",
        f"{row.first:g}",
        f"{row.goal:g}",
        verdict,
    )


def table(outcomes: list[Outcome]) -> str:
    lines = [_HEADINGS, *map(_cells, outcomes)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, tuple("-" * width for width in widths))
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def with_results(page: str, results: str) -> str:
    """The page with `results` in place of whatever stands between its markers."""
    before, _, rest = page.partition(BEGIN_MARKER)
    _, end, after = rest.partition(END_MARKER)
    if not end:
        raise ValueError(f"the page needs {BEGIN_MARKER!r} and then {END_MARKER!r}")
    return f"{before}{BEGIN_MARKER}\n{results}\n{END_MARKER}{after}"
