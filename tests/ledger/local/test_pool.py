import asyncio
import os

from kop.ledger.local import pool
from tests.support.core import append, running_service, stored_records


async def test_open_files_do_not_grow_with_the_number_of_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_MAX_OPEN_FILES", 8)
    async with running_service(tmp_path) as service:
        partitions = (await service.create_topic(service.names.parse("wide"), 100)).partitions
        before = len(os.listdir("/dev/fd"))
        for value in (b"first", b"second"):
            await asyncio.gather(*(append(partition, value) for partition in partitions))
        assert len(os.listdir("/dev/fd")) < before + 20
        for partition in partitions:
            assert [record.value for record in await stored_records(partition)] == [b"first", b"second"]
