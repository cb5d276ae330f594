"""The rules that a soak must meet, each of which gives one row of the table."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from benchmarks.soak.run import Plan
from kop.web.metrics.loop_watch import WINDOW_MS

LONGEST_STALL_S = 0.1
LEAST_SHARE_OF_RATE = 0.95


class Sample(NamedTuple):
    at_s: float
    memory: int
    descriptors: int
    disk: int
    stall_s: float
    """The longest of the last minute, at least."""


class Finding(NamedTuple):
    what: str
    measured: str
    rule: str
    is_met: bool


class _Gauge(NamedTuple):
    field: str
    title: str
    unit: str
    scale: float
    most_growth: float


_GAUGES = (
    _Gauge("memory", "Resident memory", " MB", 1e6, 0.05),
    _Gauge("descriptors", "File descriptors", "", 1, 0.05),
    _Gauge("disk", "Disk use", " MB", 1e6, 0.05),
)

_ACTIVITIES = {
    "Visits to a group that got records: classic, consumer protocol": ("classic visits", "consumer visits"),
    "Transactions: committed, aborted": ("commits", "aborts"),
    "Pulsar messages: written, refused once": ("Pulsar written", "refusals"),
    "Visits to a subscription: Shared, Key_Shared, Failover": ("Shared visits", "KeyShared visits", "Failover visits"),
    "Records removed by compaction": ("compacted away",),
    "Offsets of one partition deleted: by size, by time": ("deleted by size", "deleted by time"),
    "Short-lived topics with clients of their own; groups forgotten": ("short lives", "groups forgotten"),
}
COUNTED = [name for names in _ACTIVITIES.values() for name in names]


def judge(plan: Plan, samples: Sequence[Sample], counts: Mapping[str, int]) -> list[Finding]:
    return [
        *(_flatness(gauge, samples, plan.seconds) for gauge in _GAUGES),
        _stalls(samples),
        *_load(plan, counts),
        *(_activity(what, [counts.get(name, 0) for name in names]) for what, names in _ACTIVITIES.items()),
    ]


def table(findings: Sequence[Finding]) -> str:
    rows = [
        f"| {each.what} | {each.measured} | {each.rule} | {'yes' if each.is_met else '**no**'} |" for each in findings
    ]
    return "\n".join(["| | Measured | Rule | Met |", "|---|---|---|---|", *rows])


def _flatness(gauge: _Gauge, samples: Sequence[Sample], seconds: float) -> Finding:
    """The first quarter is the warm-up. Means, because checkpoints and retention make every figure a sawtooth."""
    quarters = [
        [getattr(each, gauge.field) for each in samples if number <= 4 * each.at_s / seconds < number + 1]
        for number in (1, 2, 3)
    ]
    rule = f"At most {gauge.most_growth:.0%} above the first"
    if not all(quarters):
        return Finding(gauge.title, "no samples", rule, False)
    means = [fmean(quarter) for quarter in quarters]
    measured = ", ".join(f"{mean / gauge.scale:,.0f}" for mean in means)
    peak = max(map(max, quarters)) / gauge.scale
    is_flat = max(means) <= means[0] * (1 + gauge.most_growth)
    return Finding(gauge.title, f"{measured}{gauge.unit}; peak {peak:,.0f}", rule, is_flat)


def _stalls(samples: Sequence[Sample]) -> Finding:
    what, rule = "Longest stall of the event loop", f"At most {LONGEST_STALL_S * 1000:.0f} ms"
    if len(samples) < 2 or any(after.at_s - before.at_s >= WINDOW_MS / 1000 for before, after in pairwise(samples)):
        return Finding(what, "not watched throughout", rule, False)
    longest_s = max(each.stall_s for each in samples)
    return Finding(what, f"{longest_s * 1000:,.0f} ms", rule, longest_s <= LONGEST_STALL_S)


def _load(plan: Plan, counts: Mapping[str, int]) -> list[Finding]:
    written, cold = counts.get("stream bytes", 0), counts.get("cold bytes", 0)
    rate = written / plan.seconds / 1e6
    return [
        Finding(
            "Written to the largest topic, and read three times",
            f"{written / 1e9:,.1f} GB at {rate:.1f} MB/s",
            f"At least {LEAST_SHARE_OF_RATE:.0%} of the pace",
            rate >= LEAST_SHARE_OF_RATE * plan.megabytes_per_second,
        ),
        Finding("Read from the device", f"{cold / 1e9:,.1f} GB", "At least half of that", cold >= written / 2 > 0),
    ]


def _activity(what: str, amounts: Sequence[int]) -> Finding:
    return Finding(what, "; ".join(f"{amount:,}" for amount in amounts), "Some", all(each > 0 for each in amounts))
