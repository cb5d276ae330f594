"""Group commit: the appends that wait together get one write for each ledger, and one journal sync between them."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from kop.errors import StorageError
from kop.ledger.frames import frame_start, make_frame
from kop.ledger.local.files import LEDGER_HEADER_SIZE, LedgerFiles
from kop.ledger.local.journal import SLICE, Journal
from kop.ledger.local.pool import FilePool
from kop.ledger.local.state import LedgerState
from kop.ledger.store import WriteListener
from kop.system.disk import Disk, storage_error
from kop.system.worker import Worker, settle

_UNCOPIED_FROM = 32 * 1024  # From here on, a write of its own costs less than the copy.


class AppendQueue:
    """One ledger's frames on their way to the disk."""

    def __init__(self, state: LedgerState, listener: WriteListener, appender: "Appender") -> None:
        self.state = state
        self.ledger_id = state.ledger_id
        self.frames: list[bytes] = []
        self.is_waiting = False
        self.written_length = 0
        self.queued_length = 0
        self.error: StorageError | None = None
        self._listener = listener
        self._appender = appender
        self._drained: asyncio.Future[None] | None = None

    def append(self, head: bytes, payload: memoryview, payload_checksum: int = -1) -> bytes | None:
        if self.error is not None:
            return None
        if not self.is_waiting:
            self._appender.enlist(self)
        if len(payload) >= _UNCOPIED_FROM and self._appender.write_at_once(self, head, payload, payload_checksum):
            return None
        frame = make_frame(self.ledger_id, self.queued_length, head, payload, payload_checksum)
        self.frames.append(frame)
        self.queued_length += len(frame)
        return frame

    async def drain(self) -> None:
        """Waits until all that was appended is confirmed."""
        if self.error is None and self.state.length < self.queued_length:
            self._drained = asyncio.get_running_loop().create_future()
            await self._drained
        if self.error is not None:
            raise StorageError(str(self.error))

    def confirm(self, length: int) -> None:
        if self.error is None:
            self.state.length = length
            if self._drained is not None and length == self.queued_length:
                settle(self._drained, None, None)
            self._listener.confirmed(length)

    def fail(self, error: StorageError) -> None:
        if self.error is None:
            self.error = error
            self.frames = []
            if self._drained is not None:
                settle(self._drained, None, None)
            self._listener.failed(error)


Group = list[tuple[AppendQueue, int, list[bytes]]]


class Appender:
    """Ledger files are written on the loop, to the page cache. The journal is written and synced on its own thread."""

    def __init__(
        self,
        files: LedgerFiles,
        pool: FilePool,
        disk: Disk,
        journal: Journal | None,
        journal_worker: Worker,
        on_written: Callable[[int], None],
    ) -> None:
        self._files = files
        self._pool = pool
        self._disk = disk
        self._journal = journal
        self._journal_worker = journal_worker
        self._on_written = on_written
        self._call_soon = asyncio.get_running_loop().call_soon
        self._waiting: list[AppendQueue] = []
        self._busy = False

    def enlist(self, queue: AppendQueue) -> None:
        queue.is_waiting = True
        self._waiting.append(queue)
        if not self._busy:
            self._busy = True
            self._call_soon(self._commit_waiting)

    def write_at_once(self, queue: AppendQueue, head: bytes, payload: memoryview, payload_checksum: int) -> bool:
        """Only a journal needs a copy. If this fails, the write is tried again with its group, which reports it."""
        if self._journal is not None or queue.written_length != queue.queued_length:
            return False
        start = frame_start(queue.ledger_id, queue.queued_length, head, payload, payload_checksum)
        try:
            self._on_written(self._write(queue, [start, payload]))
        except OSError:
            return False
        queue.queued_length = queue.written_length
        return True

    def _commit_waiting(self) -> None:
        group: Group = []
        for queue in self._waiting:
            queue.is_waiting = False
            if queue.error is None:
                group.append((queue, queue.queued_length, queue.frames))
                queue.frames = []
        self._waiting.clear()
        self._busy = bool(group) and self._journal is not None
        if group and self._journal is not None:
            self._start_journal(group)
        self._write_ledgers(group)
        if self._journal is None:
            for queue, end, _ in group:
                queue.confirm(end)

    def _start_journal(self, group: Group) -> None:
        assert self._journal is not None
        table = []
        journaled = []
        for queue, end, frames in group:
            table.append(SLICE.pack(queue.ledger_id, queue.written_length, end - queue.written_length))
            journaled += frames
        commit = partial(self._journal.commit, b"".join(table), journaled)
        self._journal_worker.submit(commit, partial(self._journaled, group))

    def _write_ledgers(self, group: Group) -> None:
        size = 0
        for queue, _, frames in group:
            try:
                if frames:
                    size += self._write(queue, frames)
            except OSError as error:
                queue.fail(storage_error("write", self._files.path(queue.ledger_id), error))
        self._on_written(size)

    def _write(self, queue: AppendQueue, buffers: list[Any]) -> int:
        size = self._disk.write(self._pool.get(queue.ledger_id), LEDGER_HEADER_SIZE + queue.written_length, buffers)
        queue.written_length += size
        return size

    def _journaled(self, group: Group, _result: Any, error: Exception | None) -> None:
        try:
            for queue, end, _ in group:
                if error is None:
                    queue.confirm(end)
                else:
                    queue.fail(
                        error if isinstance(error, StorageError) else StorageError(f"The journal failed: {error!r}.")
                    )
        finally:
            self._call_soon(self._commit_waiting)  # After the replies just released, which clients are waiting for.
