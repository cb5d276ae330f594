import pytest
from confluent_kafka import Consumer

from tests.support.batches import Record, batch, now_ms
from tests.support.polling import eventually


@pytest.fixture
def topic(client):
    """Ten records a minute apart in the first of two partitions. A group of the same name has read four."""
    topic = client.create_topic(2)
    client.append(topic, batch(*(Record(timestamp=now_ms() - (10 - n) * 60_000) for n in range(10))))
    assert client.commit(topic.name, topic, 4) == 0
    return topic


def test_describe_shows_the_lag(kop, topic):
    described = kop("groups", "describe", topic.name, "--json").json
    assert (described["state"], described["lag"], described["members"]) == ("Empty", 6, [])
    assert [topic.name, "0", "4", "10", "6", "-"] in kop("groups", "describe", topic.name).rows


@pytest.mark.parametrize(
    ("options", "offset"),
    [
        ("--to-earliest", 0),
        ("--to-latest", 10),
        ("--to-offset 7", 7),
        ("--to-offset 70", 10),
        ("--to-time 150s", 8),
        ("--to-time 2999-01-01", 10),
        ("--shift-by -3", 1),
        ("--shift-by -30", 0),
    ],
)
def test_reset_moves_the_offset_unless_it_is_a_dry_run(kop, client, topic, options, offset):
    reset = ("groups", "reset", topic.name, "--all-topics", *options.split())
    assert [topic.name, "0", "4", str(offset)] in kop(*reset, "--dry-run").rows
    assert client.committed(topic.name, topic).committed_offset == 4
    kop(*reset)
    assert client.committed(topic.name, topic).committed_offset == offset


def test_reset_of_a_topic_covers_the_partitions_that_are_named(kop, client, topic):
    reset = ("groups", "reset", topic.name, "-t", topic.name)
    assert "no offset to shift in partition 1" in kop.refusal(*reset, "--shift-by", 1)
    kop(*reset, "-p", 1, "--to-latest")
    assert [client.committed(topic.name, topic, index).committed_offset for index in (0, 1)] == [4, 0]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_live_group_shows_its_members_and_cannot_be_reset_or_deleted(kop, client, shared_broker, topic, protocol):
    settings = {"group.id": topic.name, "group.protocol": protocol, "client.id": "me", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": shared_broker.bootstrap_servers, **settings})
    try:
        consumer.subscribe([topic.name])
        eventually(lambda: consumer.poll(0.1) is not None)
        described = kop("groups", "describe", topic.name, "--json").json
        (member,) = described["members"]
        assert (described["type"], member["client"]) == (protocol, "me")
        assert [(each["member"], each["lag"]) for each in described["partitions"]] == [
            (member["member"], 6),
            (member["member"], None),
        ]
        assert "1 live member" in kop.refusal("groups", "reset", topic.name, "--all-topics", "--to-earliest")
        assert "1 live member" in kop.refusal("groups", "delete", topic.name)
    finally:
        consumer.close()
    assert client.committed(topic.name, topic).committed_offset == 4


def test_a_deleted_group_is_gone(kop, topic):
    kop("groups", "delete", topic.name)
    assert topic.name not in [each["group"] for each in kop("groups", "list", "--json").json]
    for command in ("describe", "delete"):
        assert "There is no group" in kop.refusal("groups", command, topic.name)


def test_a_name_is_never_markup_or_an_escape(kop, client, topic):
    name = "[bold]:smile:[/x]\x1b[2J\n"
    assert client.commit(name, topic, 1) == 0
    assert [r"[bold]:smile:[/x]\x1b[2J\n", "classic", "Empty"] in kop("groups", "list").rows
    assert name in [each["group"] for each in kop("groups", "list", "--json").json]
