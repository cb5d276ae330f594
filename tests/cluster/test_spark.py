"""Spark and `kop ledger` on real bookies and S3."""

import shutil
import threading
from functools import partial
from itertools import count

import pytest
from confluent_kafka import Producer

from kop.config import load_settings
from kop.direct.sources import NotPublishedError
from kop.errors import StorageError
from kop.spark.options import Driver, read_options
from kop.spark.planning import plan_tasks
from kop.spark.streaming import UNSTARTED, StreamPlanner
from tests.cli.running import Kop
from tests.support.client import Client, new_topic, unique_name
from tests.support.cluster import Cluster
from tests.support.manual import example
from tests.support.minio import SECRET_KEY
from tests.support.newcomer import Newcomer
from tests.support.polling import eventually
from tests.support.spark import spark_session
from tests.support.spark_topics import broker_and_client, numbered, options_for, rows_of


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    directory = tmp_path_factory.mktemp("spark")
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def cluster(home, new_cluster_settings, minio):
    """It moves each ledger to S3 as soon as it is sealed, which a hand-over does."""
    settings = new_cluster_settings() | minio.offload_settings(minio.new_bucket()) | {"offsetsTopicNumPartitions": 1}
    (home / "broker.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    with Cluster(home, settings, 2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def spark(home):
    with spark_session(home) as session:
        yield session


@pytest.fixture
def topic(cluster):
    with Client(cluster.start()[1].port) as client:
        client.create_topics(new_topic(name := unique_name()))
    cluster.wait_until_settled()
    return name


@pytest.fixture
def producer(cluster):
    with Producer({"bootstrap.servers": cluster.bootstrap_servers, "enable.idempotence": True, "linger.ms": 0}) as made:
        yield made
        made.purge()


def send(producer, topic, *numbers, padding=0):
    failures = []
    for number in numbers:
        value = b"%d" % number + b" " * padding
        producer.produce(topic, value, key=b"%d" % (number % 3), on_delivery=lambda error, _: failures.append(error))
    assert producer.flush(90) == 0
    assert not any(failures), failures


def numbers_in(frame):
    return sorted(int(row.value) for row in frame.select("value").collect())


def planned(home, topic, **more):
    """Plans now, and returns what reads later, without a JVM."""
    options = read_options({"config": "broker.conf", "subscribe": topic, **more}, Driver(home))
    tasks = plan_tasks(options)
    return lambda: [int(value) for value in rows_of(options, tasks, "value")]


def ledgers_of(home, topic):
    return Kop("-c", home / "broker.conf")("ledger", "list", topic, "--json").json[0]["ledgers"]


def test_the_manuals_query_needs_only_the_address_of_zookeeper(spark, cluster, topic, producer, tmp_path):
    send(producer, topic, 1, 2)
    with Newcomer(tmp_path) as user:
        user.stand_ins |= {"zk:zk1:2181,zk2:2181": cluster.settings["metadataStoreUrl"], "orders": topic}
        assert numbers_in(eval(user.adapt(example("spark.md", "zk1:2181")), {"spark": spark})) == [1, 2]


def test_a_query_holds_all_that_was_acknowledged_while_the_producer_goes_on_unfenced(spark, home, topic, producer):
    acknowledged, stop = [], threading.Event()

    def produce():
        for number in count():
            send(producer, topic, number)
            acknowledged.append(number)
            if stop.wait(0.02):
                return

    (writing := threading.Thread(target=produce)).start()
    try:
        before = eventually(lambda: len(acknowledged))
        (ledger,) = ledgers_of(home, topic)
        found = numbers_in(spark.read.format("kop").load(config="broker.conf", subscribe=topic))
        assert found == list(range(max(before, len(found))))
        for _ in range(3):
            before = len(acknowledged)
            assert len(planned(home, topic)()) >= before
        assert writing.is_alive()
    finally:
        stop.set()
        writing.join()
    assert planned(home, topic)() == acknowledged
    assert [(each["ledger"], each["state"]) for each in ledgers_of(home, topic)] == [(ledger["ledger"], "open")]


def test_a_stream_gets_an_idle_last_record_and_follows_a_move_into_s3(spark, home, cluster, minio, topic, producer):
    send(producer, topic, 0, 1)
    cluster.move(topic)
    eventually(lambda: ledgers_of(home, topic)[0]["state"] == "offloaded")
    options = {"metadataStoreUrl": cluster.settings["metadataStoreUrl"], **minio.access()}
    frame = spark.readStream.format("kop").load(subscribe=topic, startingOffsets="earliest", **options)
    query = frame.writeStream.start(format="memory", queryName="seen", checkpointLocation=str(home / "checkpoint"))

    def wait_for(numbers):
        eventually(lambda: query.exception() or numbers_in(spark.table("seen")) == numbers, timeout_s=120)
        assert query.exception() is None

    try:
        send(producer, topic, 2)
        wait_for([0, 1, 2])
        cluster.move(topic)
        send(producer, topic, 3)
        wait_for([0, 1, 2, 3])
        shown = query._jsq.explainInternal(True) + "".join(each.json for each in query.recentProgress)
    finally:
        query.stop()
    stored = b"".join(path.read_bytes() for path in (home / "checkpoint").rglob("*") if path.is_file())
    assert topic in shown
    assert topic.encode() in stored
    assert SECRET_KEY not in shown
    assert SECRET_KEY.encode() not in stored


def test_a_ledger_that_moves_to_s3_after_the_plan_is_read_from_there(home, cluster, topic, producer):
    send(producer, topic, *range(30), padding=100_000)
    read = planned(home, topic, minPartitions="3")
    (ledger,) = ledgers_of(home, topic)
    cluster.move(topic)
    eventually(lambda: ledgers_of(home, topic)[0]["state"] == "offloaded")
    assert read() == list(range(30))
    options = {"s3ManagedLedgerOffloadCredentialSecret": "not-the-secret"}
    with pytest.raises(StorageError, match=rf"Cannot read 's3://.*{ledger['ledger']}") as refusal:
        planned(home, topic, **options)()
    assert "not-the-secret" not in str(refusal.value)


def test_a_data_directorys_ledger_that_moves_to_s3_after_the_plan_is_read_from_there(tmp_path, minio):
    def read_later():
        options = options_for(tmp_path, subscribe="t", **minio.access())
        return partial(rows_of, options, plan_tasks(options), "value")

    with broker_and_client(dataDirectory=tmp_path) as (_, client):
        client.append(client.create_topic(name="t"), numbered(range(2)))
    read = read_later()
    with broker_and_client(dataDirectory=tmp_path, **minio.offload_settings(minio.new_bucket())):
        eventually(lambda: not any(tmp_path.glob("ledgers/*.ledger")))
        assert read() == [b"0", b"1"]
    assert read_later()() == [b"0", b"1"]


def test_read_committed_leaves_out_what_is_aborted_or_open_before_and_after_a_move(home, cluster, topic):
    producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, "transactional.id": topic})
    producer.init_transactions(90)
    for number, end in enumerate([producer.abort_transaction, producer.commit_transaction, lambda _timeout: None]):
        producer.begin_transaction()
        send(producer, topic, number)
        end(90)
    for _ in range(2):
        assert planned(home, topic)() == [1]
        assert planned(home, topic, **{"kafka.isolation.level": "read_uncommitted"})() == [0, 1, 2]
        cluster.move(topic)
    producer.abort_transaction(90)
    producer.close()


@pytest.mark.long
def test_the_jobs_take_a_clusters_config(spark, home, cluster, topic, producer):
    send(producer, topic, *range(4))
    cluster.move(topic)
    send(producer, topic, 4)
    kop = Kop("-c", home / "broker.conf", "--json")
    assert kop("spark", "export", topic, home / "tables").json["records"] == 5
    assert kop("spark", "snapshot", topic, home / "snapshot").json["keys"] == 3
    audit = kop("spark", "audit", topic).json
    assert (audit["damage"], audit["topics"][0]["records"]) == ([], 5)


@pytest.mark.long
def test_a_query_waits_for_the_successor_of_an_owner_that_was_killed_before_it_published(
    home, cluster, topic, producer
):
    owner = cluster.owner(topic)
    try:
        for number in range(20):
            send(producer, topic, number)
        owner.kill()
        assert planned(home, topic)() == list(range(20))
    finally:
        cluster.start()


@pytest.mark.long
def test_a_stream_outlasts_an_outage_of_zookeeper_in_which_a_query_is_refused(
    home, cluster, zookeeper, topic, producer
):
    def next_batch():
        nonlocal start
        start, before = planner.next_end(start, limited=False), start
        return rows_of(options, planner.tasks(before, start), "value")

    given = {"config": "broker.conf", "subscribe": topic, "startingOffsets": "earliest"}
    options = read_options(given | {"metadataStoreSessionTimeoutMillis": "4000"}, Driver(home))
    planner, start = StreamPlanner(options), UNSTARTED
    send(producer, topic, 0)
    assert next_batch() == [b"0"]
    zookeeper.close()
    try:
        assert next_batch() == []
        with pytest.raises(NotPublishedError, match="ZooKeeper"):
            planned(home, topic, metadataStoreSessionTimeoutMillis="2000")
    finally:
        zookeeper.start()
    send(producer, topic, 1)
    assert eventually(next_batch, timeout_s=90) == [b"1"]


def test_a_stopped_cluster_is_read_and_inspected_without_a_write(home, cluster, zookeeper, topic, producer):
    def versions(client, path):
        found = {path: client.exists(path).mzxid}
        for child in client.get_children(path):
            found |= versions(client, f"{path}/{child}")
        return found

    send(producer, topic, 0, 1, 2)
    kop, url = Kop("-c", home / "broker.conf"), load_settings(home / "broker.conf").metadata_store_url
    assert [broker.stop() for broker in cluster] == [0, 0]
    with zookeeper.client() as client:
        before = versions(client, url.root)
        assert planned(home, topic)() == [0, 1, 2]
        entries = kop("ledger", "dump", topic, "--records", "--from-offset", 1, "--json").json_lines
        assert [record["value"] for entry in entries for record in entry["records"]] == ["1", "2"]
        assert kop("ledger", "verify", topic).text.endswith("with 3 records, and no damage.\n")
        assert "holds no topic 'absent'" in kop.refusal("ledger", "list", "absent")
        assert "Only a data directory can be repaired" in kop.refusal("ledger", "repair")
        assert versions(client, url.root) == before
