"""The copying of one partition. It stores no position: it goes on from the end of its own log."""

import asyncio
import logging
from dataclasses import replace

from kop.broker.mirror import Mirror
from kop.broker.service import BrokerService
from kop.broker.topics import Topic
from kop.errors import KopError, StorageQuotaError
from kop.partition.copying import copy_batches, gap_until, has_gap, last_batch
from kop.partition.lost_markers import with_aborts
from kop.protocol.kafka.error_codes import ErrorCode
from kop.protocol.kafka.links.apis import DivergedError, SourceError
from kop.protocol.kafka.links.cluster import EARLIEST, LATEST
from kop.protocol.kafka.links.fetching import PARTITION_BYTES, Fetched, Fetcher, Spot, check_answer
from kop.records import read_header
from kop.records.batch import TRANSACTIONAL
from kop.records.foreign import ForeignBatch, cut_before, first_difference
from kop.system.heavy_work import run_heavy

log = logging.getLogger(__name__)

_BATCHES_PER_TURN = 64
_EMPTY_ANSWERS_FOR_A_GAP = 3
_WAIT_AT_A_GAP_MS = 100


class SupersededError(KopError):
    """The copying has been paused or ended, or the log has been opened again, since the fetch began."""


class PartitionCopy:
    def __init__(self, service: BrokerService, topic: Topic, index: int, moving: asyncio.Lock) -> None:
        self.topic, self.index, self.partition = topic, index, topic.partitions[index]
        self.spot: Spot | None = None
        """While it is set, the fetcher of its leader has the copy to itself."""
        self.is_wanted = True
        self.problem: str | None = None
        self.failures = 0
        self.retry_at_ms = 0
        self.source_end: int | None = None
        self._service = service
        self._moving = moving
        self._verified_epoch: int | None = None
        self._empty_answers = self._gap_end = 0

    @property
    def is_verified(self) -> bool:
        return self.partition.error is None and self._verified_epoch == self.partition.leader_epoch

    def leave_leader(self) -> None:
        self.spot = self._verified_epoch = None
        self._empty_answers = 0

    def next_offset(self) -> int:
        """Raises if there is no point in fetching."""
        if self.topic.name.home in self._service.quotas.full_namespaces:
            raise StorageQuotaError(f"The namespace {str(self.topic.name.home)!r} has used up its storage.")
        return self.partition.log.next_offset

    async def verify(self, fetcher: Fetcher, spot: Spot) -> None:
        """A source that was cut back and has grown again shows only in its records, so the last ones are compared."""
        await self.partition.ready()
        await self.partition.durable()
        epoch, end_offset = self.partition.leader_epoch, self.partition.end_offset
        if (own := await last_batch(self.partition)) is not None:
            fetched = await fetcher.fetch_one(spot, max(read_header(own).base_offset, self.partition.start_offset), 1)
            if (different := await run_heavy(first_difference, own, await fetcher.batches(fetched))) is not None:
                raise DivergedError(f"The source was truncated: it has another record at offset {different}.")
            if not fetched.error_code and fetched.high_watermark < end_offset:
                if (await fetcher.fetch_one(spot, end_offset, 1)).error_code:
                    await self._find_range(fetcher, spot, end_offset)
                raise SourceError("The source's high watermark is behind the copy, so the two cannot be compared yet.")
        self._verified_epoch = epoch

    async def take(self, fetcher: Fetcher, spot: Spot, offset: int, fetched: Fetched, *, had_room: bool) -> None:
        """Queues what a fetch from `offset` has brought. Only an answer that had room for more hints at a gap."""
        if fetched.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
            await self._find_range(fetcher, spot, offset)
            return
        check_answer(fetched)
        self.source_end = fetched.high_watermark
        batches = await fetcher.batches(fetched)
        is_empty = not fetched.records
        if is_empty and had_room and offset < fetched.high_watermark and self.topic.config.compacts:
            batches = await self._look_for_gap_at_end(fetcher, spot, offset)
        if batches := await self._from(offset, batches):
            self._empty_answers = 0
            lost = await self._lost_transactions(fetcher, spot, offset, is_empty) if has_gap(offset, batches) else []
            await self._append(offset, await self._ending(offset, batches, lost))
        if (start := min(fetched.start_offset, self.partition.end_offset)) > self.partition.start_offset:
            async with self._moving:
                self._check_is_current(self.partition.log.next_offset)
                await self.partition.delete_before(start)

    async def _from(self, offset: int, batches: list[ForeignBatch]) -> list[ForeignBatch]:
        batches = [each for each in batches if each.end_offset > offset]
        if batches and batches[0].batch is not None and batches[0].header.base_offset < offset:
            if self.partition.start_offset < offset:
                raise DivergedError(f"The source was truncated: it has another batch around offset {offset}.")
            batches[0] = await run_heavy(cut_before, batches[0], offset)
        return batches

    async def _ending(self, offset: int, batches: list[ForeignBatch], lost: list[int]) -> list[ForeignBatch]:
        """The batches, with aborts for the transactions that are lost or in doubt."""
        self._check_is_current(offset)
        noted = set(self.topic.mirror.doubted.get(self.index, ()) if self.topic.mirror else ())
        if not (lost or noted):
            return batches
        firsts = {producer: each.first_offset for producer, each in self.partition.state.transactions.open.items()}
        mended = with_aborts(self.partition, batches, lost, open_doubts(self.topic, self.index))
        if not mended.batches:
            raise DivergedError(
                f"The source's cleaner has removed how a transaction before offset {offset} ended, "
                "and has left no offset at which to abort it."
            )
        if (doubted := {firsts[each] for each in mended.doubted}) != noted:
            await self.partition.durable()  # A doubt is dropped only when its abort is safe.
            await self._note_doubts(offset, sorted(doubted))
        return mended.batches

    async def _note_doubts(self, offset: int, first_offsets: list[int]) -> None:
        def change(mirror: Mirror) -> Mirror:
            self._check_is_current(offset)
            return replace(mirror, doubted={**mirror.doubted, self.index: first_offsets})

        await self._service.links.note(self.topic, change)

    async def _append(self, offset: int, batches: list[ForeignBatch]) -> None:
        self._check_is_current(offset)
        per_turn = 1 if self.partition.policy.stores_pulsar_format else _BATCHES_PER_TURN  # Converting inflates.
        for count, _ in enumerate(copy_batches(self.partition, batches), 1):
            if count % per_turn == 0:
                offset = self.partition.log.next_offset
                await asyncio.sleep(0)
                self._check_is_current(offset)

    async def _find_range(self, fetcher: Fetcher, spot: Spot, offset: int) -> None:
        start, end = await fetcher.edge(spot, EARLIEST), await fetcher.edge(spot, LATEST)
        self.source_end = end
        if end < offset:
            raise DivergedError(f"The source was truncated: it ends at offset {end}, and the copy at {offset}.")
        if start <= offset:
            raise SourceError(f"The source has offset {offset}, but does not serve it.")
        async with self._moving:
            self._check_is_current(offset)
            await self.partition.skip_to(start)
        if offset:  # From 0 it is where the copy begins.
            log.warning(
                "The source deleted offsets %d to %d before %r had them", offset, start - 1, self.partition.label
            )
            await self._service.links.note(
                self.topic,
                lambda mirror: replace(
                    mirror, missed={**mirror.missed, self.index: mirror.missed.get(self.index, 0) + start - offset}
                ),
            )

    async def _look_for_gap_at_end(self, fetcher: Fetcher, spot: Spot, offset: int) -> list[ForeignBatch]:
        """An answer may also be empty because it was full, or by a race. Asked alone and repeatedly, it is neither."""
        fetched = await fetcher.fetch_one(spot, offset, 1, _WAIT_AT_A_GAP_MS)
        if fetched.records or fetched.error_code or fetched.high_watermark <= offset:
            self._empty_answers = 0
            return []
        if not self._empty_answers:
            self._gap_end = fetched.high_watermark
        self._empty_answers += 1
        return [gap_until(self._gap_end)] if self._empty_answers >= _EMPTY_ANSWERS_FOR_A_GAP else []

    async def _lost_transactions(self, fetcher: Fetcher, spot: Spot, offset: int, ends_in_gap: bool) -> list[int]:
        """A cleaner removes a marker only after its transaction's records. While one is left, no gap hides it."""
        return [
            producer_id
            for producer_id, transaction in list(self.partition.state.transactions.open.items())
            if not await _has_records_of(
                fetcher, spot, producer_id, range(transaction.first_offset, offset), ends_in_gap
            )
        ]

    def _check_is_current(self, offset: int) -> None:
        is_followed = self.is_wanted and self._service.links.follows(self.topic)
        if not (is_followed and self.is_verified and self.partition.log.next_offset == offset):
            raise SupersededError


def open_doubts(topic: Topic, index: int) -> list[int]:
    """The producers whose transactions are in doubt. The mirror's note outlasts an abort until the next copy."""
    noted = set(topic.mirror.doubted.get(index, ()) if topic.mirror else ())
    opened = topic.partitions[index].state.transactions.open if noted else {}
    return [producer_id for producer_id, each in opened.items() if each.first_offset in noted]


async def _has_records_of(fetcher: Fetcher, spot: Spot, producer_id: int, offsets: range, ends_in_gap: bool) -> bool:
    """An empty answer proves nothing, unless the log is known to end in a gap."""
    offset, end_offset = offsets.start, offsets.stop
    max_bytes = 1  # The transaction's first batch is nearly always there.
    while offset < end_offset:
        fetched = await fetcher.fetch_one(spot, offset, max_bytes)
        if fetched.error_code:
            following = await fetcher.edge(spot, EARLIEST)
        else:
            batches = await fetcher.batches(fetched)
            for each in batches:
                is_own = each.header.producer_id == producer_id and each.header.has(TRANSACTIONAL)
                if is_own and each.batch is not None and each.header.base_offset < end_offset:
                    return True
            following = batches[-1].end_offset if batches else end_offset if ends_in_gap else offset
        if following <= offset:
            raise SourceError(f"The source does not serve offset {offset}.")
        offset, max_bytes = following, PARTITION_BYTES
    return False
