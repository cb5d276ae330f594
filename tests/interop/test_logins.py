"""Four clients log in by each mechanism, with and without TLS, with the settings in docs/security.md.

A case is a topic and a client's settings. The client writes "hello" to the topic and reads it back, and its outcome is
that value or "refused". A program takes a file with a line of tab-separated key=value pairs for each case, and prints
each topic with its outcome. To the topic "endless" it writes until it is killed.
"""

import base64
import json
import logging
import re
import time
import urllib.request
from contextlib import closing
from functools import partial
from typing import NamedTuple

import confluent_kafka
import kafka
import pytest
from kafka.net.sasl.oauth import AbstractTokenProvider

import kop
from tests.interop.programs import SOURCES, go_program, java, service
from tests.support.certificates import Authority
from tests.support.client import Topic, unique_name
from tests.support.issuer import CLIENT_SECRET, Issuer
from tests.support.manual import example
from tests.support.peers import KAFKA_VERSION, SIMPLE_LOGGER, maven_classpath
from tests.support.polling import eventually
from tests.support.secured import SCRAM_MECHANISMS, SUPER_USER, add_scram_user, connect_as, secured_settings, token

NAMESPACE = "acme/prod"
PROTOCOLS = ("SASL_PLAINTEXT", "SASL_SSL", "SSL")
ENDLESS = "endless"
JAVA_SECURITY = "org.apache.kafka.common.security"
JAVA_OAUTH_LIBRARIES = ["org.bitbucket.b_c:jose4j:0.9.6", "com.fasterxml.jackson.core:jackson-databind:2.21.7"]


class Case(NamedTuple):
    topic: str
    servers: str
    protocol: str
    mechanism: str = ""
    user: str = ""
    password: str = ""
    token_url: str = ""
    authority: str = ""
    certificate: str = ""
    outcome: str = "hello"


def start_broker(**settings):
    return kop.Broker(**secured_settings(authorizationEnabled="false", superUserRoles="", **settings))


@pytest.fixture(scope="module")
def issuer():
    with Issuer("RS256") as started:
        yield started


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(issuer, authority):
    listeners = ",".join(f"{protocol}://127.0.0.1:0" for protocol in PROTOCOLS)
    with start_broker(kafkaListeners=listeners, **issuer.broker_settings(), **authority.broker_settings()) as started:
        yield started


@pytest.fixture
def admin(broker):
    with connect_as(broker.listeners["kafka"][0].port, SUPER_USER, NAMESPACE) as connected:
        yield connected


@pytest.fixture
def cases(broker, admin, issuer, authority):
    def case(protocol, *login, **more):
        servers = broker.listeners["kafka"][PROTOCOLS.index(protocol)].address
        trusted = str(authority.certificate) if protocol.endswith("SSL") else ""
        topic = admin.create_topic(name=unique_name("-".join([protocol, *login[:1]])))
        return Case(topic.name, servers, protocol, *login, authority=trusted, **more)

    user = f"{NAMESPACE}/app"
    add_scram_user(admin, user, "a password")
    logins = [
        ("PLAIN", NAMESPACE, f"token:{token('app')}"),
        ("OAUTHBEARER", "app", CLIENT_SECRET, issuer.token_url),
        *[(mechanism, user, "a password") for mechanism in SCRAM_MECHANISMS],
    ]
    return [
        *[case(protocol, *login) for protocol in PROTOCOLS[:2] for login in logins],
        case("SSL", certificate=str(authority.issue(user).both)),
        case("SASL_SSL", "PLAIN", NAMESPACE, f"token:{token('app', -1)}", outcome="refused"),
        case("SASL_PLAINTEXT", "SCRAM-SHA-512", user, "another password", outcome="refused"),
    ]


@pytest.fixture
def endless(caplog):
    """A case on a broker whose sessions are short."""
    caplog.set_level(logging.DEBUG, "kop.protocol.kafka.login")
    with start_broker(connectionMaxReauthMs=1200, topics=f"{NAMESPACE}/{ENDLESS}") as started:
        yield Case(ENDLESS, started.bootstrap_servers, "SASL_PLAINTEXT", "PLAIN", NAMESPACE, f"token:{token('app')}")


def has_renewed(caplog):
    return "'app' has renewed its login" in caplog.text


def check(admin, cases, outcomes):
    assert outcomes == {case.topic: case.outcome for case in cases}
    for case in cases:
        assert admin.read_values(Topic(f"{NAMESPACE}/{case.topic}")) == [b"hello"] * (case.outcome == "hello")


def run_program(command, settings, tmp_path, caplog):
    path = tmp_path / "cases"
    path.write_text("".join("\t".join(map("=".join, each.items())) + "\n" for each in settings))
    with service([*command, path], tmp_path / "log") as program:
        program.wait_for(lambda: has_renewed(caplog))
        return dict(re.findall(r"^(\S+) (hello|refused)$", program.log, re.MULTILINE))


def java_settings(case):
    settings = {"topic": case.topic, "bootstrap.servers": case.servers, "security.protocol": case.protocol}
    if case.authority:
        settings |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": case.authority}
    if case.certificate:
        return settings | {"ssl.keystore.type": "PEM", "ssl.keystore.location": case.certificate}
    module = "plain.Plain" if case.mechanism == "PLAIN" else "scram.Scram"
    options = f'username="{case.user}" password="{case.password}"'
    if case.token_url:
        module, options = "oauthbearer.OAuthBearer", f'extension_namespace="{NAMESPACE}"'
        settings |= {
            "sasl.login.callback.handler.class": f"{JAVA_SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler",
            "sasl.oauthbearer.token.endpoint.url": case.token_url,
            "sasl.oauthbearer.client.credentials.client.id": case.user,
            "sasl.oauthbearer.client.credentials.client.secret": case.password,
        }
    jaas = f"{JAVA_SECURITY}.{module}LoginModule required {options};"
    return settings | {"sasl.mechanism": case.mechanism, "sasl.jaas.config": jaas}


def test_the_java_client_logs_in_and_renews_its_login(admin, cases, endless, issuer, tmp_path, caplog):
    client = f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}"
    classpath = maven_classpath("java-client", [client, *JAVA_OAUTH_LIBRARIES, SIMPLE_LOGGER])
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.token_url}"
    command = java(classpath, allowed, SOURCES / "java" / "Logins.java")
    check(admin, cases, run_program(command, map(java_settings, [*cases, endless]), tmp_path, caplog))


def test_sarama_logs_in_by_either_handshake_and_renews_its_login(admin, cases, endless, tmp_path, caplog):
    bare = [case._replace(topic=admin.create_topic().name) for case in cases[:4] if not case.token_url]
    settings = [case._asdict() | {"handshake": "0"} for case in bare]
    settings += [case._asdict() | {"namespace": NAMESPACE} for case in [*cases, endless]]
    check(admin, cases + bare, run_program(go_program("sarama-logins"), settings, tmp_path, caplog))


def confluent_settings(case):
    settings = {"bootstrap.servers": case.servers, "security.protocol": case.protocol}
    if case.authority:
        settings["ssl.ca.location"] = case.authority
    if case.certificate:
        return settings | {"ssl.certificate.location": case.certificate, "ssl.key.location": case.certificate}
    if not case.token_url:
        return settings | {"sasl.mechanism": case.mechanism, "sasl.username": case.user, "sasl.password": case.password}
    return settings | {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": case.token_url,
        "sasl.oauthbearer.client.id": case.user,
        "sasl.oauthbearer.client.secret": case.password,
        "sasl.oauthbearer.extensions": f"namespace={NAMESPACE}",
    }


def confluent_round_trip(case):
    errors, reports = [], []
    producer = confluent_kafka.Producer(confluent_settings(case), error_cb=lambda error: errors.append(error.code()))
    producer.produce(case.topic, "hello", on_delivery=lambda error, _: reports.append(error))
    eventually(lambda: producer.poll(0.01) is None or reports or confluent_kafka.KafkaError._AUTHENTICATION in errors)
    producer.purge()
    if not reports:
        return "refused"
    more = {"group.id": case.topic, "enable.auto.commit": False, "fetch.wait.max.ms": 20}
    with closing(confluent_kafka.Consumer(confluent_settings(case) | more)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(case.topic, 0, 0)])
        return consumer.poll(60).value().decode()


def test_confluent_kafka_logs_in_and_renews_its_login(admin, cases, endless, caplog):
    check(admin, cases, {case.topic: confluent_round_trip(case) for case in cases})
    producer = confluent_kafka.Producer(confluent_settings(endless))
    producer.produce(ENDLESS, "hello")
    eventually(lambda: has_renewed(caplog))
    producer.produce(ENDLESS, "hello")
    assert producer.flush(60) == 0


class ClientCredentials(AbstractTokenProvider):
    def __init__(self, token_url, client_id, client_secret):
        basic = base64.b64encode(f"{client_id}:{client_secret}".encode()).decode()
        headers = {"Authorization": f"Basic {basic}"}
        self._request = urllib.request.Request(token_url, b"grant_type=client_credentials", headers)
        self._renew_at = 0

    def token(self):
        if time.time() >= self._renew_at:
            with urllib.request.urlopen(self._request, timeout=10) as response:
                answer = json.load(response)
            self._token, self._renew_at = answer["access_token"], time.time() + answer["expires_in"] / 2
        return self._token

    def extensions(self):
        return {"namespace": NAMESPACE}


def kafka_python_settings(case):
    settings = {"bootstrap_servers": case.servers, "security_protocol": case.protocol}
    if case.authority:
        settings["ssl_cafile"] = case.authority
    if case.certificate:
        return settings | {"ssl_certfile": case.certificate, "ssl_keyfile": case.certificate}
    settings["sasl_mechanism"] = case.mechanism
    if case.token_url:
        return settings | {"sasl_oauth_token_provider": ClientCredentials(case.token_url, case.user, case.password)}
    return settings | {"sasl_plain_username": case.user, "sasl_plain_password": case.password}


def kafka_python_round_trip(case, caplog):
    def connect():
        """This client only logs a refusal, and tries again until its time is up."""
        caplog.clear()
        try:
            return kafka.KafkaProducer(**kafka_python_settings(case), bootstrap_timeout_ms=1000)
        except kafka.errors.KafkaTimeoutError:
            return "SaslAuthenticationFailedError" in caplog.text and "refused"

    if (producer := eventually(connect)) == "refused":
        return "refused"
    with closing(producer):
        producer.send(case.topic, b"hello").get(60)
    more = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 60_000, "fetch_max_wait_ms": 20}
    with closing(kafka.KafkaConsumer(case.topic, **kafka_python_settings(case), **more)) as consumer:
        return next(consumer).value.decode()


def test_kafka_python_logs_in_and_renews_its_login(admin, cases, endless, caplog):
    caplog.set_level(logging.DEBUG, "kafka.net")  # A `kop` command run in this process silences the client.
    check(admin, cases, {case.topic: kafka_python_round_trip(case, caplog) for case in cases})
    with closing(kafka.KafkaProducer(**kafka_python_settings(endless))) as producer:
        eventually(lambda: producer.send(ENDLESS, b"hello").get(60) and has_renewed(caplog))


def test_the_manuals_settings_are_those_that_these_tests_log_in_with():
    plain = Case("", "", "SASL_SSL", "PLAIN", NAMESPACE, "token:<JWT>")
    scram = Case("", "", "SASL_SSL", "SCRAM-SHA-512", f"{NAMESPACE}/app", "...")
    oauth = Case("", "", "SASL_SSL", "OAUTHBEARER", "app", "...", "https://login.example.com/token")
    for block, settings_of, logins in (
        (example("security.md", "PlainLoginModule"), java_settings, (plain, scram, oauth)),
        (example("security.md", "sasl.oauthbearer.method"), confluent_settings, (plain, oauth)),
    ):
        common, *paragraphs = (dict(block._replace(text=each).pairs) for each in block.text.split("\n\n"))
        tested = [{key: value for key, value in settings_of(case).items() if value} for case in logins]
        assert [common | each for each in paragraphs] == tested


def test_the_manuals_kafka_python_producer_logs_in(broker, admin, authority):
    names = {
        "KafkaProducer": partial(kafka.KafkaProducer, ssl_cafile=str(authority.certificate)),
        "servers": broker.listeners["kafka"][PROTOCOLS.index("SASL_SSL")].address,
        "jwt": token("app"),
    }
    exec(example("security.md", "sasl_plain_username").text, names)
    with closing(names["producer"]) as producer:
        assert producer.send(admin.create_topic().name, b"hello").get(60).offset == 0
