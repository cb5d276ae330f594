import random

import pytest

from kop.errors import FencedError, OffsetOutOfRangeError, StorageError
from kop.ledger.entry import payloads
from kop.ledger.managed import ManagedLedger
from kop.ledger.tail_cache import TailCache, TailCaches
from kop.records import Record, build_batch, read_header
from tests.support.core import append, first_partition, ledgers_of, running_service, stored_records


async def test_offsets_are_continuous_across_rolls_and_restarts(tmp_path):
    for start in range(3):
        async with running_service(tmp_path, **ledgers_of(2)) as service:
            partition = await first_partition(service)
            for number in range(start * 10, start * 10 + 10):
                assert await append(partition, b"%d" % number) == number
            assert partition.leader_epoch == start
            records, ledgers = await stored_records(partition), partition.log.chain.ledgers
    assert [(record.offset, record.value) for record in records] == [(n, b"%d" % n) for n in range(30)]
    assert len(ledgers) == 15
    assert [ledger.first_offset for ledger in ledgers[1:]] == [ledger.end_offset for ledger in ledgers[:-1]]


async def test_a_ledger_rolls_on_size(tmp_path):
    async with running_service(tmp_path, managedLedgerMaxSizePerLedgerMbytes=1) as service:
        partition = await first_partition(service)
        await append(partition, bytes(600_000))
        await service.maintain()
        assert partition.log.open_ledger is not None
        await append(partition, bytes(600_000))
        await service.maintain()
        assert [(ledger.sealed, ledger.end_offset) for ledger in partition.log.chain.ledgers] == [(True, 2)]


async def test_an_idle_ledger_rolls_on_age(tmp_path):
    async with running_service(tmp_path, managedLedgerMaxLedgerRolloverTimeMinutes=60) as service:
        partition = await first_partition(service)
        await append(partition, b"x")
        for minutes, sealed in ((59, False), (61, True)):
            service.clock.shift_ms = minutes * 60_000
            await service.maintain()
            assert [ledger.sealed for ledger in partition.log.chain.ledgers] == [sealed]


async def test_an_append_to_a_ledger_that_has_grown_old_starts_the_next(tmp_path):
    async with running_service(tmp_path, managedLedgerMaxLedgerRolloverTimeMinutes=60) as service:
        partition = await first_partition(service)
        await append(partition, b"old")
        service.clock.shift_ms = 61 * 60_000
        await append(partition, b"new")
        assert [(ledger.sealed, ledger.end_offset) for ledger in partition.log.chain.ledgers] == [(True, 1), (False, 2)]


async def test_nothing_can_be_read_before_it_is_durable(tmp_path):
    async with running_service(tmp_path) as service:
        partition = await first_partition(service)
        await append(partition, b"first")
        partition.append(build_batch([Record(None, b"second")]))
        assert partition.end_offset == 1
        assert len(payloads(partition.cursor(0).read_nowait(1000) or await partition.cursor(0).read(1000))) == 1
        with pytest.raises(OffsetOutOfRangeError):
            partition.cursor(3).read_nowait(1000)


@pytest.mark.parametrize("has_open_ledger", [True, False])
async def test_opening_a_log_fences_its_last_writer(tmp_path, has_open_ledger):
    async with running_service(tmp_path) as service:
        partition = await first_partition(service)
        await append(partition, b"kept")
        old = partition.log
        if not has_open_ledger:
            await old.seal()
        new = await ManagedLedger.open(old.name, old.context)
        with pytest.raises(StorageError):
            await append(partition, b"from the old writer")
        assert isinstance(old.error, FencedError)
        assert (new.chain.epoch, new.end_offset) == (1, 1)


async def test_a_cursor_gives_the_same_batches_from_memory_and_from_disk_at_any_offset(tmp_path):
    rng = random.Random(1)
    stored = []  # The first offset, last offset and size of each batch.

    async def check(partition):
        for _ in range(300):
            offset, max_bytes, one = (
                rng.randrange(partition.end_offset),
                rng.choice([0, 500, 90_000]),
                rng.random() < 0.5,
            )
            cursor = partition.cursor(offset)
            frames = cursor.read_nowait(max_bytes, one) if rng.random() < 0.5 else None
            batches = payloads(await cursor.read(max_bytes, one) if frames is None else frames)
            expected = [batch for batch in stored if batch[1] >= offset]
            assert [read_header(batch).base_offset for batch in batches] == [b[0] for b in expected[: len(batches)]]
            assert bool(batches) == (one or expected[0][2] <= max_bytes)
            assert sum(map(len, batches)) <= max_bytes or (one and len(batches) == 1)
            assert cursor.offset == (expected[len(batches) - 1][1] + 1 if batches else offset)

    async with running_service(tmp_path, journalSyncData=False, **ledgers_of(120)) as service:
        partition = await first_partition(service)
        for _ in range(300):
            batch = build_batch([Record(None, bytes(rng.choice([1, 1, 300, 2000, 40_000])))] * rng.randint(1, 3))
            assert not partition.cursor(partition.end_offset).has_entries()  # A reader at the end fills the tail cache.
            stored.append((partition.append(batch), partition.log.next_offset - 1, len(batch.batch)))
            await partition.durable()
        await check(partition)
    async with running_service(tmp_path) as service:
        await check(await first_partition(service))


async def test_a_reader_at_the_tail_is_served_from_memory(tmp_path, monkeypatch):
    async with running_service(tmp_path) as service:
        partition = await first_partition(service)
        await append(partition, b"first")
        cursor = partition.cursor(1)
        assert cursor.read_nowait(1000) == b""
        await append(partition, b"second")
        monkeypatch.setattr(partition.log.context.store, "read_nowait", lambda *_: None)
        assert bytes(cursor.read_nowait(1000)).endswith(b"second\0")


def test_tail_caches_stay_within_their_shared_budget_and_return_it():
    caches = TailCaches(1000)
    tails, logs, rng = [TailCache(caches) for _ in range(3)], [b""] * 3, random.Random(2)
    hits = 0
    for _ in range(500):
        which, frame = rng.randrange(3), rng.randbytes(rng.choice([10, 200, 1500]))
        tails[which].want()
        tails[which].add(len(logs[which]), frame)
        logs[which] += frame
        start = max(len(logs[which]) - rng.randint(1, 400), 0)
        if (read := tails[which].read(start, len(logs[which]))) is not None:
            assert read == logs[which][start:]
            hits += 1
        assert caches.free_bytes >= 0
    assert hits > 50
    caches.drop_unread()
    caches.drop_unread()
    assert caches.free_bytes == 1000


async def test_maintenance_behind_a_roll_leaves_the_next_ledger_open(tmp_path):
    async with running_service(tmp_path, **ledgers_of(2)) as service:
        partition = await first_partition(service)
        await append(partition, b"0")
        for _ in range(2):
            partition.append(build_batch([Record(None, b"x")]))
        await service.maintain()
        await partition.durable()
        assert [ledger.sealed for ledger in partition.log.chain.ledgers] == [True, False]
