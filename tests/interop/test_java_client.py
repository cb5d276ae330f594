"""Apache Kafka's Java client against kop, both on their default settings."""

from collections import defaultdict

import pytest

from tests.interop.programs import SOURCES, java, run
from tests.support.batches import CODECS, read_batches
from tests.support.client import unique_name
from tests.support.group_client import GroupClient
from tests.support.peers import KAFKA_VERSION, SIMPLE_LOGGER, maven_classpath

PROGRAM = SOURCES / "java" / "GroupRoundTrip.java"
RECORDS_PER_ROUND = 2000


def round_trip(broker, topic, group, *producer_settings):
    """The records that the program printed under each heading, as partition, offset and value."""
    classpath = maven_classpath("java-client", [f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}", SIMPLE_LOGGER])
    arguments = [broker.bootstrap_servers, topic.name, group, str(RECORDS_PER_ROUND), *producer_settings]
    program = run(java(classpath, PROGRAM, *arguments))
    assert program.returncode == 0, program.stderr
    assert " ERROR " not in program.stderr
    printed = defaultdict(list)
    for heading, partition, offset, value in map(str.split, program.stdout.splitlines()):
        printed[heading].append((int(partition), int(offset), value))
    return printed


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_a_group_shares_the_records_and_a_successor_resumes_from_its_commits(broker, codec):
    with GroupClient(broker.port) as client:
        topic, group = client.create_topic(partitions=4), unique_name("group")
        printed = round_trip(broker, topic, group, *([] if codec == "none" else [f"compression.type={codec}"]))

        first_round, second_round = printed["sent"][:RECORDS_PER_ROUND], printed["sent"][RECORDS_PER_ROUND:]
        assert sorted(printed["first"] + printed["second"]) == sorted(first_round)
        assert sorted(printed["successor"]) == sorted(second_round)
        assert [len({partition for partition, _, _ in printed[name]}) for name in ("first", "second")] == [2, 2]
        assert sum(client.all_committed(group).values()) == 2 * RECORDS_PER_ROUND
        stored = read_batches(client.fetch(topic).records)
        assert {each.attributes for each in stored} == {CODECS[codec][0]}
        assert all(each.producer[0] >= 0 for each in stored), "the default producer is idempotent"
