"""The manual's examples for other people's programs: Kafka's tools, keytool, HAProxy, Prometheus and Helm."""

import os
import shlex
import shutil
import ssl

import pytest
import yaml

import kop
from tests.cli.running import Kop
from tests.interop.programs import java, service
from tests.support.broker_process import HOST, free_port
from tests.support.certificates import Authority
from tests.support.client import Client
from tests.support.error_codes import Error
from tests.support.helm import DEPLOY
from tests.support.kafka_peer import kafka_classpath
from tests.support.manual import example
from tests.support.peers import conda_program, required_program
from tests.support.secured import SUPER_USER, connect_as, scram_login, secured_settings, token

pytestmark = pytest.mark.docs

KAFKA_TOOLS = {"topics": "TopicCommand", "configs": "ConfigCommand", "acls": "AclCommand"}


def install(user, name, command):
    path = user.directory / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)


@pytest.fixture
def kafka_tools(user):
    for name, main in KAFKA_TOOLS.items():
        install(user, f"kafka-{name}.sh", java(kafka_classpath(), f"org.apache.kafka.tools.{main}"))


def test_kafkas_tools_set_up_a_topic_and_a_quota(user, kafka_tools):
    user.start_broker()
    user.sh(example("topics.md", "kafka-topics.sh"))
    settings = Kop("-b", user.bootstrap_servers)("topics", "describe", "prices", "--json").json["settings"]
    assert settings == {"cleanup.policy": "compact", "max.message.bytes": "10485760"}
    user.sh(example("quotas.md", "kafka-configs.sh"))
    with Client(user.port) as client:
        (entry,) = client.call("DescribeClientQuotas", 1, components=[], strict=False).entries
    assert [(each.key, each.value) for each in entry.values] == [("producer_byte_rate", 1048576)]


def test_kafkas_tools_log_in_and_add_a_scram_user_and_an_acl(user, kafka_tools):
    user.configure(secured_settings())
    user.start_broker()
    admin = Kop("--admin-url", user.admin_url, "--token", token(SUPER_USER))
    admin("tenants", "create", "acme", "--admin", "ann")
    admin("namespaces", "create", "acme/prod")
    plain = example("security.md", "PlainLoginModule").text.split("\n\n")[1]
    for name, role in (("admin", SUPER_USER), ("acme-prod", "ann")):
        user.write(f"{name}.properties", f"security.protocol=SASL_PLAINTEXT\n{plain}".replace("<JWT>", token(role)))

    user.sh(example("tenants.md", "kafka-acls.sh"))
    with connect_as(user.port, "billing", "acme/prod") as client:
        errors = [client.describe_topic(name).error_code for name in ("invoices-may", "orders")]
    assert errors == [Error.UNKNOWN_TOPIC_OR_PARTITION, Error.TOPIC_AUTHORIZATION_FAILED]

    user.sh(example("security.md", "kafka-configs.sh"))
    admin("grant", "add", "acme/prod/billing", "acme/prod", "--consume")
    with Client(user.port) as client:
        assert scram_login(client, "acme/prod/billing", "...", "SCRAM-SHA-512").error_code == Error.NONE


@pytest.fixture
def authority(user):
    """It has signed the files that the page on TLS names."""
    authority = Authority(user.directory)
    issued = authority.issue("broker")
    user.write("/etc/kop/broker.crt", issued.certificate.read_text())
    user.write("/etc/kop/broker.key", issued.key.read_text())
    return authority


def assert_serves_over_tls(port, authority):
    run = Kop("-b", f"{HOST}:{port}", "--tls-ca", authority.certificate)
    run("produce", "orders", "--create", stdin="secret\n")
    assert run("consume", "orders", "--from-beginning", "--until-end").text == "secret\n"


def test_a_listener_speaks_tls_alone_and_behind_haproxy(user, authority, monkeypatch):
    inner, outer = free_port(), free_port()
    user.stand_ins |= dict.fromkeys(["0.0.0.0:9093", "10.0.0.5:9093"], f"{HOST}:{inner}")
    user.stand_ins |= {"kop.example.com": HOST, "kafka.example.com:443": f"{HOST}:{outer}", " :443": f" {HOST}:{outer}"}
    tls = example("tls.md", "kafkaListeners=SSL").text
    with kop.Broker(config=user.write("broker.conf", tls)):
        assert_serves_over_tls(inner, authority)

    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    proxy = [
        required_program("haproxy"),
        "-db",
        "-n",
        "100",
        "-f",
        user.write("haproxy.cfg", example("tls.md", "mode tcp")),
    ]
    config = user.write("broker.conf", tls + example("tls.md", "OUTSIDE:SSL").text)
    with kop.Broker(config=config), service(proxy, user.directory / "haproxy.log") as running:
        running.wait_for(lambda: shows_a_certificate(outer))
        assert_serves_over_tls(outer, authority)


def shows_a_certificate(port):
    try:
        return ssl.get_server_certificate((HOST, port), timeout=30)
    except ConnectionRefusedError:
        return None


def test_a_java_key_store_is_converted(user, authority):
    user.sh(
        "openssl pkcs12 -export -in /etc/kop/broker.crt -inkey /etc/kop/broker.key -out own.p12 -passout pass:secret\n"
        "keytool -importkeystore -srckeystore own.p12 -srcstorepass secret "
        "-destkeystore broker.jks -deststoretype JKS -deststorepass secret"
    )
    for command in example("tls.md", "keytool -importkeystore").commands:
        user.sh(command, stdin="secret\n" * 3)
    both = user.directory / "broker.pem"
    with kop.Broker(kafkaListeners=f"SSL://{HOST}:{user.port}", tlsCertificateFilePath=both, tlsKeyFilePath=both):
        assert_serves_over_tls(user.port, authority)


def test_prometheus_accepts_its_configuration(user):
    user.stand_ins["/etc/prometheus"] = str(user.directory)
    user.write("kop-token", token("prometheus"))
    user.write("prometheus.yml", example("monitoring.md", "scrape_configs"))
    shutil.copy(DEPLOY / "prometheus/alerts.yml", user.directory)
    assert "1 rule files found" in user.sh(f"{required_program('promtool')} check config prometheus.yml")


def test_helm_renders_each_installation(user):
    """There is no Kubernetes here, so `helm template` takes the place of `helm install`."""
    user.stand_ins["helm install"] = f"{conda_program('helm', 'kubernetes-helm')} template"
    user.variables |= {"REPOSITORY": "kop", "KUBECONFIG": os.devnull}
    (user.directory / "deploy").symlink_to(DEPLOY)

    def replicas(command):
        objects = filter(None, yaml.safe_load_all(user.sh(command)))
        return sorted(each["spec"]["replicas"] for each in objects if each["kind"] == "StatefulSet")

    commands = example("operations.md", "mode=cluster").commands + example("operations.md", "site=east").commands
    assert list(map(replicas, commands)) == [[1], [3, 3, 4], [1, 2, 2]]
