"""What people write: settings, names, options and lines of JSON."""

import io
from unittest.mock import patch

from kop.broker.topic_config import TopicConfig
from kop.broker.topic_settings import TOPIC_SETTINGS
from kop.config import Settings, load_settings, sources
from kop.config.bookkeeper import QUORUM_KEYS
from kop.config.settings import SPECS
from kop.names import TopicNames
from kop.protocol.pulsar.targets import parse_target
from kop.security.acl_hosts import read_network
from kop.spark.bounds import START_OPTIONS, Bound
from kop.spark.option_values import OptionValues
from kop.spark.selection import SELECTION_OPTIONS, Selection
from tests.fuzz.target import accepted, choose, text_of, unless_none

_SETTINGS = Settings()
_NAMES = TopicNames(_SETTINGS)
_KEYS = [spec.key for spec in SPECS.values()]
_TOPIC_KEYS = list(TOPIC_SETTINGS)
_EXAMPLES = {
    "kafkaListeners": "PLAINTEXT://[::1]:9092",
    "kafkaAdvertisedListeners": "PLAINTEXT://host:9092",
    "kafkaProtocolMap": "A:SSL,B:PLAINTEXT",
    **dict.fromkeys(QUORUM_KEYS, "1"),
    "metadataStoreUrl": "zk:a:2181,[::1]:2181/kop",
    "bookkeeperRacks": "east-*=east",
    "dataDirectory": "/data",
}

CONFIG_FILES = [
    b"messagingProtocols=pulsar\nadvertisedListeners=a:pulsar://host:6650",
    b"metadataStoreUrl=zk:a:1\nbookkeeperMetadataServiceUri=zk://a:1/l\nmanagedLedgerDefaultAckQuorum=1",
    b"# A comment\nkafkaBrokerId=2 # Why\r\ndefaultNumPartitions : '3'\nclusterName=a\\\n  \\u0062\nother.key\n",
    "messagingProtocols=kafka,mqtt\nmqttPort=1\nlisteners=A://:1\nkafkaProtocolMap=A:PLAINTEXT".encode("utf-16"),
]
JSON_LINE = b'{"key":"k","value_base64":"dg==","timestamp":5,"headers":[{"key":"h","value":"v"}]}'
TOPIC_NAMES = [b"orders", b"a/b/c", b"persistent://a=1/b:2/c-partition-10", b"__consumer_offsets"]


def config_file(data):
    with patch.object(sources, "open", lambda *_: io.BytesIO(data), create=True):
        return load_settings("broker.conf", environ={})


def setting(data):
    key, text = choose(_KEYS, data)
    settings = load_settings(None, {key: text_of(text)}, {})
    with accepted():
        return settings, settings.warnings(), TopicConfig(settings).number("retention.ms")


def setting_seeds():
    return [bytes([at]) + _EXAMPLES.get(spec.key, spec.default).encode() for at, spec in enumerate(SPECS.values())]


def topic_setting(data):
    name, text = choose(_TOPIC_KEYS, data)
    config = TopicConfig.parse(_SETTINGS, {name: text_of(text)})
    with accepted():
        assert TopicConfig.parse(_SETTINGS, config.own).own == config.own
    return config.own


def topic_setting_seeds():
    defaults = (setting.default_under(_SETTINGS) or "1" for setting in TOPIC_SETTINGS.values())
    return [bytes([at]) + text.encode() for at, text in enumerate(defaults) if "throttled" not in _TOPIC_KEYS[at]]


def topic_name(data):
    name = _NAMES.parse(text_of(data))
    with accepted():
        assert _NAMES.parse(str(name)) == _NAMES.parse(_NAMES.shortest(name)) == name
    return name


def pulsar_topic_name(data):
    return parse_target(_NAMES, text_of(data))


def acl_host(data):
    return unless_none(read_network(text_of(data)))


def spark_topics(data):
    option, text = choose(SELECTION_OPTIONS, data)
    return Selection.parse(OptionValues({option: text_of(text)}), _NAMES)


def spark_bounds(data):
    option, text = choose(START_OPTIONS, data)
    return Bound.parse(OptionValues({option: text_of(text)}), START_OPTIONS, _NAMES)
