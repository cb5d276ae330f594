"""The manual's programs and config files, on brokers in this process."""

import json
import sys
import types

import pulsar
import pytest

import kop
from kop.config import load_settings
from tests.cli.running import Kop
from tests.support.certificates import Authority
from tests.support.client import Client
from tests.support.core import running_service
from tests.support.error_codes import Error
from tests.support.issuer import Issuer
from tests.support.manual import example
from tests.support.secured import SUPER_USER, bearer_login, secured_settings, token


def port_of(broker):
    return broker.listeners["kafka"][0].port


def test_the_readmes_test_passes(user, kop_broker):
    user.python(example("README.md", "def test_orders"))["test_orders"](kop_broker)


def test_a_program_embeds_a_broker(user, capsys):
    user.python(example("embedding.md", "with kop.Broker"))
    assert capsys.readouterr().out.startswith("127.0.0.1:")


async def test_a_plugin_stores_and_lists(user, tmp_path):
    store_and_list = user.python(example("plugins.md", "def store_and_list"))["store_and_list"]
    async with running_service(tmp_path) as service:
        assert await store_and_list(service, b"x") == (0, [b"x"])


def test_a_pulsar_client_sends_and_receives(user, capsys):
    user.python(example("pulsar.md", "with kop.Broker"))
    assert "b'one book'" in capsys.readouterr().out


def test_a_pulsar_client_logs_in_over_tls(user):
    authority = Authority(user.directory)
    user.write("ca.crt", authority.certificate.read_text())
    config = user.write("broker.conf", example("pulsar.md", "messagingProtocols=kafka,pulsar"))
    settings = secured_settings(brokerServicePortTls=0, **authority.broker_settings())
    with kop.Broker(config=config, **settings) as broker, pytest.MonkeyPatch.context() as patch:
        patch.chdir(user.directory)  # The client reads ca.crt when it connects.
        user.stand_ins["pulsar+ssl://kop.example.com:6651"] = broker.service_url
        client = user.python(example("pulsar.md", "AuthenticationToken"), pulsar=pulsar, jwt=token(SUPER_USER))[
            "client"
        ]
        try:
            assert client.create_producer("orders").send(b"one").entry_id() == 0
        finally:
            client.close()


def test_a_json_record_comes_back_as_it_is_shown(kop_broker):
    shown, run = example("cli.md", "value_base64").text, Kop("--bootstrap-server", kop_broker.bootstrap_servers)
    run("produce", "orders", "--create", "--format", "json", stdin=shown * 8)
    assert run("consume", "orders", "--from-offset", 7, "--until-end", "--json").json == json.loads(shown)


def test_an_issuers_token_logs_in(user):
    with Issuer() as issuer:
        user.stand_ins |= {"https://login.example.com/keys": f"{issuer.url}/keys"}
        user.stand_ins |= {"https://login.example.com/": issuer.url}
        config = user.write("broker.conf", example("security.md", "kopOauth2JwksUrl="))
        with kop.Broker(config=config, authenticationEnabled=True) as broker, Client(port_of(broker)) as client:
            assert bearer_login(client, issuer.token("app")).error_code == Error.NONE


def test_a_validator_of_ones_own_judges_tokens(user, monkeypatch):
    def introspect(url, text):
        return {"active": (url, text) == ("the-url", "good"), "sub": "app", "exp": 2**32}

    module = types.ModuleType("acme.tokens")
    vars(module).update(user.python(example("security.md", "class Introspection"), introspect=introspect))
    monkeypatch.setitem(sys.modules, "acme", types.ModuleType("acme"))
    monkeypatch.setitem(sys.modules, "acme.tokens", module)
    user.write("/etc/kop/oauth.properties", "url=the-url")
    config = user.write("broker.conf", example("security.md", "acme.tokens:Introspection"))
    with kop.Broker(config=config, authenticationEnabled=True, failedAuthenticationDelayMs=1) as broker:
        with Client(port_of(broker)) as client:
            assert bearer_login(client, "good").error_code == Error.NONE
        with Client(port_of(broker)) as client:
            assert "The token is not active." in bearer_login(client, "bad").error_message


def test_each_listener_advertises_its_own_address():
    """Only loaded, since it binds every interface."""
    settings = load_settings(overrides=dict(example("configuration.md", "INSIDE://kop:9092").pairs), environ={})
    assert [each.address for each in settings.kafka_advertised_listeners] == ["kop:9092", "localhost:19092"]
    assert settings.warnings() == []


def test_the_racks_are_settings_of_a_cluster():
    given = dict(example("bookkeeper.md", "bookkeeperRacks=").pairs)
    settings = load_settings(overrides=given | {"metadataStoreUrl": "zk:127.0.0.1:1"}, environ={})
    assert [rack for _, rack in settings.bookkeeper_racks] == ["east", "west", "north"]
    assert settings.warnings() == []
