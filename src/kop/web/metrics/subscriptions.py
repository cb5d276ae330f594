"""The series of subscriptions. At most `metricsMaxGroupTopics` have their own."""

from collections import Counter
from contextlib import suppress
from uuid import UUID

from kop.broker.service import BrokerService
from kop.broker.topics import Topic
from kop.errors import KopError
from kop.web.metrics import catalog
from kop.web.metrics.groups import shortened
from kop.web.metrics.page import Page
from kop.web.metrics.topics import OTHER
from kop.web.turns import Turns


class SubscriptionSeries:
    """A subscription keeps its series until it is deleted. Readers have none."""

    def __init__(self, service: BrokerService) -> None:
        self._service = service
        self._named: set[tuple[UUID, str]] = set()

    async def write(self, page: Page, turns: Turns) -> None:
        settings = self._service.settings
        room, named = settings.metrics_max_group_topics - len(self._named), set()
        folded = folded_backlog = 0
        for topic in self._service.topics if settings.pulsar_listeners else ():
            for name, backlog in (await self._backlogs(topic, turns)).items():
                if (topic.id, name) not in self._named and (room := room - 1) < 0:
                    folded, folded_backlog = folded + 1, folded_backlog + backlog
                    continue
                named.add((topic.id, name))
                page.add(catalog.BACKLOG, backlog, str(topic.name.home), shortened(name), topic.name.local_name)
        self._named = named
        if folded:
            page.add(catalog.BACKLOG, folded_backlog, OTHER, OTHER, OTHER)
        page.add(catalog.FOLDED, folded, "subscription")

    async def _backlogs(self, topic: Topic, turns: Turns) -> Counter[str]:
        """Covers the partitions that can be read."""
        backlogs: Counter[str] = Counter()
        for index, partition in enumerate(topic.partitions):
            if partition.loading is None:
                with suppress(KopError):
                    for subscription in await self._service.subscriptions.of(topic, index):
                        if subscription.is_durable:
                            backlogs[subscription.key.name] += subscription.backlog()
            await turns.give_way()
        return backlogs
