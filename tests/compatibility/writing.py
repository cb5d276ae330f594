"""Writes this release's fixture, with real brokers and clients: python -m tests.compatibility.writing

It needs Java and Maven for the samples of a cluster and of Spark.
"""

import argparse
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import kafka
import pulsar
from confluent_kafka import Consumer, Producer, TopicPartition
from pulsar import CompressionType, ConsumerType
from pulsar.schema import Integer, JsonSchema, String
from pulsar.schema import Record as Typed

import kop
from tests.cli.running import Kop
from tests.compatibility import plain_reader, sampling
from tests.compatibility.observing import observe, observe_topic
from tests.compatibility.seals import FIXTURES, SEALS, keep, lines_of_files
from tests.compatibility.stage import PASSWORD, SOURCE_HOST, Stage, write_json
from tests.support import acls, quotas
from tests.support.admin import delete_records, try_creation
from tests.support.batches import Record, batch
from tests.support.client import Topic
from tests.support.error_codes import Error
from tests.support.group_client import GroupClient
from tests.support.polling import eventually
from tests.support.pulsar import EARLIEST, take
from tests.support.secured import add_scram_user, scram_login

CONFIG = """\
messagingProtocols=kafka,pulsar
offsetsTopicNumPartitions=2
defaultRetentionTimeInMinutes=-1
retentionCheckIntervalInSeconds=1
minFreeDiskMB=0
brokerDeduplicationEnabled=true
groupConsumerSessionTimeoutMs=1800000
managedLedgerOffloadDriver=aws-s3
s3ManagedLedgerOffloadBucket=bucket
s3ManagedLedgerOffloadMaxBlockSizeInBytes=1024
managedLedgerOffloadDeletionLagMs=-1
"""
TOPICS = {
    "mixed": {},
    "indexed": {},
    "compacted": {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"},
    "trimmed": {},
    "emptied": {},
    "stamped": {"message.timestamp.type": "LogAppendTime", "compression.type": "gzip"},
    "payments": {},
    "queue": {},
    "typed": {},
    "offloaded": {"local.retention.ms": "0"},
    "deleted": {},
}
PATIENCE_S = 60
_RANDOM = random.Random(0)


def named(name):
    return Topic(name)


def producer(running, **settings):
    return Producer({**running.client_settings, "linger.ms": 1000, **settings})


def send(sender, topic, *values, partition=0, **fields):
    """As one batch. A value may be a pair of key and value."""
    failures = []
    sender.list_topics(topic, PATIENCE_S)
    for each in values:
        key, value = each if isinstance(each, tuple) else (None, each)
        sender.produce(topic, value, key, partition, on_delivery=lambda error, _: failures.append(error), **fields)
    assert (sender.flush(PATIENCE_S), failures) == (0, [None] * len(values))


def send_pulsar(client, topic, *values, **options):
    """As one batch. A value may be a pair of key and value."""
    results = []
    sender = client.create_producer(topic, batching_enabled=True, batching_max_publish_delay_ms=60_000, **options)
    for each in values:
        key, value = each if isinstance(each, tuple) else (None, each)
        sender.send_async(value, lambda result, _: results.append(result), partition_key=key)
    sender.flush()
    eventually(lambda: len(results) == len(values))
    assert set(results) == {pulsar.Result.Ok}
    sender.close()


def write_every_codec(running):
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        values = [(b"key", f"{codec} ".encode() * 50), (b"\xff\x00", b"\x80\x81"), (b"no value", None), b""]
        headers = [("text", b"plain"), ("binary", b"\xfe"), ("null", None)]
        send(producer(running, **{"compression.type": codec}), "mixed", *values, headers=headers)
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN", "sasl_plain_username": "public/default"}
    login |= {"sasl_plain_password": f"token:{running.token}", "bootstrap_servers": f"127.0.0.1:{running.port}"}
    with closing(kafka.KafkaProducer(compression_type="snappy", **login)) as java:
        java.send("mixed", b"framed as in Java " * 20).get(PATIENCE_S)
    running.client.append(named("mixed"), batch(Record(b"no time", timestamp=-1), Record(b"1970", timestamp=0)))


def write_pulsar_messages(client):
    for codec in ("NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"):
        values = [("key", f"{codec} ".encode() * 50), b"no key"]
        send_pulsar(client, "mixed", *values, compression_type=getattr(CompressionType, codec))
    single = client.create_producer("mixed", producer_name="p" * 70, chunking_enabled=True)
    single.send(b"alone", properties={"entry.format": "kafka"}, event_timestamp=1_000_000_000_000)
    single.send(_RANDOM.randbytes(5000))
    padded = client.create_producer("mixed", batching_enabled=True, compression_type=CompressionType.ZSTD)
    padded.send(b"mostly metadata", partition_key="key", ordering_key="o" * 1000)


def transact(running, name, value, outcome, offset=None):
    sender = producer(running, **{"transactional.id": name, "transaction.timeout.ms": 900_000})
    sender.init_transactions(PATIENCE_S)
    sender.begin_transaction()
    send(sender, "payments", value)
    if offset is not None:
        with closing(Consumer({**running.client_settings, "group.id": "ledger"})) as consumer:
            place = [TopicPartition("orders", 0, offset)]
            sender.send_offsets_to_transaction(place, consumer.consumer_group_metadata(), PATIENCE_S)
    if outcome != "open":
        getattr(sender, f"{outcome}_transaction")(PATIENCE_S)


def write_access(running):
    client, http = running.client, running.http
    http.create_namespace("acme/prod", admins=["ann"])
    http.change("POST", "namespaces/acme/prod/retention", {"retentionTimeInMinutes": -1, "retentionSizeInMB": 100})
    http.change("POST", "namespaces/acme/prod/limits", {"maxPartitions": 10, "produceBytesPerSecond": 10**9})
    http.change("PUT", "persistent/acme/prod/invoices/partitions", 1)
    http.change("POST", "namespaces/acme/prod/permissions/acme%2Fprod%2Fapp", ["consume"])
    http.change("POST", "persistent/acme/prod/invoices/permissions/billing", ["produce"])
    acls.create(client, acls.Rule("ord", pattern=acls.PREFIXED), acls.Rule("orders", acls.WRITE, acls.DENY))
    for user in ("alice", "acme/prod/app"):
        add_scram_user(client, user, PASSWORD)
    limits = [
        quotas.entry({"user": "alice"}, {quotas.PRODUCE: 10**6, quotas.FETCH: 10**7}),
        quotas.entry({"user": None, "client-id": "bätch/1"}, {quotas.FETCH: 10**5}),
    ]
    assert quotas.alter(client, *limits) == [Error.NONE] * 2
    send(producer(running), "persistent://acme/prod/invoices", b"first", b"second")
    with GroupClient(running.port) as tenant:
        assert scram_login(tenant, "acme/prod/app", PASSWORD).error_code == Error.NONE
        assert tenant.commit("billing", named("invoices"), 1) == Error.NONE


def write_subscriptions(client):
    for number in range(0, 12, 4):
        send_pulsar(client, "queue", *(b"job %d" % each for each in range(number, number + 4)))
    options = {"initial_position": EARLIEST, "batch_index_ack_enabled": True}
    consumer = client.subscribe("queue", "holes/1.0", ConsumerType.Shared, **options)
    for number, message in enumerate(take(consumer, 12)):
        if number not in (2, 5, 6, 11):
            consumer.acknowledge(message)
    consumer.close()
    client.subscribe("queue", "untouched", ConsumerType.KeyShared, **options).close()


def write_schemas(client):
    class First(Typed):
        name = String()

    class Second(Typed):
        name = String()
        age = Integer()

    for value in (First(name="a"), Second(name="b", age=2)):
        client.create_producer("typed", schema=JsonSchema(type(value))).send(value)


def write_source(running):
    running.client.create_topic(name="mirrored")
    add_scram_user(running.client, "link", PASSWORD)
    acls.create(running.client, *(acls.Rule("*", acls.ALL, kind=kind, principal="User:link") for kind in (2, 3)))
    send(producer(running, **{"enable.idempotence": True}), "mirrored", *(b'{"n": %d}' % each for each in range(3)))
    assert running.client.commit("follower", named("mirrored"), 2, metadata="at the source") == Error.NONE


def early_run(running, _pulsar_client):
    """It leaves a ledger that is both on disk and in S3."""
    assert try_creation(running.client, {"segment.ms": "1"}, "doubled").error_code == Error.NONE
    send(producer(running), "doubled", b"on disk and in S3")
    path = "persistent/public/default/doubled-partition-0/internalStats"
    eventually(lambda: running.http.get(path)["ledgers"][0]["offloaded"])


def first_run(running, pulsar_client):
    client, sender = running.client, producer(running, **{"enable.idempotence": True})
    for name, settings in TOPICS.items():
        assert try_creation(client, settings, name).error_code == Error.NONE
    client.create_topic(2, "orders")
    write_access(running)
    write_every_codec(running)
    write_pulsar_messages(pulsar_client)
    write_subscriptions(pulsar_client)
    write_schemas(pulsar_client)
    for number in range(18):
        send(sender, "indexed", b"%d " % number + b"." * 3800, timestamp=1_700_000_000_000 + 1000 * number)
    for keys in ("abc", "ab", "d"):
        send(sender, "compacted", *((key.encode(), f"{key} of {keys}".encode()) for key in keys))
    send_pulsar(pulsar_client, "compacted", ("e", b"e from Pulsar"), ("f", b"f from Pulsar"))
    for name in ("trimmed", "emptied", "stamped", "deleted", "orders", "offloaded"):
        send(sender, name, b"0", b"1", b"2")
    transact(running, "teller", b"committed", "commit", offset=1)
    transact(running, "teller", b"aborted", "abort", offset=2)
    exclusive = {"producer_name": "steady", "access_mode": pulsar.ProducerAccessMode.Exclusive}
    with closing(pulsar_client.create_producer("orders-partition-1", **exclusive)) as steady:
        steady.send(b"once", sequence_id=41)


def second_run(running, _pulsar_client):
    """It stores Pulsar's format."""
    sender = producer(running, **{"enable.idempotence": True})
    write_every_codec(running)
    send(sender, "compacted", (b"d", None), (b"e", b"e again"), (b"g", b"g once"), (b"g", b"g twice"))
    send(sender, "trimmed", b"3", b"4", b"5")
    for _ in range(3):
        send(sender, "offloaded", _RANDOM.randbytes(700))
    transact(running, "teller", b"committed, converted", "commit")
    transact(running, "clerk", b"aborted, converted", "abort")


def third_run(running, _pulsar_client):
    """It compacts, trims, offloads and mirrors."""
    client = running.client
    assert delete_records(client, named("trimmed"), 4) == (Error.NONE, 4)
    assert delete_records(client, named("emptied"), 3) == (Error.NONE, 3)
    transact(running, "stalled", b"open in a snapshot", "open", offset=3)
    eventually(lambda: len(observe_topic(client, "compacted")["partitions"][0]["records"]) == 7)
    source = {"bootstrapServers": f"{SOURCE_HOST}:9092", "saslMechanism": "SCRAM-SHA-512"}
    link = {"source": source | {"username": "link", "password": PASSWORD}, "topics": ["mirror.*"]}
    running.http.change("PUT", "links/east", link | {"excludeGroups": ["test-.*"], "syncIntervalMs": 500})
    eventually(lambda: client.all_committed("follower") == {("mirrored", 0): 2})


def last_run(running, pulsar_client, members):
    """The journal alone holds all of this."""
    client = running.client
    send(producer(running, **{"enable.idempotence": True}), "orders", b"3", b"4")
    send_pulsar(pulsar_client, "mixed", b"in the tail")
    transact(running, "teller", b"committed in the tail", "commit")
    transact(running, "clerk", b"aborted in the tail", "abort")
    assert client.commit("idle", named("orders"), 2, metadata="a note", leader_epoch=0) == Error.NONE
    assert client.commit("brief", named("orders"), 1, version=2, retention_time_ms=86_400_000) == Error.NONE
    assert client.commit("switched", named("orders"), 1) == Error.NONE
    with closing(pulsar_client.subscribe("orders-partition-0", "switched")) as consumer:
        consumer.acknowledge_cumulative(take(consumer, 2)[-1])
    classic = {"group.id": "classic", "group.instance.id": "one", "session.timeout.ms": 1_800_000}
    modern = {"group.id": "modern", "group.protocol": "consumer"}
    for settings, topics in ((classic, ["orders"]), (modern, ["^ord.*"])):
        common = {**running.client_settings, "auto.offset.reset": "earliest"}
        common |= {"enable.auto.commit": False, "max.poll.interval.ms": 1_800_000}
        consumer = members.enter_context(closing(Consumer(common | settings)))
        consumer.subscribe(topics)
        assert len(consumer.consume(6, PATIENCE_S)) == 6
        consumer.commit(asynchronous=False)


def last_changes(client, data):
    """Only SQLite's log holds these. It is emptied first, for its size."""
    with closing(sqlite3.connect(data / "metadata.db")) as database:
        eventually(lambda: database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0))
    client.delete_topic(named("deleted"))
    assert delete_records(client, named("offloaded"), 3) == (Error.NONE, 3)


def copy_when_quiet(data, target):
    """A copy of files that stay as they are meanwhile is what a kill would leave."""
    while True:
        before = lines_of_files(data)
        time.sleep(3)  # Longer than the broker puts off any write.
        shutil.copytree(data, target, ignore=shutil.ignore_patterns("*-shm"))
        if lines_of_files(data) == before:
            return
        shutil.rmtree(target)


def lose_power(data):
    """Of what has not been synced, each ledger keeps half."""
    for name, record in plain_reader.Directory(data).children("/local-store/ledgers").items():
        path = data / "ledgers" / f"{int(name):012d}.ledger"
        synced = plain_reader.LEDGER_HEADER_SIZE + record["length"]
        path.write_bytes(path.read_bytes()[: (synced + path.stat().st_size) // 2])


def is_settled(directory):
    has_moved = all(each.get("offloaded", {}).get("is_only_copy") for each in directory.ledgers("offloaded", 0))
    return has_moved and not directory.ledgers("emptied", 0) and directory.children("/link-ends")


def write_directories(root):
    runs = (
        (early_run, {"managedLedgerOffloadThresholdInSeconds": 0}),
        (first_run, {"maxMessageSize": 4096}),
        (second_run, {"entryFormat": "pulsar"}),
        (third_run, {}),
    )
    live = root / "live"

    with Stage(root) as stage, stage.source() as source:
        write_source(source)
        for run, settings in runs:
            with stage.broker("live", **settings) as running, running.pulsar() as pulsar_client:
                run(running, pulsar_client)
                if run is third_run:
                    eventually(lambda: is_settled(plain_reader.Directory(live)))
        with (
            # The power fails before the broker has cleared up after a deletion.
            patch("kop.broker.deletions.Deletions.tidy"),
            patch("kop.ledger.offload.sweeper.Sweeper.sweep"),
            stage.broker("live") as running,
            running.pulsar() as pulsar_client,
            ExitStack() as members,
        ):
            last_run(running, pulsar_client, members)
            last_changes(running.client, live)
            eventually(lambda: len(plain_reader.Directory(live).ledgers("offloaded", 0)) == 1)
            copy_when_quiet(live, root / "data")
            Kop()("backup", "create", root / "backup", "--config", root / "broker.conf", "--data-directory", live)
            expected = {"written_ms": stage.now_ms(), **observe(running)}
    shutil.rmtree(live)
    lose_power(root / "data")
    write_json(root / "expected.json", expected, 6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="write it again, for a release that is not out yet")
    if not parser.parse_args().replace and kop.__version__ in SEALS:
        sys.exit(
            f"Release {kop.__version__} has its fixture. Raise the version, or use --replace if it is not out yet."
        )
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) / "fixture"
        root.mkdir()
        (root / "broker.conf").write_text(CONFIG)
        write_directories(root)
        sampling.write_samples(root, Path(scratch))
        for path in filter(Path.is_file, root.rglob("*")):
            assert not any(bytes(each) in path.read_bytes() for each in (Path(scratch), FIXTURES.parents[2])), path
        keep(root, kop.__version__)
    print(f"Wrote {FIXTURES / kop.__version__}.")


if __name__ == "__main__":
    main()
