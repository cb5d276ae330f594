"""The series of groups. At most `metricsMaxGroupTopics` pairs of a group and a topic have their own."""

import hashlib
from collections import Counter
from itertools import chain

from kop.broker.group_progress import Backlog, ShardState
from kop.broker.service import BrokerService
from kop.names import Namespace, TopicName
from kop.web.metrics import catalog
from kop.web.metrics.page import Page
from kop.web.metrics.topics import OTHER
from kop.web.turns import Turns

MAX_LABEL_LENGTH = 200
_AT_RISK = 0.5
"""From this share of its retention on, a pair is named ahead of all others, so that an alert can say which it is."""

_Pair = tuple[Namespace, str, TopicName]


class GroupSeries:
    """A pair keeps its series from one scrape to the next, unless one at risk needs the place."""

    def __init__(self, service: BrokerService) -> None:
        self._service = service
        self._named: set[_Pair] = set()

    async def write(self, page: Page, turns: Turns) -> None:
        service = self._service
        choice = _Choice(service.settings.metrics_max_group_topics)
        states: Counter[str] = Counter()
        for source in service.group_sources:
            async for group, backlogs in service.backlogs.of(source.groups()):
                states[group.state] += 1
                await turns.give_way()
                for topic, backlog in backlogs.items():
                    pair = group.namespace, group.group_id, topic.name
                    choice.offer(pair, backlog, was_named=pair in self._named)
        chosen = choice.settle()
        self._named = set(chosen)
        for (namespace, group_id, name), backlog in chosen.items():
            topic_label = name.local_name if name.home == namespace else "/".join(name)
            _write(page, backlog, str(namespace), shortened(group_id), topic_label)
            await turns.give_way()
        if choice.folded:
            _write(page, choice.others, OTHER, OTHER, OTHER)
        page.add(catalog.FOLDED, choice.folded, "group")
        for state, count in states.items():
            page.add(catalog.GROUPS, count, state)
        shards = Counter(state for source in service.group_sources for state in source.shard_states())
        for shard_state in ShardState:
            page.add(catalog.SHARDS, shards[shard_state], shard_state.value)


class _Choice:
    """Picks the pairs to name in one pass, holding no more than a few times the limit."""

    def __init__(self, limit: int) -> None:
        self.others = Backlog()
        self.folded = 0
        self._limit = limit
        self._ranks: list[list[tuple[_Pair, Backlog]]] = [[], [], []]

    def offer(self, pair: _Pair, backlog: Backlog, *, was_named: bool) -> None:
        rank = self._ranks[0 if backlog.retention_used >= _AT_RISK or backlog.missed else 1 if was_named else 2]
        if len(rank) < self._limit:
            rank.append((pair, backlog))
        else:
            self._fold(backlog)

    def settle(self) -> dict[_Pair, Backlog]:
        ranked = list(chain.from_iterable(self._ranks))
        for _, backlog in ranked[self._limit :]:
            self._fold(backlog)
        return dict(ranked[: self._limit])

    def _fold(self, backlog: Backlog) -> None:
        self.others = self.others.plus(backlog)
        self.folded += 1


def _write(page: Page, backlog: Backlog, *labels: str) -> None:
    page.add(catalog.LAG, backlog.lag, *labels)
    page.add(catalog.MISSED, backlog.missed, *labels)
    page.add(catalog.RETENTION_USED, backlog.retention_used, *labels)


def shortened(text: str) -> str:
    """The result for a long text is longer than any that is left whole, so two texts never share a label."""
    if len(text) <= MAX_LABEL_LENGTH:
        return text
    return f"{text[:MAX_LABEL_LENGTH]}...{hashlib.sha256(text.encode()).hexdigest()[:16]}"
