"""Holds for every MetadataStore. A new implementation adds itself to `open_store`."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from kop.errors import StorageError, VersionConflictError
from kop.metadata.ids import IdAllocator
from kop.metadata.sqlite import SqliteMetadataStore
from kop.metadata.store import ABSENT
from kop.system import System


@pytest.fixture(params=["sqlite"])
def open_store(tmp_path):
    @asynccontextmanager
    async def opened():
        store = await SqliteMetadataStore.open(tmp_path / "metadata.db", System())
        try:
            yield store
        finally:
            await store.close()

    return opened


async def test_values_and_versions_outlive_the_store(open_store):
    async with open_store() as store:
        await store.put("/a/b", b"\0first")
        version = await store.put("/a/b", b"\xffsecond")
    async with open_store() as store:
        assert await store.get("/a/b") == (b"\xffsecond", version)
        assert await store.get("/a/B") is None


async def test_one_of_several_racing_writers_wins_and_the_others_change_nothing(open_store):
    async with open_store() as store:
        puts = [store.put("/key", bytes([number]), ABSENT) for number in range(5)]
        first, *others = await asyncio.gather(*puts, return_exceptions=True)
        assert all(isinstance(other, VersionConflictError) for other in others)
        assert await store.get("/key") == (b"\0", first)


async def test_a_delete_checks_the_version_only_if_given_one(open_store):
    async with open_store() as store:
        version = await store.put("/key", b"")
        with pytest.raises(VersionConflictError):
            await store.delete("/key", version + 1)
        await store.delete("/key", version)
        await store.delete("/key")
        assert await store.get("/key") is None


async def test_children_are_the_keys_directly_under_a_parent(open_store):
    async with open_store() as store:
        for key in ("/a/x", "/a/%' OR 1=1", "/a/x/deeper", "/ab/x"):
            await store.put(key, key.encode())
        children = await store.children("/a")
        assert {name: child.value for name, child in children.items()} == {"x": b"/a/x", "%' OR 1=1": b"/a/%' OR 1=1"}


async def test_a_closed_store_refuses(open_store):
    async with open_store() as store:
        pass
    with pytest.raises(StorageError, match="closed"):
        await store.get("/key")


async def test_ids_never_repeat_across_allocators_and_restarts(open_store):
    ids = []
    for _ in range(2):
        async with open_store() as store:
            allocators = [IdAllocator(store, "/ids"), IdAllocator(store, "/ids")]
            ids += await asyncio.gather(*(each.next_id() for each in allocators for _ in range(1200)))
    assert len(set(ids)) == len(ids) == 4800
