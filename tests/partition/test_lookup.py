import random

from kop.partition.lookup import end_of_epoch, epoch_at, find_latest_time, find_time
from kop.records import Record
from tests.support.core import append, first_partition, ledgers_of, running_service


async def test_a_time_search_agrees_with_a_scan_with_and_without_stored_indexes(tmp_path):
    rng = random.Random(3)
    timestamps = [rng.choice([-1, number * 10 + rng.randint(0, 900)]) for number in range(600)]

    async def check(partition):
        for wanted in [0, *rng.sample(range(7500), 150)]:
            expected = next(((offset, at) for offset, at in enumerate(timestamps) if at >= wanted), None)
            found = await find_time(partition.cursors, wanted)
            assert (found and found[:2]) == expected
        assert (await find_latest_time(partition.cursors))[:2] == (timestamps.index(max(timestamps)), max(timestamps))

    async with running_service(tmp_path, journalSyncData=False, **ledgers_of(70)) as service:
        partition = await first_partition(service)
        for first in range(0, 600, 3):
            await append(partition, *(Record(None, bytes(1500), at) for at in timestamps[first : first + 3]))
        await check(partition)
    for _ in range(2):
        async with running_service(tmp_path) as service:
            await check(await first_partition(service))
        indexes = list((tmp_path / "ledgers").glob("*.index"))
        assert len(indexes) > 1
        for index in indexes:
            index.unlink()


async def test_each_epoch_ends_where_the_next_one_that_wrote_begins(tmp_path):
    for count in (0, 2, 0, 3):
        async with running_service(tmp_path) as service:
            partition = await first_partition(service)
            for _ in range(count):
                await append(partition, b"x")
    async with running_service(tmp_path) as service:
        log = (await first_partition(service)).log
        ends = [end_of_epoch(log, epoch) for epoch in range(-1, 6)]
        assert ends == [None, (0, 0), (1, 2), (1, 2), (3, 5), (4, 5), None]
        assert [epoch_at(log, offset) for offset in range(6)] == [1, 1, 3, 3, 3, 4]
