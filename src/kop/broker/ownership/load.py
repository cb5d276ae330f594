"""Measures this broker's bundles, and finds those that are hot enough to split."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from kop.broker.ownership.bundles import BundleTable, point_of
from kop.broker.topics import Topic
from kop.config.settings import Settings
from kop.errors import KopError
from kop.ledger.context import MB
from kop.names import Namespace
from kop.partition.partition import Partition
from kop.system.tasks import Pace


class Rates(NamedTuple):
    """Per second."""

    records_in: float = 0
    records_out: float = 0
    bytes_in: float = 0
    bytes_out: float = 0


@dataclass(slots=True)
class BundleLoad:
    points: list[int] = field(default_factory=list)
    """Of its partitions."""
    busy_points: list[int] = field(default_factory=list)
    rates: Rates = field(default_factory=Rates)

    def split_point(self, settings: Settings) -> int | None:
        """None unless it is hot and a split would divide the heat: one busy partition is as hot in any bundle."""
        if len(self.points) > settings.load_balancer_namespace_bundle_max_topics:
            return median(self.points)
        records, size = self.rates.records_in + self.rates.records_out, self.rates.bytes_in + self.rates.bytes_out
        is_hot = (
            records > settings.load_balancer_namespace_bundle_max_msg_rate
            or size > settings.load_balancer_namespace_bundle_max_bandwidth_mbytes * MB
        )
        return median(self.busy_points) if is_hot else None


class Load(NamedTuple):
    bundles: dict[tuple[Namespace, str], BundleLoad]
    stored_bytes: Counter[Namespace]


class LoadMeter:
    def __init__(self, now_ms: int) -> None:
        self._measured_ms = now_ms
        self._counted: dict[Partition, Rates] = {}

    async def measure(self, owned: Iterable[tuple[Topic, int, Partition]], table: BundleTable, now_ms: int) -> Load:
        """Rates are those since the last call, for partitions that were owned then too."""
        load, seconds = Load({}, Counter()), max(now_ms - self._measured_ms, 1) / 1000
        before, self._counted, self._measured_ms = self._counted, {}, now_ms
        pace = Pace()
        for topic, index, partition in owned:
            await pace.step()
            namespace, point = topic.name.home, point_of(topic.name, index)
            with suppress(KopError):
                load.stored_bytes[namespace] += sum(ledger.length for ledger in partition.log.chain.ledgers)
            counts = Rates(partition.records_in, partition.records_out, partition.bytes_in, partition.bytes_out)
            self._counted[partition] = counts
            if (bundle := table.holding(namespace, point)) is None:
                continue
            found = load.bundles.setdefault((namespace, bundle.name), BundleLoad())
            found.points.append(point)
            if (earlier := before.get(partition, counts)) != counts:
                found.busy_points.append(point)
                steps = zip(found.rates, counts, earlier, strict=True)
                found.rates = Rates(*(rate + (new - old) / seconds for rate, new, old in steps))
        return load


def median(points: Sequence[int]) -> int | None:
    """A boundary with half of the points on each side, if they can be parted."""
    ordered = sorted(set(points))
    half = len(ordered) // 2
    return (ordered[half - 1] + ordered[half] + 1) // 2 if half else None
