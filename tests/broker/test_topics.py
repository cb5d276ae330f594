import asyncio

import pytest

from kop.errors import LimitError, StartupError, TopicExistsError, UnknownTopicError
from tests.support.core import append, first_partition, running_service, stored_records


async def test_names_never_reach_the_file_system_so_case_cannot_collide(tmp_path):
    names = ["Orders", "orders", "Team/Space/orders", "team/space/orders"]
    async with running_service(tmp_path) as service:
        for name in names:
            await append(await first_partition(service, name), name.encode())
    async with running_service(tmp_path) as service:
        for name in names:
            assert [each.value for each in await stored_records(await first_partition(service, name))] == [
                name.encode()
            ]
    assert not [path for path in tmp_path.rglob("*") if "orders" in str(path.relative_to(tmp_path)).lower()]


async def test_a_deleted_topic_leaves_nothing_and_its_name_starts_afresh(tmp_path):
    async with running_service(tmp_path) as service:
        old = await first_partition(service)
        await append(old, b"old")
        topic = service.find_topic("t")
        await service.topics.delete(topic)
        assert list((tmp_path / "ledgers").iterdir()) == []
        with pytest.raises(UnknownTopicError):
            await append(old, b"late")
        assert await append(await first_partition(service), b"new") == 0
        assert service.find_topic("t").id != topic.id


async def test_of_racing_creations_one_wins(tmp_path):
    async with running_service(tmp_path) as service:
        creations = [service.create_topic(service.names.parse("t"), count) for count in (1, 2, 3)]
        first, *others = await asyncio.gather(*creations, return_exceptions=True)
        assert service.find_topic("t") is first
        assert [type(other) for other in others] == [TopicExistsError] * 2


async def test_the_number_of_partitions_is_limited(tmp_path):
    async with running_service(tmp_path, maxPartitions=20, offsetsTopicNumPartitions=1) as service:
        room = 20 - len(service.topics.partitions())
        topic = await service.create_topic(service.names.parse("t"), room - 1)
        with pytest.raises(LimitError, match="maxPartitions=20"):
            await service.topics.grow(topic, room + 1)
        with pytest.raises(LimitError):
            await service.create_topic(service.names.parse("u"), 2**31 - 1)
        await service.topics.delete(topic)
        assert len((await service.create_topic(service.names.parse("u"), room)).partitions) == room


async def test_one_request_adds_only_so_many_partitions(tmp_path):
    async with running_service(tmp_path) as service:
        with pytest.raises(LimitError, match="at a time"):
            await service.create_topic(service.names.parse("t"), 10_001)


async def test_a_second_broker_on_the_directory_is_refused_and_disturbs_nothing(tmp_path):
    async with running_service(tmp_path) as service:
        partition = await first_partition(service)
        await append(partition, b"before")
        with pytest.raises(StartupError, match="in use by another broker"):
            async with running_service(tmp_path):
                pass
        assert await append(partition, b"after") == 1


async def test_ledgers_without_their_metadata_stop_start_up_and_are_kept(tmp_path):
    async with running_service(tmp_path) as service:
        await append(await first_partition(service), b"precious")
    (tmp_path / "metadata.db").unlink()
    for _ in range(2):
        with pytest.raises(StartupError, match="metadata that describes them is gone"):
            async with running_service(tmp_path):
                pass
    assert any(b"precious" in path.read_bytes() for path in (tmp_path / "ledgers").iterdir())
