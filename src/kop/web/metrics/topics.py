"""The series of topics. At most `metricsMaxTopics` have their own; the rest are added up under one label set."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from uuid import UUID

from kop.broker.service import BrokerService
from kop.broker.topics import Topic
from kop.errors import DamageError, KopError
from kop.partition.partition import Partition
from kop.web.metrics import catalog
from kop.web.metrics.page import Page
from kop.web.turns import Turns

OTHER = "(other)"
"""No namespace can have this name, so no client can imitate the label set."""

_TRAFFIC = (catalog.BYTES_IN, catalog.RECORDS_IN, catalog.BYTES_OUT, catalog.RECORDS_OUT)
_NO_TRAFFIC = (0, 0, 0, 0)
_PARTITION_STATES = ("loading", "serving", "failed", "damaged")


@dataclass(slots=True)
class _Figures:
    traffic: tuple[int, ...] = _NO_TRAFFIC
    storage_bytes: int = 0
    partitions: int = 0
    damaged: int = 0

    def write(self, page: Page, *labels: str) -> None:
        for family, value in zip(_TRAFFIC, self.traffic, strict=True):
            page.add(family, value, *labels)
        page.add(catalog.STORAGE, self.storage_bytes, *labels)
        page.add(catalog.TOPIC_PARTITIONS, self.partitions, *labels)
        page.add(catalog.DAMAGED, self.damaged, *labels)


class TopicSeries:
    """A topic keeps its series until it is deleted. Then the oldest of those without one takes its place."""

    def __init__(self, service: BrokerService) -> None:
        self._service = service
        self._named: set[UUID] = set()
        self._folded: dict[UUID, tuple[int, ...]] = {}
        """The traffic of each of the others, as far as it has been counted."""
        self._folded_traffic: tuple[int, ...] = _NO_TRAFFIC
        """It grows by differences, so that it never falls when a topic leaves."""

    async def write(self, page: Page, turns: Turns) -> None:
        service = self._service
        self._named = {topic_id for topic_id in self._named if service.topics.by_id(topic_id) is not None}
        topics = list(service.topics)
        states: Counter[str] = Counter()
        others, folded = _Figures(self._folded_traffic), {}
        for topic in topics:
            figures = await self._measure(topic, states, turns)
            if topic.id in self._named or len(self._named) < service.settings.metrics_max_topics:
                self._named.add(topic.id)
                figures.write(page, str(topic.name.home), topic.name.local_name)
                continue
            amounts = zip(others.traffic, figures.traffic, self._folded.get(topic.id, _NO_TRAFFIC), strict=True)
            others.traffic = tuple(total + now - counted for total, now, counted in amounts)
            others.storage_bytes += figures.storage_bytes
            others.partitions += figures.partitions
            others.damaged += figures.damaged
            folded[topic.id] = figures.traffic
        self._folded, self._folded_traffic = folded, others.traffic
        if folded:
            others.write(page, OTHER, OTHER)
        page.add(catalog.FOLDED, len(folded), "topic")
        page.add(catalog.TOPICS, len(topics))
        for state in _PARTITION_STATES:
            page.add(catalog.PARTITIONS, states[state], state)

    async def _measure(self, topic: Topic, states: Counter[str], turns: Turns) -> _Figures:
        figures = _Figures()
        bytes_in = records_in = bytes_out = records_out = 0
        for partition in topic.partitions:
            bytes_in += partition.bytes_in
            records_in += partition.records_in
            bytes_out += partition.bytes_out
            records_out += partition.records_out
            if not partition.is_owned:  # What it counted while it was owned stays in the counters.
                continue
            state, size = _inspect(partition, self._service.metrics.store.damaged_ledgers)
            states[state] += 1
            figures.storage_bytes += size
            figures.partitions += 1
            figures.damaged += state == "damaged"
            await turns.give_way()
        figures.traffic = bytes_in, records_in, bytes_out, records_out
        return figures


def _inspect(partition: Partition, damaged_ledgers: Container[int]) -> tuple[str, int]:
    """The partition's state, and the size of its ledgers."""
    if partition.loading is not None:
        return "loading", 0
    try:
        ledgers = partition.log.chain.ledgers
    except KopError:
        ledgers = ()
    size = sum(ledger.length for ledger in ledgers)
    if isinstance(partition.error, DamageError) or any(ledger.ledger_id in damaged_ledgers for ledger in ledgers):
        return "damaged", size
    return "serving" if partition.error is None else "failed", size
