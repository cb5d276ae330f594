"""Changes in a cluster: any broker makes them, one at a time, and the others read only the keys that changed.

Each write is committed together with a compare-and-set of the journal, which names the latest keys. So a broker that
has missed a change can write nothing, even if it was paused and still believes that it has the turn.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

from kop import formats
from kop.broker.changes import Changes
from kop.broker.peers.calls import Peer, Peers
from kop.errors import KopError, StorageError, VersionConflictError
from kop.metadata.store import ABSENT, Edit, Lease, MetadataStore
from kop.system.clock import Clock
from kop.system.tasks import Tasks

log = logging.getLogger(__name__)

JOURNAL_LENGTH = 128
"""A broker that falls further behind loads everything."""
JOURNAL_KEY = "/changes"
TURN_KEY = "/changes-turn"

_CATCH_UP, _HOLD = "changes.catch-up", "changes.hold"
_SPREAD_TIMEOUT_MS = 2000
_RETRY_MS = 500
_HOLD_POLL_MS = 50


class _Journal(NamedTuple):
    number: int
    """Of all the writes there have been."""
    keys: list[str]
    version: int


class SharedChanges(Changes):
    is_shared = True

    def __init__(
        self,
        metadata: MetadataStore,
        clock: Clock,
        lease_ms: int,
        peers: Peers,
        brokers: Callable[[], Iterable[Peer]],
    ) -> None:
        super().__init__(metadata)
        self._clock = clock
        self._patience_ms = 2 * lease_ms
        self._peers = peers
        self._brokers = brokers
        self._applied: _Journal | None = None
        self._queue = asyncio.Lock()  # Unlike `_lock`, it is also held while another broker has the turn.
        self._turn: Lease | None = None
        self._may_be_behind = self._is_following = False
        self._cancel_watch: Callable[[], None] | None = None
        self._tasks = Tasks()
        peers.serve(_CATCH_UP, lambda _: self.catch_up())
        peers.serve(_HOLD, self._hold)

    async def load(self) -> None:
        await self.catch_up()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """When it ends, the change is in effect on every broker that answers promptly."""
        async with self._queue:
            lease = await self._take_turn()
            try:
                await self.catch_up()
                async with self._lock:
                    before, self._turn = self._applied, lease
                    try:
                        yield
                    finally:
                        self._turn = None
                    wrote = self._applied is not before
            finally:
                await lease.release()
        if wrote:
            await self.spread()

    async def put(self, key: str, value: bytes, expected_version: int | None = None) -> int:
        return await self._commit(Edit(key, value, expected_version))

    async def delete(self, key: str, expected_version: int | None = None) -> None:
        await self._commit(Edit(key, None, expected_version))

    async def hold_elsewhere(self, name: str, argument: Any) -> None:
        await self._peers.call_each(self._others(), _HOLD, (name, argument))

    async def catch_up(self) -> bool:
        if self._turn is not None and self._turn.is_held:
            return False
        if self._tasks.stopping:
            raise StorageError("The broker is stopping.")
        before = self._applied
        # A caller that is cancelled must not leave a change half applied.
        if failure := await asyncio.shield(self._tasks.start(self._refresh())):
            raise failure
        return self._applied is not before

    async def spread(self) -> bool:
        try:
            await self._peers.call_each(self._others(), _CATCH_UP, timeout_ms=_SPREAD_TIMEOUT_MS)
        except KopError as error:
            log.debug("A broker is left to learn of a change by itself: %s", error)
            return False
        return True

    def start(self) -> None:
        self._cancel_watch = self.metadata.watch(JOURNAL_KEY, self._journal_changed)

    async def close(self) -> None:
        if self._cancel_watch:
            self._cancel_watch()
        await self._tasks.stop()

    def _others(self) -> list[Peer]:
        return [broker for broker in self._brokers() if broker.id != self._peers.own_id]

    async def _hold(self, request: Any) -> None:
        name, argument = request
        held = ExitStack()
        held.enter_context(self.holds[name](argument))
        self._tasks.start(self._end_after_turn(held))

    async def _end_after_turn(self, held: ExitStack) -> None:
        """The turn is a lease, so it ends even if the caller dies. What it changed takes effect first."""
        turn = None
        while await self._tasks.pause(self._clock, _HOLD_POLL_MS):
            with suppress(StorageError):
                stored = await self.metadata.get(TURN_KEY)
                turn = turn or stored
                if stored is None or stored != turn:
                    await self.catch_up()
                    return held.close()

    async def _take_turn(self) -> Lease:
        """Waits for as long as others get changes made, and otherwise long enough for a dead holder's lease to end."""
        with suppress(VersionConflictError):
            return await self.metadata.lease(TURN_KEY, b"")
        freed = asyncio.Event()
        cancel_watch = self.metadata.watch(TURN_KEY, freed.set)
        try:
            seen, since_ms = self._applied, self._clock.monotonic_ms()
            while self._clock.monotonic_ms() - since_ms < self._patience_ms:
                timer = self._clock.call_later(_RETRY_MS, freed.set)
                await freed.wait()
                timer.cancel()
                freed.clear()
                with suppress(VersionConflictError):
                    return await self.metadata.lease(TURN_KEY, b"")
                if self._applied is not seen:
                    seen, since_ms = self._applied, self._clock.monotonic_ms()
        finally:
            cancel_watch()
        raise StorageError("Another broker has begun a change and does not finish it.")

    async def _commit(self, edit: Edit) -> int:
        journal = self._applied
        assert journal is not None and self._turn is not None
        if not self._turn.is_held:
            raise StorageError("The broker lost its turn to make a change.")
        number, keys = journal.number + 1, [*journal.keys, edit.key][-JOURNAL_LENGTH:]
        entry = Edit(JOURNAL_KEY, formats.CHANGES.pack(number=number, keys=keys), journal.version)
        version, journal_version = await self.metadata.commit([edit, entry])
        self._applied = _Journal(number, keys, journal_version)
        return version

    def _journal_changed(self) -> None:
        self._may_be_behind = True
        if not self._is_following:
            self._is_following = True
            self._tasks.start(self._follow())

    async def _follow(self) -> None:
        failing = False
        try:
            while self._may_be_behind and (not failing or await self._tasks.pause(self._clock, _RETRY_MS)):
                self._may_be_behind = False
                if failure := await self._refresh():
                    if not failing:
                        log.warning("Other brokers' changes will be read when this passes: %s", failure)
                    self._may_be_behind = True
                failing = failure is not None
        finally:
            self._is_following = False

    async def _refresh(self) -> StorageError | None:
        try:
            stored = await self.metadata.get(JOURNAL_KEY)
            journal = _Journal(0, [], ABSENT)
            if stored:
                with formats.CHANGES.reading(stored.value, JOURNAL_KEY) as fields:
                    journal = _Journal(**fields, version=stored.version)
            if self._applied is None or journal.number > self._applied.number:
                async with self._lock:
                    await self._apply(journal)
        except StorageError as error:
            return error
        return None

    async def _apply(self, journal: _Journal) -> None:
        """What it reads may be newer than the journal. Such a key is read again for its own entry."""
        if self._applied is None or (missed := journal.number - self._applied.number) > len(journal.keys):
            await super().load()
        elif missed > 0:
            keys = list(reversed(dict.fromkeys(reversed(journal.keys[-missed:]))))
            for key, stored in zip(keys, await asyncio.gather(*map(self.metadata.get, keys)), strict=True):
                parent, _, name = key.rpartition("/")
                if copy := self.copies.get(parent):
                    await copy.follow(name, stored)
        else:
            return
        self._applied = journal
