"""Holds for every LedgerStore. A new implementation adds itself to `open_store`."""

from contextlib import asynccontextmanager

import pytest

from kop.errors import FencedError, LedgerGoneError, StorageError
from kop.ledger.local.store import LocalLedgerStore
from kop.metadata.sqlite import SqliteMetadataStore
from kop.system import System


@pytest.fixture(params=["journaled", "unjournaled"])
def open_store(request, tmp_path):
    @asynccontextmanager
    async def opened():
        metadata = await SqliteMetadataStore.open(tmp_path / "metadata.db", System())
        store = await LocalLedgerStore.open(tmp_path, metadata, System(), journaled=request.param == "journaled")
        try:
            yield store
        finally:
            await store.close(None)
            await metadata.close()

    return opened


class Listener:
    length = 0
    error = None

    def confirmed(self, length):
        assert length > self.length
        self.length = length

    def failed(self, error):
        self.error = error


async def sealed_ledger(store, *payloads, owner="log"):
    listener = Listener()
    writer = await store.create(owner, listener)
    frames = [writer.append(b"head", memoryview(payload)) for payload in payloads]
    assert listener.length == 0
    await writer.seal()
    assert listener.length == sum(map(len, frames))
    return writer.ledger_id, frames


async def test_a_sealed_ledger_reads_the_same_after_a_restart(open_store):
    async with open_store() as store:
        ledger_id, frames = await sealed_ledger(store, *(bytes([n % 256]) * n for n in range(3000)))
        await store.write_index(ledger_id, b"index")
    async with open_store() as store:
        assert await store.recover(ledger_id) == sum(map(len, frames))
        assert await store.read(ledger_id, 0, 1 << 30, True) == b"".join(frames)
        assert await store.read_index(ledger_id) == b"index"


async def test_reads_hold_whole_frames_only(open_store):
    async with open_store() as store:
        ledger_id, (first, second, _) = await sealed_ledger(store, b"a" * 100, b"b" * 100, b"c")
        assert await store.read(ledger_id, 0, len(first) + 50, False) == first
        assert await store.read(ledger_id, len(first), 1, True) == second
        assert await store.read(ledger_id, len(first), 50, False) == b""
        assert store.read_nowait(ledger_id, 0, len(first) + 50) in (first, None)
        assert store.read_nowait(ledger_id, 0, 50) is None


async def test_an_append_copies_its_payload(open_store):
    async with open_store() as store:
        writer, payload = await store.create("log", Listener()), bytearray(b"before")
        writer.append(b"", memoryview(payload))
        payload[:] = b"after!"
        await writer.seal()
        assert bytes(await store.read(writer.ledger_id, 0, 100, True)).endswith(b"before")


async def test_recovery_fences_the_writer_and_fixes_the_length_for_good(open_store):
    async with open_store() as store:
        listener = Listener()
        writer = await store.create("log", listener)
        writer.append(b"", memoryview(b"in flight"))
        length = await store.recover(writer.ledger_id)
        assert isinstance(listener.error, FencedError)
        writer.append(b"", memoryview(b"too late"))
        with pytest.raises(StorageError):
            await writer.seal()
        assert listener.length <= length
    async with open_store() as store:
        assert await store.recover(writer.ledger_id) == length


async def test_a_deleted_ledger_is_gone_and_its_id_is_not_used_again(open_store):
    async with open_store() as store:
        kept, _ = await sealed_ledger(store, b"x")
        deleted, _ = await sealed_ledger(store, b"y")
        await store.delete(deleted)
        await store.delete(deleted)
        assert store.read_nowait(deleted, 0, 100) is None
        with pytest.raises(LedgerGoneError):
            await store.read(deleted, 0, 100, True)
    async with open_store() as store:
        newer, _ = await sealed_ledger(store, b"z", owner="another")
        assert newer not in (kept, deleted)
        assert await store.ledgers_of("log") == [kept]
