"""A log made of ledgers, with continuous offsets."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Protocol, Self

from kop.errors import DamageError, FencedError, NotOwnerError, StorageError, VersionConflictError
from kop.ledger.chain import Chain, LedgerInfo, OffloadedCopy, chain_key
from kop.ledger.context import LedgerContext, Rollover
from kop.ledger.offload.pending import record_removals
from kop.ledger.open_ledger import OpenLedger
from kop.ledger.sketches import sketch_key, stored_sketch
from kop.ledger.store import LedgerWriter, WriteListener
from kop.ledger.waiters import Waiter, Waiters
from kop.metadata.store import ABSENT
from kop.records.pulsar.message import ValidMessage
from kop.records.validation import ValidBatch
from kop.system.worker import settle


class LogListener(Protocol):
    def grew(self, size: int) -> None:
        """`size` more bytes can be read."""

    def chain_changed(self) -> None:
        """The log has other ledgers, or another start."""

    def failed(self, error: StorageError) -> None:
        """The log takes no more appends. Only opening it again tells what became of the unconfirmed ones."""


class ManagedLedger:
    """One writer's hold on a log. After a failure it still serves the entries that were confirmed."""

    def __init__(
        self, name: str, context: LedgerContext, chain: Chain, version: int, is_ours: Callable[[], bool] | None = None
    ) -> None:
        self.name = name
        self.context = context
        self._take_chain(chain)
        self.end_offset = chain.end_offset
        """Everything before it is durable, and nothing from it on can be read."""
        self.next_offset = chain.end_offset
        self.error: StorageError | None = None
        self.listener: LogListener | None = None
        self.open_ledger: OpenLedger | None = None
        self._entry_heads = context.entry_heads
        self._rollover = context.rollover
        self._version = version
        self._is_ours = is_ours
        self._writable: OpenLedger | None = None  # None between ledgers, when appends wait in the backlog.
        self._backlog: deque[tuple[bytes, memoryview, int, int, int, int, int]] = deque()
        self._waiters = Waiters()
        self._changing_chain = asyncio.Lock()
        self._rolling = False
        self._unconfirmed_bytes = 0

    @classmethod
    async def open(cls, name: str, context: LedgerContext, is_ours: Callable[[], bool] | None = None) -> Self:
        """Fences the last writer, settles where its ledger ends, and raises the epoch.

        `is_ours` turns false before another broker may open the log. From then on nothing is confirmed or changed.
        """
        # Listed before the compare-and-set, so that no ledger of a later owner can pass for a leftover.
        existing = await context.store.ledgers_of(name)
        stored = await context.metadata.get(chain_key(name))
        # If the log is ours after the read, then what was read is no later owner's: the recovery cannot fence
        # that owner's ledger, and the compare-and-set cannot follow that owner's.
        if is_ours is not None and not is_ours():
            raise NotOwnerError
        chain = Chain.unpack(stored.value, chain_key(name)) if stored else Chain()
        context.check_can_reach(chain)
        ledgers = list(chain.ledgers)
        if ledgers and not ledgers[-1].sealed:
            length = await context.store.recover(ledgers[-1].ledger_id)
            sketch = await stored_sketch(context.metadata, name, ledgers[-1].ledger_id, length)
            ledgers[-1] = await context.indexes.complete(ledgers[-1], length, sketch)
        kept = tuple(ledger for ledger in ledgers if ledger.length and ledger.end_offset > chain.start_offset)
        chain = replace(chain, epoch=chain.epoch + 1, ledgers=kept)
        version = await context.metadata.put(chain_key(name), chain.pack(), stored.version if stored else ABSENT)
        context.follow((), chain.ledgers)
        for leftover in set(existing) - {ledger.ledger_id for ledger in chain.ledgers if ledger.has_first_copy}:
            await context.store.delete(leftover)
        return cls(name, context, chain, version, is_ours)

    @staticmethod
    async def delete(name: str, context: LedgerContext) -> None:
        """Removes a log that nobody has open. After a failure it can be run again."""
        if stored := await context.metadata.get(chain_key(name)):
            with suppress(DamageError):  # It names no objects that can be trusted, and must not keep the rest.
                chain = Chain.unpack(stored.value, chain_key(name))
                await record_removals(context.metadata, name, chain, (), context.clock.now_ms())
            await context.metadata.delete(chain_key(name), stored.version)
        if context.replay_budget.for_successors:
            await context.metadata.delete(sketch_key(name))
        for ledger_id in await context.store.ledgers_of(name):
            context.indexes.forget(ledger_id)
            await context.store.delete(ledger_id)

    def set_rollover(self, rollover: Rollover) -> None:
        self._rollover = rollover
        if self.open_ledger is not None:
            self.open_ledger.set_rollover(rollover)

    def append(self, payload: memoryview, span: int, timestamp: int, now_ms: int) -> None:
        """Queues a copy of a Kafka batch, as it is, in an entry that takes `span` offsets from `next_offset` on."""
        head = self._entry_heads.for_kafka_batch(payload, self.next_offset + span - 1, span, timestamp, now_ms)
        self._append_entry(head, payload, -1, span, timestamp, now_ms)

    def append_batch(self, valid: ValidBatch, now_ms: int) -> None:
        """As `append`, but the copy gets `next_offset` and the epoch, and no checksum needs a pass over it."""
        header = valid.header
        head = self._entry_heads.for_valid_batch(header, self.next_offset, self.epoch, now_ms)
        span = header.last_offset_delta + 1
        self._append_entry(head, valid.checksummed, header.checksum, span, header.max_timestamp, now_ms)

    def append_message(self, message: ValidMessage, now_ms: int, gap: int = 0) -> None:
        """As `append`, for an entry of Pulsar's format. Its span also covers a gap of so many offsets before it."""
        span = gap + message.header.last_offset_delta + 1
        head = self._entry_heads.for_message(message, self.next_offset + span - 1, span, self.epoch, now_ms)
        self._append_entry(head, message.body, message.checksum, span, message.header.max_timestamp, now_ms)

    def _append_entry(
        self, head: bytes, payload: memoryview, checksum: int, span: int, timestamp: int, now_ms: int
    ) -> None:
        if self.error is not None:
            raise StorageError(str(self.error))
        offset = self.next_offset
        self.next_offset = offset + span
        self._count_unconfirmed(len(payload))
        ledger = self._writable
        if ledger is not None and ledger.is_full(now_ms) and ledger.is_quick_to_seal:
            ledger = self._writable = None  # It has grown old since the last append.
        if ledger is None:
            self._backlog.append((head, memoryview(bytes(payload)), checksum, offset, span, timestamp, now_ms))
            self._start_rolling()
        else:
            ledger.append(head, payload, checksum, offset, span, timestamp, now_ms)
            if ledger.is_full(now_ms):
                self._writable = None if ledger.is_quick_to_seal else ledger
                self._start_rolling()

    def when_durable(self, waiter: Waiter) -> None:
        """Calls the waiter once all that has been appended is durable, which may be at once, or has failed."""
        self._check_is_ours()
        if self.error is not None or self.end_offset == self.next_offset:
            waiter(self.error)
        else:
            self._waiters.add(self.next_offset, waiter)

    async def durable(self) -> None:
        outcome: asyncio.Future[StorageError | None] = asyncio.get_running_loop().create_future()
        self.when_durable(lambda error: settle(outcome, error, None))
        if await outcome is not None:
            self._raise_if_failed()

    async def seal(self) -> None:
        """Ends the ledger that is open now, if one is. The next append starts another."""
        meant = self.open_ledger
        async with self._changing():
            if self.open_ledger is meant:
                await self._seal()

    async def trim(self, start_offset: int) -> None:
        """Moves the start forward to a durable offset, and deletes the sealed ledgers that lie before it."""
        async with self._changing():
            start_offset = max(start_offset, self.chain.start_offset)
            doomed = [ledger for ledger in self.chain.ledgers if ledger.sealed and ledger.end_offset <= start_offset]
            if doomed or start_offset > self.chain.start_offset:
                kept = self.chain.ledgers[len(doomed) :]
                await self._store_chain(replace(self.chain, start_offset=start_offset, ledgers=kept))
                await self._delete_ledgers(doomed)

    async def skip_to(self, offset: int) -> None:
        """Empties the log, which then starts and ends at an offset past its end. Nothing may be appended meanwhile."""
        await self.durable()
        async with self._changing():
            assert self.next_offset == self.end_offset < offset
            await self._seal()
            doomed = self.chain.ledgers
            await self._store_chain(replace(self.chain, start_offset=offset, ledgers=()))
            await self._delete_ledgers(doomed)

    async def create_spare(self, listener: WriteListener) -> LedgerWriter:
        """A ledger for `swap` or `delete_spare`. If any of the three fails, so does the log, whose next open tidies."""
        async with self._changing():
            return await self.context.store.create(self.name, listener)

    async def delete_spare(self, spare: LedgerInfo) -> None:
        async with self._changing():
            await self._delete_ledgers([spare])

    async def swap(self, old: Sequence[LedgerInfo], new: LedgerInfo, clean_offset: int) -> bool:
        """Puts a sealed ledger in the place of consecutive ones with the same offsets, unless some have gone."""
        async with self._changing():
            ledgers = self.chain.ledgers
            at = ledgers.index(old[0]) if old[0] in ledgers else len(ledgers)
            if ledgers[at : at + len(old)] != tuple(old) or not old[-1].sealed:
                await self._delete_ledgers([new])
                return False
            ledgers = (*ledgers[:at], new, *ledgers[at + len(old) :])
            await self._store_chain(replace(self.chain, ledgers=ledgers, clean_offset=clean_offset))
            await self._delete_ledgers(old)
            return True

    async def set_offloaded(self, ledger_id: int, copy: OffloadedCopy) -> bool:
        """Names a sealed ledger's copy in S3, and deletes the first copy if it says so. False if it is unlisted."""
        async with self._changing():
            old = self.chain.ledgers
            if all(each.ledger_id != ledger_id for each in old):
                return False
            new = tuple(replace(each, offloaded=copy) if each.ledger_id == ledger_id else each for each in old)
            await self._store_chain(replace(self.chain, ledgers=new))
            if copy.is_only_copy:
                await self.context.store.delete(ledger_id)
            return True

    async def close(self) -> None:
        """Finishes the appends under way and seals their ledger, so that the next open has nothing to recover."""
        async with self._changing():
            while self._backlog or self.open_ledger:
                await (self._seal() if self.open_ledger else self._start_ledger())
            self.error = StorageError("The log is closed.")

    async def abandon(self, error: StorageError) -> None:
        """Fails the appends under way, and waits until this instance changes nothing more."""
        self.failed(error)
        async with self._changing_chain:
            pass

    def confirmed(self, length: int) -> None:
        self._check_is_ours()
        ledger = self.open_ledger
        if ledger is None or self.error is not None:
            return
        size = ledger.confirm(length)
        self.end_offset = ledger.end_offset
        self._count_unconfirmed(-min(size, self._unconfirmed_bytes))  # A frame is a little larger than its payload.
        self._waiters.settle(self.end_offset, None)
        if self.listener is not None:
            self.listener.grew(size)

    def failed(self, error: StorageError) -> None:
        if self.error is not None:
            return
        self.error = error
        self._writable = None
        self._backlog.clear()
        self._count_unconfirmed(-self._unconfirmed_bytes)
        if self.open_ledger is not None:
            self.open_ledger.tail.close()
        if self.listener is not None:
            self.listener.failed(error)
        self._waiters.settle(self.next_offset, error)

    def _check_is_ours(self) -> None:
        if self._is_ours is not None and not self._is_ours():
            self.failed(NotOwnerError())

    def _count_unconfirmed(self, size: int) -> None:
        self._unconfirmed_bytes += size
        self.context.unconfirmed_bytes += size

    def _start_rolling(self) -> None:
        if not self._rolling:
            self._rolling = True
            self.context.tasks.start(self._roll())

    async def _roll(self) -> None:
        with suppress(StorageError):  # The listener and the waiters have been told.
            async with self._changing():
                while True:
                    if self.open_ledger is None and self._backlog:
                        await self._start_ledger()
                    elif self.open_ledger and self.open_ledger.is_full(self.context.clock.now_ms()):
                        await self._seal()
                    else:
                        break
                self._rolling = False

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """One change to the chain runs at a time. If it fails, memory may differ from storage, so the log fails."""
        async with self._changing_chain:
            self._raise_if_failed()
            try:
                yield
            except StorageError as error:
                self.failed(error)
                raise

    async def _start_ledger(self) -> None:
        writer = await self.context.store.create(self.name, self)
        now_ms = self.context.clock.now_ms()
        info = LedgerInfo(writer.ledger_id, self.epoch, self.end_offset, self.end_offset, created_ms=now_ms)
        await self._store_chain(replace(self.chain, ledgers=(*self.chain.ledgers, info)))
        self._raise_if_failed()
        self.open_ledger = ledger = OpenLedger(writer, info, self._rollover, self.context)
        while self._backlog:
            head, payload, checksum, offset, span, timestamp, appended_ms = self._backlog.popleft()
            ledger.append(head, payload, checksum, offset, span, timestamp, appended_ms)
            if ledger.is_full(now_ms):
                return
        self._writable = ledger

    async def _seal(self) -> None:
        ledger = self.open_ledger
        if ledger is None:
            return
        if self._writable is not None and not ledger.is_quick_to_seal:
            await ledger.writer.prepare_to_seal()
        self._writable = None
        await ledger.writer.seal()
        self._raise_if_failed()
        await self.context.indexes.save(ledger.info.ledger_id, ledger.index)
        await self._store_chain(
            replace(self.chain, ledgers=(*self.chain.ledgers[:-1], replace(ledger.info, sealed=True)))
        )
        self.context.indexes.remember(ledger.info.ledger_id, ledger.index)
        self.open_ledger = None
        ledger.tail.close()

    async def _delete_ledgers(self, ledgers: Sequence[LedgerInfo]) -> None:
        for ledger in ledgers:
            self.context.indexes.forget(ledger.ledger_id)
            await self.context.store.delete(ledger.ledger_id)

    async def _store_chain(self, chain: Chain) -> None:
        await record_removals(self.context.metadata, self.name, self.chain, chain.ledgers, self.context.clock.now_ms())
        self._raise_if_failed()
        try:
            self._version = await self.context.metadata.put(chain_key(self.name), chain.pack(), self._version)
        except VersionConflictError as conflict:
            raise FencedError("Another writer has taken the log over.") from conflict
        self.context.follow(self.chain.ledgers, chain.ledgers)
        self._take_chain(chain)
        if chain.start_offset > self.end_offset:
            self.end_offset = self.next_offset = chain.start_offset
        if self.listener is not None:
            self.listener.chain_changed()

    def _take_chain(self, chain: Chain) -> None:
        self.chain = chain
        self.epoch, self.start_offset = chain.epoch, chain.start_offset  # Compiled code reads these without a call.

    def _raise_if_failed(self) -> None:
        self._check_is_ours()
        if isinstance(self.error, NotOwnerError):
            raise NotOwnerError
        if self.error is not None:
            raise StorageError(str(self.error))
