"""Turns readings into ratios, verdicts, a Markdown table and a headline."""

import textwrap
from dataclasses import dataclass
from statistics import median

from benchmarks.rows import ENTRY_FORMAT, STEADY_JIT_SHARE, Figure, Reading, Row

_HEADINGS = ("Row", "Pair", "Work", "Kafka", "kop", "Ratio", "Goal", "Verdict")
_FEATURED = (
    "produce-large",
    "produce-single",
    "latency",
    "synced-large",
    "synced-single",
    "launch",
    "rss-idle",
    "spark-small",
)
"""The wins that the headline may name. It names every loss."""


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
        return self.ratio is not None and self.ratio < self.row.floor

    @property
    def meets_goal(self) -> bool:
        return self.ratio is not None and self.ratio >= self.row.goal


def median_of(readings: list[Reading]) -> Reading:
    return Reading(
        median(reading.value for reading in readings),
        median(reading.broker_busy for reading in readings),
        median(reading.client_busy for reading in readings),
        median(reading.jit_busy for reading in readings),
    )


def describe(figure: Figure, reading: Reading) -> str:
    still_compiling = f", JIT {reading.jit_busy:.0%}" if reading.jit_busy > STEADY_JIT_SHARE else ""
    return _with_unit(figure, reading) + still_compiling


def _with_unit(figure: Figure, reading: Reading) -> str:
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


def ratio_text(ratio: float) -> str:
    """A loss is never rounded up to a draw."""
    return f"{ratio:.1f}" if ratio >= 9.995 else f"{min(ratio, 0.99) if ratio < 1 else ratio:.2f}"


def _verdict(outcome: Outcome) -> str:
    if outcome.ratio is None:
        return ""
    if outcome.meets_goal:
        return "met"
    short = f"{max(1 - outcome.ratio / outcome.row.goal, 0.01):.0%} short"
    return f"**{short}, and below its floor of {outcome.row.floor:g}**" if outcome.missed else short


def _cells(outcome: Outcome) -> tuple[str, ...]:
    row, ratio = outcome.row, outcome.ratio
    return (
        f"`{row.name}`",
        row.workload.pair.value if row.workload and row.figure is not Figure.QUERY_TIME else "",
        row.work,
        *(describe(row.figure, median_of(readings)) if readings else "" for readings in (outcome.kafka, outcome.kop)),
        "" if ratio is None else ratio_text(ratio),
        f"{row.goal:g}",
        _verdict(outcome),
    )


def table(outcomes: list[Outcome]) -> str:
    lines = [_HEADINGS, *map(_cells, outcomes)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, tuple("-" * width for width in widths))
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def headline(outcomes: list[Outcome]) -> str:
    """Every outcome must have a ratio."""
    contests = [each for each in outcomes if each.row.workload is not ENTRY_FORMAT]
    wins = [each for each in contests if each.ratio >= 1]
    featured = [each for each in wins if each.row.name in _FEATURED]
    losses = [each for each in contests if each.ratio < 1]
    summary = (
        f"Beside Apache Kafka 4.4 on the same hardware, kop is ahead in {len(wins)} of the {len(contests)} rows of "
        '[the benchmark](docs/performance.md). A ratio above 1 means that kop is better. "Synced" means that both '
        'brokers sync every write, and "default" that only kop does; otherwise neither does.'
    )
    items = [f"- kop's wins include {_listed(featured)}."] if featured else []
    items.append(f"- Kafka wins {_listed(losses)}." if losses else "- Kafka wins no row.")
    wrapped = (textwrap.fill(item, 120, subsequent_indent="  ", break_on_hyphens=False) for item in items)
    return textwrap.fill(summary, 120, break_on_hyphens=False) + "\n\n" + "\n".join(wrapped)


def _listed(outcomes: list[Outcome]) -> str:
    *others, last = (f"{each.row.label} ({ratio_text(each.ratio)})" for each in outcomes)
    return f"{', '.join(others)} and {last}" if others else last
