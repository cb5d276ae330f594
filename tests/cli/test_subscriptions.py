import pytest

from kop import Broker
from tests.cli.running import Kop
from tests.support.bridged import BOTH, Application
from tests.support.error_codes import Error


@pytest.fixture(scope="module")
def shared_broker():
    with Broker(**BOTH) as broker:
        yield broker


@pytest.fixture
def kop(shared_broker, monkeypatch):
    monkeypatch.setattr("kop.web.rates._SHORTEST_WINDOW_MS", 1)
    return Kop("--admin-url", shared_broker.admin_url)


@pytest.fixture
def app(shared_broker, client):
    return Application(shared_broker, client, partitions=2)


def test_a_group_is_listed_described_moved_and_deleted_as_a_subscription(kop, app):
    def run(verb, *options):
        return kop("subscriptions", verb, app.topic.name, app.name, *options)

    app.commit(4, 0)
    app.commit(9, 1)
    assert kop("subscriptions", "list", app.topic.name).rows[1:] == [[app.name, "Failover", "7", "0"]]
    assert run("describe").rows[-2:] == [["0", "4", "6", "0", "-"], ["1", "9", "1", "0", "-"]]
    for verb, options, expected in (
        ("reset", ["--to-earliest"], (0, 0)),
        ("skip", ["-p", 1, "-n", 3], (0, 3)),
        ("reset", ["-p", 0, "--to-offset", 7], (7, 3)),
        ("reset", ["-p", 1, "--to-latest"], (7, 10)),
        ("reset", ["--to-time", "1h"], (0, 0)),
        ("skip", ["--all"], (10, 10)),
    ):
        run(verb, *options)
        assert (app.committed(0), app.committed(1)) == expected, options
    assert run("delete", "--json").json == {"subscription": app.name, "deleted": True}
    assert run("delete", "--if-exists", "--force", "--json").json["deleted"] is False
    assert app.kafka.all_committed(app.name) == {}


def test_any_name_can_be_created_once(kop, app):
    topic, name = f"persistent://public/default/{app.topic.name}", "a b+c/../é?%41"
    kop("subscriptions", "create", topic, name, "--from-beginning")
    assert "already exists" in kop.refusal("subscriptions", "create", topic, name)
    kop("subscriptions", "create", topic, name, "--if-not-exists")
    listed = kop("subscriptions", "list", topic, "--json").json
    assert listed == [{"subscription": name, "type": "Failover", "backlog": 20, "consumers": 0}]


def test_refusals_say_what_to_do(kop, app):
    assert app.join().commit(app.topic, 4) == Error.NONE
    which = app.topic.name, app.name
    assert "stop its consumers" in kop.refusal("subscriptions", "reset", *which, "--to-earliest")
    assert "Name one partition" in kop.refusal("subscriptions", "skip", *which, "-n", 1)
    assert "none of that name" in kop.refusal("subscriptions", "describe", app.topic.name, "missing")
    assert "Say where to" in kop("subscriptions", "reset", *which, status=2).errors
    assert "tenant/namespace/topic" in kop("subscriptions", "list", "a/b", status=2).errors
