import pytest

from kop.errors import OffsetOutOfRangeError
from kop.records import Record
from tests.support.core import append, first_partition, running_service, stored_records

MINUTE_MS = 60_000


async def start_after(service, partition, minutes):
    service.clock.shift_ms = minutes * MINUTE_MS
    await service.maintain()
    return partition.start_offset


async def test_whole_ledgers_expire_oldest_first_and_their_files_go(tmp_path):
    async with running_service(tmp_path, defaultRetentionTimeInMinutes=60) as service:
        partition, now_ms = await first_partition(service), service.clock.now_ms()
        for minutes in (0, 30):
            await append(partition, *[Record(None, b"x", now_ms + minutes * MINUTE_MS)] * 5)
            await partition.log.seal()
        assert [await start_after(service, partition, minutes) for minutes in (59, 61, 89, 91)] == [0, 5, 5, 10]
        assert partition.end_offset == 10
        with pytest.raises(OffsetOutOfRangeError):
            await partition.cursor(9).read(1000)
        assert list((tmp_path / "ledgers").iterdir()) == []


async def test_a_backfill_of_old_events_is_kept_for_five_minutes(tmp_path):
    async with running_service(tmp_path) as service:
        partition = await first_partition(service)
        await append(partition, Record(None, b"from 1970", 2))
        assert [await start_after(service, partition, minutes) for minutes in (4, 6)] == [0, 1]


async def test_records_without_timestamps_age_from_their_append(tmp_path):
    async with running_service(tmp_path, defaultRetentionTimeInMinutes=60) as service:
        partition = await first_partition(service)
        await append(partition, Record(None, b"x", -1))
        assert [await start_after(service, partition, minutes) for minutes in (59, 61)] == [0, 1]


async def test_retention_by_size_keeps_at_least_the_limit_and_bounds_the_open_ledger_too(tmp_path):
    async with running_service(tmp_path, defaultRetentionSizeInMB=1) as service:
        partition = await first_partition(service)
        for count in range(1, 21):
            await append(partition, bytes(300_000))
            await service.maintain()
            assert min(count, 4) <= len(await stored_records(partition)) <= 8
        assert partition.end_offset == 20


async def test_a_retention_of_zero_takes_closed_ledgers_only(tmp_path):
    async with running_service(tmp_path, defaultRetentionTimeInMinutes=0) as service:
        partition = await first_partition(service)
        await append(partition, b"x")
        assert await start_after(service, partition, 10) == 0
        await partition.log.seal()
        assert await start_after(service, partition, 10) == 1


async def test_retention_never_touches_the_offsets_topic(tmp_path):
    async with running_service(tmp_path, defaultRetentionTimeInMinutes=1) as service:
        partition = await first_partition(service, "__consumer_offsets")
        await append(partition, Record(b"\x7f\xff", None))
        await partition.log.seal()
        assert await start_after(service, partition, 100) == 0
