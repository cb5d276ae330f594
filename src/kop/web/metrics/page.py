"""Samples, and their text."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from kop.histogram import BOUNDS_SECONDS, Histogram
from kop.web.metrics.catalog import FAMILIES, Family
from kop.web.turns import Turns

if TYPE_CHECKING:
    from prometheus_client import Metric

_SAMPLES_PER_PIECE = 100
_BOUNDS = [*map(str, BOUNDS_SECONDS), "+Inf"]


class Page:
    def __init__(self) -> None:
        self._samples: defaultdict[Family, list[tuple[str, dict[str, str], float]]] = defaultdict(list)

    def add(self, family: Family, value: float, *labels: str) -> None:
        self._samples[family].append((family.name, dict(zip(family.labels, labels, strict=True)), value))

    def add_histogram(self, family: Family, histogram: Histogram, *labels: str) -> None:
        named = dict(zip(family.labels, labels, strict=True))
        counts = list(accumulate(histogram.counts))
        samples = self._samples[family]
        for bound, count in zip(_BOUNDS, counts, strict=True):
            samples.append((f"{family.name}_bucket", {**named, "le": bound}, count))
        samples.append((f"{family.name}_count", named, counts[-1]))
        samples.append((f"{family.name}_sum", named, histogram.sum_seconds))

    async def text(self, turns: Turns) -> bytes:
        # On a thread, because it lists /proc/self/fd, and because the first call is what imports the library.
        process = await asyncio.to_thread(_process_text)
        pieces = []
        for family in FAMILIES:
            samples = self._samples[family]
            for start in range(0, len(samples) or 1, _SAMPLES_PER_PIECE):
                piece = _family_text(family, samples[start : start + _SAMPLES_PER_PIECE])
                pieces.append(piece.split(b"\n", 2)[2] if start else piece)  # HELP and TYPE may appear only once.
                await turns.give_way()
        return b"".join([*pieces, process])


class _Collected:
    def __init__(self, metrics: Iterable["Metric"]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable["Metric"]:
        return self._metrics


def _family_text(family: Family, samples: Sequence[tuple[Any, ...]]) -> bytes:
    from prometheus_client import Metric, generate_latest

    metric = Metric(family.name.removesuffix("_total"), family.meaning, family.kind)
    for sample in samples:
        metric.add_sample(*sample)
    return generate_latest(_Collected([metric]))


def _process_text() -> bytes:
    from prometheus_client import ProcessCollector, generate_latest

    return generate_latest(ProcessCollector(registry=None))
