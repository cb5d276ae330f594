"""The embedded LedgerStore: the life of its ledgers, and the checkpoints that free its journal."""

import logging
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Self

from kop import formats
from kop.errors import DamageError, FencedError, LedgerGoneError, StorageError
from kop.histogram import Histogram
from kop.ledger.frames import verified_size
from kop.ledger.local.appender import Appender, AppendQueue
from kop.ledger.local.files import LEDGER_HEADER_SIZE, LedgerFiles
from kop.ledger.local.journal import Journal
from kop.ledger.local.manifest import Manifest, ManifestFile, StoreState
from kop.ledger.local.pool import FilePool
from kop.ledger.local.repair import Repair
from kop.ledger.local.room import DiskRoom
from kop.ledger.local.state import RECORDS, LedgerState
from kop.ledger.store import LedgerWriter, WriteListener
from kop.metadata.ids import IdAllocator
from kop.metadata.store import MetadataStore
from kop.metrics import StoreMeter
from kop.system import System
from kop.system.disk import as_storage_error
from kop.system.tasks import Tasks, for_each
from kop.system.worker import SharedJob

log = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_MS = 60_000
CHECKPOINT_JOURNAL_BYTES = 256 * 1024 * 1024
_TICK_MS = 250
_CHECKPOINT_KEY = "/local-store/checkpoint"


class _Writer(AppendQueue):
    def __init__(self, store: "LocalLedgerStore", state: LedgerState, listener: WriteListener) -> None:
        super().__init__(state, listener, store._appender)
        self._store = store

    async def prepare_to_seal(self) -> None:
        await self._store._sync(self.state)

    async def seal(self) -> None:
        await self.drain()
        await self._store._sync(self.state, seal=True)


class LocalLedgerStore:
    def __init__(
        self, directory: Path, metadata: MetadataStore, system: System, *, journaled: bool, min_free_bytes: int
    ) -> None:
        self._directory = directory
        self._metadata = metadata
        self._disk = disk = system.disk
        self._clock = system.clock
        self._journaled = journaled
        self._files = LedgerFiles(directory, disk)
        self._journal = Journal(directory, disk)
        self._manifest = ManifestFile(directory, disk)
        self._repair = Repair(self._files, self._journal, disk)
        self._pool = FilePool(self._files, disk)
        # Separate threads, so that a long sync delays neither the journal nor a read.
        self._journal_worker = system.start_worker("journal", 1)
        self._sync_worker = system.start_worker("sync", 1)
        self._file_worker = system.start_worker("files", 3)
        self._sync_names = SharedJob(self._sync_worker, self._files.sync_names)
        self._appender = Appender(
            self._files,
            self._pool,
            disk,
            self._journal if journaled else None,
            self._journal_worker,
            self._count_written,
        )
        self._ids = IdAllocator(metadata, "/local-store/next-ledger-id")
        self._ledgers: dict[int, LedgerState] = {}
        self._by_owner: defaultdict[str, set[int]] = defaultdict(set)
        self._writers: dict[int, _Writer] = {}  # Of every ledger that is not sealed, failed ones too.
        self._tasks = Tasks()
        self._room = DiskRoom(directory, disk, min_free_bytes, copies=2 if journaled else 1)
        self.has_room = self._room.has_room
        self.meter = StoreMeter(self._room.space, {"journal": self._journal.sync_seconds, "ledger": Histogram()})
        self._begun_checkpoint: tuple[int | None, int] | None = None
        self._bytes_since_checkpoint = 0
        self._last_checkpoint_ms = self._clock.monotonic_ms()

    @classmethod
    async def open(
        cls, directory: Path, metadata: MetadataStore, system: System, *, journaled: bool, min_free_bytes: int = 0
    ) -> Self:
        """Repairs and seals the ledgers that were open when the store last stopped."""
        store = cls(directory, metadata, system, journaled=journaled, min_free_bytes=min_free_bytes)
        try:
            await store._recover_all()
        except BaseException:
            await store._release()
            raise
        store._tasks.repeat("A checkpoint", store._clock, _TICK_MS, store._checkpoint_if_due)
        return store

    async def create(self, owner: str, listener: WriteListener) -> LedgerWriter:
        state = LedgerState(await self._ids.next_id(), owner, header_checked=True)
        self._add(state)  # Whatever fails from here on, the owner's next open finds the ledger and deletes it.
        async with state.changing:
            await state.record(self._metadata, 0, sealed=False)
            await self._file_worker.run(partial(self._files.create, state.ledger_id))
        writer = self._writers[state.ledger_id] = _Writer(self, state, listener)
        return writer

    async def recover(self, ledger_id: int) -> int:
        state = self._ledgers.get(ledger_id)
        if state is None:
            raise DamageError(f"The metadata has no record of the ledger file {str(self._files.path(ledger_id))!r}.")
        self._fail_writer(ledger_id, FencedError("Another writer has taken the log over."))
        await self._sync(state, seal=True)
        return state.length

    async def ledgers_of(self, owner: str) -> list[int]:
        return sorted(self._by_owner.get(owner, ()))

    async def delete(self, ledger_id: int) -> None:
        state = self._ledgers.get(ledger_id)
        if state is None:
            return
        self._fail_writer(ledger_id, LedgerGoneError("The ledger has been deleted."))
        async with state.changing:
            if not state.sealed:  # Or a restart would try to repair a file that is meant to be gone.
                await state.record(self._metadata, state.synced_length, sealed=True)
            self._writers.pop(ledger_id, None)
            state.header_checked, state.deleted = False, True
            self._pool.discard(ledger_id)
            await self._sync_worker.run(partial(self._files.remove, ledger_id))
            await self._sync_names.run()
            await state.delete_record(self._metadata)
            self._ledgers.pop(ledger_id, None)
            self.meter.damaged_ledgers.pop(ledger_id, None)
            self._pool.discard(ledger_id)
            self._by_owner[state.owner].discard(ledger_id)
            if not self._by_owner[state.owner]:
                del self._by_owner[state.owner]

    async def read(self, ledger_id: int, position: int, size: int, at_least_one: bool) -> memoryview:
        state = self._ledgers.get(ledger_id)
        if state is None:
            raise LedgerGoneError(f"Ledger {ledger_id} has been deleted.")
        try:
            frames = await self._read_file(state, position, size, at_least_one)
        except LedgerGoneError as error:
            if state.deleted:
                raise
            self._note_damage(state, position)
            raise DamageError(str(error)) from error
        except DamageError:
            self._note_damage(state, position)
            raise
        state.header_checked = True
        if position <= self.meter.damaged_ledgers.get(ledger_id, -1) < position + len(frames):
            del self.meter.damaged_ledgers[ledger_id]  # The file is back, or an index was at fault.
        return frames

    def read_nowait(self, ledger_id: int, position: int, size: int) -> memoryview | None:
        state = self._ledgers.get(ledger_id)
        if state is None or not state.header_checked:
            return None
        try:
            size = min(size, state.length - position)
            frames = self._disk.read_cached(self._pool.get(ledger_id), LEDGER_HEADER_SIZE + position, size)
        except OSError:
            return None  # A full read reports it.
        return frames[: verified_size(frames, ledger_id, position)] or None

    async def write_index(self, ledger_id: int, index: bytes) -> None:
        state = self._ledgers.get(ledger_id)
        if state is not None:
            async with state.changing:
                if ledger_id in self._ledgers:
                    await self._file_worker.run(partial(self._files.write_index, ledger_id, index))

    async def read_index(self, ledger_id: int) -> bytes | None:
        return await self._file_worker.run(partial(self._files.read_index, ledger_id))

    def index_location(self, ledger_id: int) -> str:
        return repr(str(self._files.index_path(ledger_id)))

    async def publish(self, catalog: bytes | None) -> None:
        if catalog is None:
            await self._file_worker.run(self._manifest.renew)
        else:
            await self._file_worker.run(partial(self._manifest.write, Manifest(StoreState.RUNNING, catalog)))

    async def close(self, catalog: bytes | None) -> None:
        await self._tasks.stop()
        try:
            for ledger_id in list(self._writers):
                self._fail_writer(ledger_id, StorageError("The store is closed."))
            await self.checkpoint()
            if catalog is not None:
                await self._file_worker.close()  # A publication still under way must not overtake the last one.
                await self._sync_worker.run(partial(self._manifest.write, Manifest(StoreState.STOPPED, catalog)))
        finally:
            await self._release()

    def open_lengths(self) -> dict[int, int]:
        """How much is confirmed of each ledger that is not sealed."""
        return {ledger_id: writer.state.length for ledger_id, writer in self._writers.items()}

    async def checkpoint(self) -> None:
        """Makes the ledger files durable, and then frees the journal files that covered their tails."""
        if self._begun_checkpoint is None:  # One that failed goes on, so that retries do not pile up journal files.
            covered = self._bytes_since_checkpoint
            # Groups are confirmed in the worker's order, so from here on the older files hold confirmed bytes only.
            first_needed = await self._journal_worker.run(self._journal.start_file) if self._journaled else None
            self._begun_checkpoint = first_needed, covered
        first_needed, covered = self._begun_checkpoint
        await for_each([writer.state for writer in self._writers.values()], self._sync)
        await self._metadata.put(_CHECKPOINT_KEY, formats.CHECKPOINT.pack(first_journal_file=first_needed))
        await self._sync_worker.run(partial(self._journal.remove_before, first_needed))
        self._begun_checkpoint = None
        self._bytes_since_checkpoint -= covered
        self._last_checkpoint_ms = self._clock.monotonic_ms()

    async def _checkpoint_if_due(self) -> None:
        if self._room.check():
            await self._file_worker.run(self._room.adjust_ballast)
        overdue = self._clock.monotonic_ms() - self._last_checkpoint_ms >= CHECKPOINT_INTERVAL_MS
        journal_in_the_way = self._bytes_since_checkpoint >= CHECKPOINT_JOURNAL_BYTES or self._room.is_low
        if self._bytes_since_checkpoint and (overdue or (self._journaled and journal_in_the_way)):
            await self.checkpoint()

    def _count_written(self, size: int) -> None:
        self._bytes_since_checkpoint += size
        self._room.count_written(size)

    async def _read_file(self, state: LedgerState, position: int, size: int, at_least_one: bool) -> memoryview:
        """A sync that fails may drop pages before we hear of it, so damage counts only if no sync is under way."""
        read = partial(self._files.read, state.ledger_id, state.length, position, size, at_least_one)
        with suppress(DamageError):
            return await self._file_worker.run(read)
        async with state.changing:
            if state.sync_failed:  # The journal still has the bytes, and the file is about to be replaced.
                raise StorageError(f"Ledger {state.ledger_id} is being rewritten after a failed sync.")
            return await self._file_worker.run(read)

    async def _sync(self, state: LedgerState, *, seal: bool = False) -> None:
        """Makes what is confirmed durable in the ledger's own file, and only then records it."""
        async with state.changing:
            length = state.length
            if state.sealed or (length == state.synced_length and not seal):
                return
            if state.sync_failed:
                try:
                    await self._sync_worker.run(partial(self._repair.replace_file, state.ledger_id, length))
                finally:
                    self._pool.discard(state.ledger_id)
                state.sync_failed = False
            elif length > state.synced_length:
                try:
                    await self._sync_worker.run(partial(self._sync_file, state.ledger_id))
                    if state.synced_length == 0:
                        await self._sync_names.run()
                except StorageError as error:
                    state.sync_failed = True
                    self._fail_writer(state.ledger_id, error)
                    raise
            await state.record(self._metadata, length, sealed=seal)
            if seal:
                self._writers.pop(state.ledger_id, None)

    def _sync_file(self, ledger_id: int) -> None:
        """Blocks."""
        started = perf_counter()
        self._files.sync(ledger_id)
        self.meter.syncs["ledger"].observe(perf_counter() - started)

    def _note_damage(self, state: LedgerState, position: int) -> None:
        if not state.deleted:
            self.meter.damaged_ledgers[state.ledger_id] = position

    def _fail_writer(self, ledger_id: int, error: StorageError) -> None:
        if writer := self._writers.get(ledger_id):
            writer.fail(error)

    def _add(self, state: LedgerState) -> None:
        self._ledgers[state.ledger_id] = state
        self._by_owner[state.owner].add(state.ledger_id)

    async def _recover_all(self) -> None:
        checkpoint = await self._metadata.get(_CHECKPOINT_KEY)
        fields = formats.CHECKPOINT.unpack(checkpoint.value, _CHECKPOINT_KEY) if checkpoint else None
        await self._sync_worker.run(partial(self._prepare_directory, fields))
        for name, stored in (await self._metadata.children(RECORDS)).items():
            self._add(LedgerState.unpack(name, stored.value))
        unsealed = {state.ledger_id: state.synced_length for state in self._ledgers.values() if not state.sealed}
        if unsealed:
            log.info("Repairing the tails of %d ledgers after an unclean stop", len(unsealed))
            lengths = await self._sync_worker.run(partial(self._repair.repair_tails, unsealed))

            async def seal(ledger_id: int) -> None:
                self._ledgers[ledger_id].length = lengths[ledger_id]
                await self._ledgers[ledger_id].record(self._metadata, lengths[ledger_id], sealed=True)

            await for_each(lengths, seal)
        await self.checkpoint()

    def _prepare_directory(self, checkpoint: dict[str, int | None] | None) -> None:
        with as_storage_error("prepare", self._directory):
            self._disk.make_directory(self._files.directory)
            self._disk.make_directory(self._journal.directory)
            if checkpoint is None and any(name.endswith(".ledger") for name in self._disk.list(self._files.directory)):
                raise DamageError(
                    f"{str(self._directory)!r} holds ledgers, but the metadata that describes them is gone."
                )
            first_needed = checkpoint["first_journal_file"] if checkpoint else None
            if first_needed is not None and first_needed not in self._journal.numbers():
                raise DamageError(
                    f"The journal file {str(self._journal.path(first_needed))!r} is missing, "
                    "and may hold acknowledged writes."
                )
        self._manifest.write(Manifest(StoreState.STARTING, b"[]"))

    async def _release(self) -> None:
        for worker in (self._journal_worker, self._sync_worker, self._file_worker):
            await worker.close()
        self._journal.close()
        self._pool.close()
