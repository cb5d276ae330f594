"""The manual's commands, in a real shell and against brokers that are started as it says."""

import json
import re
import shutil
import tomllib

import pytest

import kop
from tests.cli.running import Kop
from tests.plugin.test_plugin import site  # noqa: F401
from tests.support.batches import batch
from tests.support.client import Client
from tests.support.manual import ROOT, example
from tests.support.pulsar import official_client

pytestmark = pytest.mark.docs


def test_the_readme_starts_a_broker_writes_to_it_and_reads(user):
    _install, start = example("README.md", "pip install .  ").commands  # tests/interop/test_packaging.py installs.
    user.start_broker(start)
    lines = user.sh(example("README.md", "kop topics list")).splitlines()
    assert (lines[1], lines[-1].split()) == ("one book", ["orders", "1"])
    assert (user.directory / "data" / "metadata.db").exists()


def test_settings_come_from_the_environment_the_file_and_the_options(user):
    broker = user.start_broker(*example("configuration.md", "KOP_defaultNumPartitions").commands)
    assert Kop("-b", user.bootstrap_servers)("topics", "create", "orders", "--json").json["partitions"] == 4
    assert user.service_url in broker.log
    assert (user.directory / "srv/kop/metadata.db").exists()


def test_mistakes_in_the_file_are_reported_as_shown(user):
    user.write("broker.conf", "\n\nkafkaListener=x\n\n\n\njournalSyncData=flase\n")
    assert user.sh("kop-broker --config broker.conf", status=2) == example("configuration.md", "flase").text


def test_an_event_is_logged_as_shown(user):
    broker = user.start_broker("kop-broker --log-format json")
    Kop("-b", user.bootstrap_servers)("topics", "create", "orders")
    shown = json.loads(example("monitoring.md", '"logger"').text) | {"time": ""}
    assert shown in [json.loads(line) | {"time": ""} for line in broker.log.splitlines()]


def test_the_command_line_creates_produces_consumes_and_copies(user):
    user.start_broker()
    output = user.sh(example("cli.md", "kop topics create orders"))
    assert {"tea", "coffee"} <= set(output.splitlines())
    assert "a lag of 0" in output
    assert "Produced 2 records to 'copy'" in user.sh(example("cli.md", "kop produce copy"))


def test_damage_is_reported_as_shown(user):
    with (
        kop.Broker(dataDirectory=user.directory / "data") as broker,
        Client(broker.listeners["kafka"][0].port) as client,
    ):
        client.append(client.create_topic(name="orders"), batch(b"whole"), batch(b"harmed", b"too"), batch(b"whole"))
    (path,) = (each for each in user.directory.glob("data/ledgers/*.ledger") if b"harmed" in each.read_bytes())
    path.write_bytes(path.read_bytes().replace(b"harmed", b"HARMED"))
    shown, printed = example("cli.md", "DAMAGE in").text, user.sh("kop ledger verify", status=1)
    assert re.sub(r"\d+", "0", shown) in re.sub(r"\d+", "0", printed)


def test_curl_makes_a_tenant_a_namespace_and_a_grant(user):
    user.start_broker()
    assert '{"billing":["consume"]}' in user.sh(example("admin.md", "curl -X PUT")).replace(" ", "")


def test_logins_are_turned_on_and_a_team_is_set_up_and_limited(user):
    user.sh(example("security.md", "create-secret-key"))
    with (user.directory / "conf/broker.conf").open("a") as config:
        config.write(example("security.md", "superUserRoles=admin").text)
    user.start_broker()
    assert "token" in user.sh("kop topics list", status=1)
    steps = [
        example("security.md", "export KOP_TOKEN_FILE"),
        example("tenants.md", "kop tenants create"),
        example("quotas.md", "kop namespaces limits"),
    ]
    output = user.sh("".join(each.text for each in steps))
    assert "Produced 1 record to 'invoices'" in output
    assert ["storage", "100G"] in [line.split() for line in output.splitlines()]


def test_a_subscription_goes_on_where_its_group_stopped(user):
    user.start_broker()
    run = Kop("-b", user.bootstrap_servers)
    run("produce", "orders", "--create", stdin="first\n")
    assert "a backlog of 0 messages" in user.sh(example("subscriptions.md", "kop subscriptions describe"))
    run("produce", "orders", stdin="second\n")
    with official_client(user.service_url) as client:
        consumer = user.python(example("subscriptions.md", "client.subscribe"), client=client)["consumer"]
        assert consumer.receive(60_000).data() == b"second"


def test_a_link_copies_the_chosen_topics_and_is_promoted(user):
    user.start_broker()
    with kop.Broker(topics=["orders-test", "other"]) as source:
        Kop("-b", source.bootstrap_servers)("produce", "orders", "--create", stdin="copied\n")
        user.stand_ins["kafka-1:9092"] = source.bootstrap_servers
        assert "1 topic can now be written to." in user.sh(example("links.md", "kop link create"))
    assert Kop("-b", user.bootstrap_servers)("consume", "orders", "--from-beginning", "--until-end").text == "copied\n"


def test_a_broker_is_checked_backed_up_and_restored(user):
    user.write("/etc/kop/broker.conf", "dataDirectory=/srv/kop")
    start, run = "kop-broker --config /etc/kop/broker.conf", Kop("-b", user.bootstrap_servers)
    broker = user.start_broker(start)
    run("produce", "orders", "--create", stdin="kept\n")
    assert "no damage" in user.sh(example("operations.md", "kop-broker --check"))
    assert "It is whole." in user.sh(example("operations.md", "kop backup verify"))
    broker.stop()
    shutil.rmtree(user.directory / "srv/kop")
    user.sh(example("operations.md", "kop restore"))
    user.start_broker(start)
    assert run("consume", "orders", "--from-beginning", "--until-end").text == "kept\n"


def test_a_plugin_is_declared_and_switched_on(user, site):  # noqa: F811
    declared = tomllib.loads(example("plugins.md", "project.entry-points").text)["project"]
    assert (
        declared.items() <= tomllib.loads((ROOT / "tests/plugin/notes/pyproject.toml").read_text())["project"].items()
    )
    user.variables["PYTHONPATH"] = str(site)
    assert "NOTES://" in user.start_broker(*example("plugins.md", "kop-broker").commands).log


def test_pytest_runs_the_tests_of_the_page_on_embedding(user):
    user.write("pyproject.toml", example("embedding.md", "kop_settings"))
    tests = example("embedding.md", "pytest.mark.kop"), example("embedding.md", "outlasts_an_outage")
    settings_apply = "def test_settings(kop_broker):\n    assert kop_broker.settings.default_num_partitions == 3\n"
    user.write("test_shop.py", "".join(each.text for each in tests) + settings_apply)
    assert "3 passed" in user.sh("pytest -q")


def test_the_script_puts_each_bookie_in_its_rack(user):
    user.write(
        "bin/getent", 'case "$2" in 10.0.1.*) echo "$2 bookie-east-0";; 10.0.2.*) echo "$2 bookie-west-0";; esac'
    )
    user.write("racks.sh", example("bookkeeper.md", "getent hosts"))
    racks = user.sh("chmod +x bin/getent racks.sh; ./racks.sh 10.0.1.5 10.0.2.5 10.0.3.5 10.0.4.5")
    assert racks.split() == ["/east", "/west", "/north", "/default-rack"]
