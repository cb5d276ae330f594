"""Puts a catalog together from a cluster's metadata, and waits until it is known to be whole.

Silence proves nothing, since brokers write nothing while nothing changes. So the reader finds out for itself how far
each log may have been acknowledged, from its chain and from the bookies, and waits for a tip that reaches that far.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import NamedTuple

from kop import formats
from kop.direct.sources import NotPublishedError, Wanted
from kop.errors import DamageError, StorageError
from kop.ledger.catalog import PublishedPartition
from kop.ledger.chain import Chain, LedgerInfo, stored_chain
from kop.ledger.tips import PAGES, Tip, unpack_page
from kop.metadata.keys import TOPICS
from kop.metadata.migration import refuse_unfinished_migration
from kop.metadata.store import MetadataStore
from kop.names import TopicName
from kop.partition.snapshots import stored_snapshot
from kop.system.tasks import for_each

_MIN_PAUSE_S = 0.1

LengthBound = Callable[[int], Awaitable[int]]
"""For an open ledger, a length that covers all that its writer had confirmed before the call."""


class _Goal(NamedTuple):
    """What a publication must reach: the sealed ledgers' end, and so many bytes of the open one."""

    offset: int
    open_ledger: LedgerInfo | None = None
    length: int = 0

    def is_reached_by(self, tip: Tip) -> bool:
        ledger = self.open_ledger
        return tip.end_offset >= self.offset and (
            ledger is None
            or (tip.ledger_id == ledger.ledger_id and tip.length >= self.length)
            or (self.length == 0 and tip.epoch >= ledger.epoch)
        )


class ClusterCatalog:
    def __init__(self, metadata: MetadataStore, length_bound: LengthBound, limit_s: float) -> None:
        self._metadata = metadata
        self._length_bound = length_bound
        self._limit_s = limit_s

    async def look(self, wanted: Wanted, *, ask_bookies: bool) -> list[PublishedPartition]:
        """As `Catalog.current`, or without the bookies as `Catalog.recent`. The partitions not wanted are bare."""
        deadline = monotonic() + self._limit_s
        goals: dict[str, _Goal] = {}
        found: dict[str, PublishedPartition] = {}
        while True:
            began = monotonic()
            try:
                listed = await self._list()
                missing = [each for name, each in listed.items() if name not in found and wanted(each)]
                tips = await self._tips() if missing else {}
                await for_each(missing, partial(self._try, tips, goals, found, ask_bookies))
                late = next((each for each in missing if _log_name(each) not in found), None)
                if late is None:
                    return [found.get(name, each) for name, each in listed.items()]
                cause = f"Partition {late.index} of {late.topic!r} may hold more than its broker has published"
                problem = f"{cause}: the broker died, hangs or cannot load it, and no other has taken over."
            except DamageError:
                raise
            except StorageError as error:
                problem = str(error)
            if monotonic() > deadline:
                raise NotPublishedError(f"A read could miss records, even after {self._limit_s:g} s. {problem}")
            await asyncio.sleep(max(_MIN_PAUSE_S, monotonic() - began))

    async def mentions(self, topic_id: str) -> bool:
        return await stored_chain(f"{topic_id}-0", self._metadata) is not None

    async def _list(self) -> dict[str, PublishedPartition]:
        records = await self._metadata.children(TOPICS)
        await refuse_unfinished_migration(self._metadata)
        listed = {}
        for key, record in records.items():
            with formats.TOPIC.reading(record.value, f"{TOPICS}/{key}") as fields:
                for index in range(fields["partitions"]):
                    partition = PublishedPartition(str(TopicName(*fields["name"])), fields["id"], index, loading=True)
                    listed[_log_name(partition)] = partition
        return listed

    async def _tips(self) -> dict[str, Tip]:
        pages = await self._metadata.children(PAGES)
        tips = (tip for name, page in pages.items() for tip in unpack_page(page.value, name))
        return {tip.log_name: tip for tip in sorted(tips, key=lambda tip: (tip.epoch, tip.end_offset))}

    async def _try(
        self,
        tips: dict[str, Tip],
        goals: dict[str, _Goal],
        found: dict[str, PublishedPartition],
        ask_bookies: bool,
        bare: PublishedPartition,
    ) -> None:
        """The chain is read after the tip, so it holds all that the tip speaks of."""
        name = _log_name(bare)
        chain = await stored_chain(name, self._metadata)
        if chain is None:  # It was never opened, if its topic is still listed in the next round.
            if goals.get(name) == _Goal(0):
                found[name] = replace(bare, loading=False)
            goals.setdefault(name, _Goal(0))
            return
        open_ledger = chain.ledgers[-1] if chain.ledgers and not chain.ledgers[-1].sealed else None
        sealed_end = open_ledger.first_offset if open_ledger else chain.end_offset
        if name not in goals:
            length = await self._length_bound(open_ledger.ledger_id) if open_ledger and ask_bookies else 0
            goals[name] = _Goal(sealed_end, open_ledger, length)
        elif (meant := goals[name].open_ledger) and not (open_ledger and open_ledger.ledger_id == meant.ledger_id):
            goals[name] = _Goal(sealed_end)
        tip = tips.get(name)
        if tip is not None and goals[name].is_reached_by(tip) and tip.stable_offset >= chain.start_offset:
            found[name] = _at_tip(bare, chain, tip)
        elif open_ledger is None and (at_rest := await self._at_rest(bare, chain)):
            found[name] = at_rest

    async def _at_rest(self, bare: PublishedPartition, chain: Chain) -> PublishedPartition | None:
        """A log that was closed has a snapshot at its end."""
        start, end = chain.start_offset, chain.end_offset
        partition = PublishedPartition(bare.topic, bare.topic_id, bare.index, start, end, end, chain.ledgers)
        if start == end:
            return partition
        snapshot = await stored_snapshot(_log_name(bare), self._metadata)
        if snapshot is None or snapshot.offset != end:
            return None
        aborted = tuple(snapshot.transactions.aborted_between(0, end))
        return replace(partition, stable_offset=max(snapshot.transactions.stable_offset(end), start), aborted=aborted)


def _at_tip(bare: PublishedPartition, chain: Chain, tip: Tip) -> PublishedPartition:
    ledgers = [each for each in chain.ledgers if each.sealed]
    if chain.ledgers and not (last := chain.ledgers[-1]).sealed and last.ledger_id == tip.ledger_id:
        last = replace(last, max_timestamp=tip.max_timestamp, last_append_ms=tip.last_append_ms)
        ledgers.append(replace(last, end_offset=tip.end_offset, length=tip.length))
    offsets = chain.start_offset, tip.end_offset, tip.stable_offset
    return PublishedPartition(bare.topic, bare.topic_id, bare.index, *offsets, tuple(ledgers), aborted=tip.aborted)


def _log_name(partition: PublishedPartition) -> str:
    return f"{partition.topic_id}-{partition.index}"
