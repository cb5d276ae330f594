from tests.support.batches import batch
from tests.support.client import unique_name


def test_a_topic_is_created_listed_and_deleted(kop):
    name = unique_name()
    assert "with 3 partitions" in kop("topics", "create", name, "--partitions", 3).text
    assert [name, "3"] in kop("topics", "list").rows
    assert "TOPIC_ALREADY_EXISTS" in kop.refusal("topics", "create", name)
    assert kop("topics", "create", name, "--if-not-exists", "--json").json["created"] is False
    kop("topics", "delete", name)
    assert name not in [each["topic"] for each in kop("topics", "list", "--json").json]
    assert f"There is no topic {name!r}" in kop.refusal("topics", "delete", name)
    assert kop("topics", "delete", name, "--if-exists", "--json").json["deleted"] is False


def test_internal_topics_are_listed_on_request(kop, client):
    assert "__consumer_offsets" not in kop("topics", "list").text
    assert "__consumer_offsets" in kop("topics", "list", "--internal").text


def test_describe_shows_offsets(kop, client):
    topic = client.create_topic(2)
    client.append(topic, batch(b"a", b"b"), partition=1)
    partitions = kop("topics", "describe", topic.name, "--json").json["partitions"]
    assert [(each["start_offset"], each["end_offset"]) for each in partitions] == [(0, 0), (0, 2)]
    assert kop("topics", "describe", topic.name).rows[2][-2:] == ["0", "2"]


def test_alter_changes_only_what_it_names(kop):
    name = unique_name()
    kop("topics", "create", name, "--set", "retention.ms=60000", "--set", "max.message.bytes=5000")
    kop("topics", "alter", name, "--set", "cleanup.policy=compact,delete", "--unset", "retention.ms", "--partitions", 2)
    described = kop("topics", "describe", name, "--json").json
    assert described["settings"] == {"cleanup.policy": "compact,delete", "max.message.bytes": "5000"}
    assert len(described["partitions"]) == 2
    assert "retention.ms" in kop("topics", "describe", name, "--all-settings").text


def test_a_refused_alter_changes_nothing(kop, client):
    name = client.create_topic(2).name
    before = kop("topics", "describe", name).text
    assert "INVALID_PARTITIONS" in kop.refusal("topics", "alter", name, "--partitions", 1, "--set", "retention.ms=1")
    sentence = kop.refusal("topics", "alter", name, "--partitions", 3, "--set", "retention.ms=soon")
    assert "retention.ms" in sentence and "INVALID_CONFIG" in sentence
    assert kop("topics", "describe", name).text == before
