"""A stateful Kafka Streams application with `exactly_once_v2`."""

import re
from collections import Counter, defaultdict

from tests.interop.programs import SOURCES, java, service
from tests.support.admin import own_settings
from tests.support.batches import batch
from tests.support.client import Topic
from tests.support.peers import KAFKA_VERSION, SIMPLE_LOGGER, maven_classpath
from tests.support.transactional import committed_values

PARTITIONS = range(2)


def word_count(broker, directory):
    """Each run has an empty state directory, so it knows only what the changelog tells it."""
    directory.mkdir()
    classpath = maven_classpath("kafka-streams", [f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}", SIMPLE_LOGGER])
    # RocksDB unpacks its library into the temporary directory, and a killed JVM leaves it there.
    arguments = [f"-Djava.io.tmpdir={directory}", SOURCES / "java" / "WordCount.java"]
    return service(java(classpath, *arguments, broker.bootstrap_servers, directory / "state"), directory / "log")


def write_lines(client, topic, count):
    """Returns how often it wrote each word."""
    lines = [f"all few{index % 3} many{index % 17}" for index in range(count)]
    for partition in PARTITIONS:
        client.append(topic, batch(*map(str.encode, lines[partition :: len(PARTITIONS)])), partition=partition)
    return Counter(" ".join(lines).split())


def committed_counts(client, topic):
    counts = defaultdict(list)
    for partition in PARTITIONS:
        for value in committed_values(client, topic, partition=partition):
            word, count = value.decode().split("=")
            counts[word].append(int(count))
    return counts


def every_step(words):
    """Each word counted from 1 to its total, with no step missed or repeated."""
    return {word: list(range(1, total + 1)) for word, total in words.items()}


def wait_for_counts(application, client, topic, words):
    found = application.wait_for(
        lambda: committed_counts(client, topic),
        lambda counts: all(len(counts[word]) >= total for word, total in words.items()),
    )
    assert found == every_step(words)


def restored(application):
    return sum(map(int, re.findall(r"^restored (\d+)$", application.log, re.MULTILINE)))


def test_counts_are_exact_across_a_stop_and_a_kill_that_both_lose_the_local_state(broker, client, tmp_path):
    lines, counts = (client.create_topic(len(PARTITIONS), name) for name in ("lines", "counts"))

    words = write_lines(client, lines, 200)
    with word_count(broker, tmp_path / "first") as application:
        wait_for_counts(application, client, counts, words)
        application.stop()
        assert restored(application) == 0
        assert " ERROR " not in application.log
    assert own_settings(client, Topic("wordcount-totals-changelog"))["cleanup.policy"] == "compact"
    assert own_settings(client, Topic("wordcount-words-repartition"))["retention.ms"] == "-1"

    counted_before = words.total()
    words += write_lines(client, lines, 100)
    with word_count(broker, tmp_path / "second") as application:
        wait_for_counts(application, client, counts, words)
        assert restored(application) == counted_before
        end = client.offset_range(counts)[1]
        words += write_lines(client, lines, 3000)
        # The kill comes once it has begun on these lines.
        application.wait_for(lambda: client.offset_range(counts)[1] > end + 1)

    words += write_lines(client, lines, 100)
    with word_count(broker, tmp_path / "third") as application:
        wait_for_counts(application, client, counts, words)
        application.stop()
        assert restored(application) > counted_before
    assert committed_counts(client, counts) == every_step(words)
    offsets = client.all_committed("wordcount")
    assert [offsets["lines", each] for each in PARTITIONS] == [client.offset_range(lines, p)[1] for p in PARTITIONS]
