"""Opens a partition's log for one spell of ownership, and opens it again after each failed write."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Protocol

from kop.errors import DamageError, KopError, NotOwnerError, StorageError
from kop.ledger.context import LedgerContext
from kop.ledger.managed import ManagedLedger
from kop.partition.policy import PartitionPolicy
from kop.partition.snapshots import PartitionState

log = logging.getLogger(__name__)

RELOAD_BACKOFF_MS = (50, 250, 1000)


class Loadable(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def policy(self) -> PartitionPolicy: ...

    @property
    def error(self) -> KopError | None: ...

    def attempt_ended(self, outcome: tuple[ManagedLedger, PartitionState] | StorageError) -> None: ...

    def report(self, error: StorageError) -> None: ...


class Loader:
    """Once it has been stopped it tells the partition nothing more, since a later spell may have begun."""

    def __init__(
        self,
        partition: Loadable,
        log_name: str,
        context: LedgerContext,
        has_lease: Callable[[], bool] | None,
        on_loaded: Callable[[], None] | None,
        previous: "Loader | None",
    ) -> None:
        self.attempt: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when the attempt under way has ended, or the loader has stopped."""
        self.is_stopped = False
        self._partition = partition
        self._log_name = log_name
        self._context = context
        self._has_lease = has_lease
        self._on_loaded = on_loaded
        self._has_given_up = False
        self._managed: ManagedLedger | None = None
        self._state: PartitionState | None = None
        self._turn: asyncio.Future[Any] | None = None
        self._task = context.tasks.start(self._load(0, previous))

    def is_ours(self) -> bool:
        return not self._has_given_up and (self._has_lease is None or self._has_lease())

    def reload(self, error: StorageError) -> None:
        if not self.is_stopped and self.is_ours():
            log.error("Partition %r failed a write, and reloads from storage: %s", self._partition.label, error)
            self.attempt = asyncio.get_running_loop().create_future()
            self._task = self._context.tasks.start(self._load(1, None))

    def stop(self) -> None:
        """No load follows, but a log that is open stays so."""
        self.is_stopped = True
        if self._turn is not None:
            self._turn.cancel()
        if self._managed is not None:
            self._managed.listener = None
        self._end_attempt()

    async def finish(self) -> None:
        """After `stop`, lets the appends under way end, and seals the log behind them."""
        managed, state = self._managed, self._state
        try:
            if managed is not None and state is not None and managed.error is None:
                await state.save()
                await managed.close()
        except StorageError as error:
            label = self._partition.label
            log.warning("Partition %r was not released cleanly, so its next owner recovers it: %s", label, error)
        self.give_up(NotOwnerError())

    def give_up(self, error: StorageError) -> None:
        """Fails the appends under way. A load under way no longer fences anyone."""
        self.stop()
        self._has_given_up = True
        if self._managed is not None:
            self._managed.failed(error)
        self._context.tasks.start(self.settled())  # So that a dormant partition keeps no state in memory.

    async def idle(self) -> None:
        await asyncio.shield(self._task)

    async def settled(self) -> None:
        """After `give_up`, waits until nothing of this spell changes storage any more."""
        await self.idle()
        await self._abandon_log()
        self._managed = self._state = None

    async def _load(self, failures: int, previous: "Loader | None") -> None:
        tasks = self._context.tasks
        try:
            if previous is not None:
                await previous.settled()
            while not self.is_stopped:
                if failures:
                    delay_ms = RELOAD_BACKOFF_MS[min(failures, len(RELOAD_BACKOFF_MS)) - 1]
                    if not await tasks.pause(self._context.clock, delay_ms) or self.is_stopped:
                        return
                if await self._try():
                    return
                failures += 1
                self._end_attempt()
                self.attempt = asyncio.get_running_loop().create_future()
        finally:
            self._end_attempt()

    async def _try(self) -> bool:
        """Returns whether that was the last attempt."""
        partition = self._partition
        try:
            opened = await self._open_in_turn()
        except StorageError as error:
            if self.is_stopped:
                return True
            if isinstance(error, DamageError):
                partition.report(error)
            elif str(error) != str(partition.error) and not isinstance(error, NotOwnerError):
                log.error("Partition %r cannot load, and will try again: %s", partition.label, error)
            self._tell(error)
            return isinstance(error, DamageError)
        if opened is not None and not self.is_stopped:
            self._tell(opened)
        return True

    async def _open_in_turn(self) -> tuple[ManagedLedger, PartitionState] | None:
        """None if it is stopped first, so that a deletion does not wait for the loads of others."""
        turns = self._context.replay_budget.loading
        self._turn = turn = asyncio.ensure_future(turns.acquire())
        await asyncio.wait([turn])
        self._turn = None
        if turn.cancelled():
            return None
        try:
            return None if self.is_stopped else await self._open()
        finally:
            turns.release()

    def _tell(self, outcome: tuple[ManagedLedger, PartitionState] | StorageError) -> None:
        self._partition.attempt_ended(outcome)
        if self._on_loaded is not None:
            self._on_loaded()

    async def _open(self) -> tuple[ManagedLedger, PartitionState]:
        if self._managed is not None:
            await self._managed.abandon(StorageError("The partition is reloading."))
        is_ours = None if self._has_lease is None else self.is_ours
        managed = await ManagedLedger.open(self._log_name, self._context, is_ours)
        state = await PartitionState.load(managed, self._partition.policy.deduplication.max_producers)
        self._managed, self._state = managed, state
        return managed, state

    async def _abandon_log(self) -> None:
        managed, state = self._managed, self._state
        if managed is not None and state is not None:
            await managed.abandon(NotOwnerError())
            await state.settled()

    def _end_attempt(self) -> None:
        if not self.attempt.done():
            self.attempt.set_result(None)
