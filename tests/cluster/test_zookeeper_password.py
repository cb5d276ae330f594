"""With metadataStorePassword, a cluster's nodes are closed to other ZooKeeper clients."""

import asyncio
import logging
import subprocess
from contextlib import asynccontextmanager

import pytest
from kazoo.exceptions import NoAuthError

from kop.config.values import metadata_store_url
from kop.direct.location import Location
from kop.errors import ConfigError
from kop.metadata.zookeeper.store import ZooKeeperMetadataStore
from kop.server import Server
from kop.system.clock import Clock
from tests.support.cluster_peers import java
from tests.support.core import append, settings_for
from tests.support.ledger_writing import until
from tests.support.manual import example

PASSWORD = "sesame:öffne dich"


@asynccontextmanager
async def opened(url, password):
    store = await ZooKeeperMetadataStore.open(metadata_store_url(url), 30_000, Clock(), password=password)
    try:
        yield store
    finally:
        await store.close()


def nodes_from(client, path):
    return [path, *(node for name in client.get_children(path) for node in nodes_from(client, f"{path}/{name}"))]


async def test_no_node_is_open_to_others_and_the_login_outlives_a_lost_connection(zookeeper, caplog):
    caplog.set_level(logging.DEBUG)
    url = zookeeper.fresh_url()
    async with opened(url, PASSWORD) as store:
        await store.put("/a/small", b"secret")
        sessions = []
        store.client.connection.on_connected.append(sessions.append)
        store.client.connection._drop_socket()
        await until(lambda: sessions)
        await store.put("/a/b/large", bytes(600_000))
        await store.lease("/leases/one", b"")
        assert (await store.get("/a/small")).value == b"secret"
        with zookeeper.client() as insider, zookeeper.client() as stranger:
            insider.add_auth("digest", f"kop:{PASSWORD}")
            nodes = nodes_from(insider, metadata_store_url(url).root)
            assert len(nodes) > 10
            for node in nodes:
                with pytest.raises(NoAuthError):
                    stranger.get(node)
                with pytest.raises(NoAuthError):
                    stranger.set(node, b"")
    for password, remedy in (("", "must be set"), ("sesame:wrong", "is not the cluster's")):
        with pytest.raises(ConfigError, match=f"metadataStorePassword {remedy}"):
            async with opened(url, password):
                pass
    assert "sesame" not in caplog.text


async def test_a_password_is_refused_until_the_nodes_of_an_open_cluster_are_closed(zookeeper):
    url = zookeeper.fresh_url()
    async with opened(url, "") as store:
        await store.put("/a/key", b"kept")
    with pytest.raises(ConfigError, match="open to every ZooKeeper client") as refusal:
        async with opened(url, "PASSWORD"):
            pass
    advice, shown = str(refusal.value).split("`")[1::2], example("metadata.md", "addauth digest").text
    assert advice == shown.replace("/kop", metadata_store_url(url).root).splitlines()
    commands = "\n".join([*advice, "quit\n"]).encode()
    shell = java("org.apache.zookeeper.ZooKeeperMain", "-server", zookeeper.address)
    await asyncio.to_thread(subprocess.run, shell, input=commands, capture_output=True, timeout=150, check=True)
    async with opened(url, "PASSWORD") as store:
        assert (await store.get("/a/key")).value == b"kept"


async def test_a_broker_and_a_direct_reader_log_in(cluster_settings, tmp_path):
    settings = settings_for(tmp_path, **cluster_settings, metadataStorePassword=PASSWORD)
    assert "sesame" not in repr(settings)
    server = Server(settings)
    await server.start()
    try:
        topic = await server.service.ensure_topic(server.service.names.parse("t"), 1)
        await until(lambda: topic.partitions[0].error is None)
        await append(topic.partitions[0], b"value")
        catalog = Location.of(settings).open().catalog
        published = await asyncio.to_thread(catalog.current, lambda each: each.topic.endswith("/t"))
        assert [each.end_offset for each in published if each.topic.endswith("/t")] == [1]
    finally:
        await server.close()
    with pytest.raises(ConfigError, match="must be set"):
        await Server(settings_for(tmp_path, **cluster_settings)).start()
