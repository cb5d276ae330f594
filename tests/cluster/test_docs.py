"""The manual's examples that need ZooKeeper, bookies or S3."""

import re

import pytest

import kop
from tests.cli.running import Kop
from tests.support.broker_process import HOST
from tests.support.cluster import Cluster
from tests.support.manual import example
from tests.support.newcomer import Newcomer
from tests.support.polling import eventually


@pytest.fixture
def user(tmp_path):
    with Newcomer(tmp_path) as newcomer:
        yield newcomer


def test_an_embedded_broker_is_migrated_and_served_by_a_broker_of_a_cluster(user, cluster_settings):
    with kop.Broker(dataDirectory=user.directory / "data") as embedded:
        Kop("-b", embedded.bootstrap_servers)("produce", "orders", "--create", stdin="moved\n")
    url = cluster_settings["metadataStoreUrl"]
    (user.directory / "cluster.conf").write_text(f"metadataStoreUrl={url}")
    assert "Start the cluster's brokers." in user.sh(example("cluster.md", "kop migrate"))

    user.stand_ins |= {"zk:zk1:2181,zk2:2181,zk3:2181": url, "10.0.0.1:9092": user.bootstrap_servers, "10.0.0.1": HOST}
    user.start_broker(*example("cluster.md", "brokerId=1").commands)
    run = Kop("-b", user.bootstrap_servers, "--timeout", 60)
    assert run("consume", "orders", "--from-beginning", "--until-end").text == "moved\n"


def test_bundles_are_shown_moved_and_split(user, cluster_settings):
    with Cluster(user.directory, cluster_settings, 2) as cluster:
        Kop("-b", cluster.bootstrap_servers, "--timeout", 60)(
            "topics", "create", "acme/prod/payments", "--partitions", 24
        )
        cluster.wait_until_settled()
        user.variables["KOP_ADMIN_URL"] = cluster.admin_url
        user.sh(example("cluster.md", "kop cluster split"))
        bundles = cluster[1].admin("GET", "/cluster")["bundles"]
        assert sum(each["namespace"] == "acme/prod" for each in bundles) == 17


def test_ledgers_are_offloaded_under_the_keys_that_are_shown(user, minio):
    bucket = user.stand_ins["kop-ledgers"] = minio.new_bucket()
    config = user.write("broker.conf", example("tiered-storage.md", "managedLedgerOffloadDriver="))
    with kop.Broker(config=config, retentionCheckIntervalInSeconds=0.1, **minio.access()) as broker:
        run = Kop("-b", broker.bootstrap_servers)
        run("topics", "create", "orders", "--set", "local.retention.ms=0", "--set", "segment.ms=1")
        run("produce", "orders", stdin="old\n")
        keys = eventually(lambda: minio.keys(bucket), lambda found: len(found) == 2)
    shown = example("tiered-storage.md", "000000.block").text.splitlines()
    assert re.fullmatch(re.sub("<.*?>", "[^/]+", shown[0]), keys[0])
    assert keys[1] == keys[0].rpartition("/")[0] + shown[-1].strip()
