"""kcat, with the librdkafka that the system has."""

import json

import pytest

from tests.interop.programs import output_of
from tests.support.batches import CODECS, Record, batch, now_ms, read_batches
from tests.support.client import unique_name
from tests.support.peers import required_program
from tests.support.transactional import Transactor, committed_values


@pytest.fixture
def kcat(broker):
    program = [required_program("kcat"), "-b", broker.bootstrap_servers]
    return lambda arguments, stdin="": output_of([*program, *arguments.split()], stdin)


def test_it_lists_the_broker_and_the_partitions(broker, kcat, client):
    topic = client.create_topic(partitions=2)
    listing = json.loads(kcat(f"-L -J -t {topic.name}"))
    assert listing["brokers"] == [{"id": client.node_id(), "name": broker.bootstrap_servers}]
    assert [each["leader"] for each in listing["topics"][0]["partitions"]] == [client.node_id()] * 2


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_it_reads_back_the_keys_values_and_headers_it_wrote(kcat, client, codec):
    topic = client.create_topic()
    lines = [f"key{number}:{'value' * 100}" for number in range(100)]
    kcat(f"-P -t {topic.name} -K : -H colour=red -z {codec}", "\n".join(lines) + "\n")
    assert kcat(rf"-C -t {topic.name} -e -f %k:%s,%h\n").split() == [f"{line},colour=red" for line in lines]
    assert {each.attributes for each in read_batches(client.fetch(topic).records)} == {CODECS[codec][0]}


def test_it_commits_a_transaction_and_skips_an_aborted_one(kcat, client):
    topic = client.create_topic()
    other = Transactor(client).start()
    other.write(topic, b"aborted")
    other.abort()
    kcat(f"-P -t {topic.name} -X transactional.id={unique_name()}", "one\ntwo\n")
    assert committed_values(client, topic) == [b"one", b"two"]
    assert kcat(f"-C -t {topic.name} -e").split() == ["one", "two"]


def test_a_group_resumes_from_its_commits(kcat, client):
    topic = client.create_topic()
    reading = f"-G {unique_name('group')} -X auto.offset.reset=earliest -e {topic.name}"
    client.append(topic, batch(b"one", b"two"))
    assert kcat(reading).split() == ["one", "two"]
    client.append(topic, batch(b"three"))
    assert kcat(reading).split() == ["three"]


def test_it_finds_an_offset_by_time(kcat, client):
    topic = client.create_topic()
    start = now_ms() - 10_000
    client.append(topic, batch(*(Record(timestamp=start + step) for step in (0, 1000, 2000))))
    assert kcat(f"-Q -t {topic.name}:0:{start + 1500}").split() == [topic.name, "[0]", "offset", "2"]
