"""Reading and changing settings."""

import pytest

from tests.conformance.brokers import MAX_BATCH_BYTES
from tests.conformance.versions import every_version
from tests.support.admin import (
    APPEND,
    BROKER_LOGGER,
    BROKER_RESOURCE,
    CLIENT_METRICS,
    DELETE,
    FROM_BROKER,
    FROM_DEFAULT,
    FROM_TOPIC,
    GROUP,
    SET,
    SUBTRACT,
    TOPIC,
    describe,
    edit,
    edits,
    entries,
    own_settings,
    pairs,
    replace_settings,
    resource,
    topic_with,
    try_creation,
    wait_for_settings,
)
from tests.support.client import Topic, unique_name
from tests.support.error_codes import Error

BOOLEAN, STRING, INT, LONG, DOUBLE, LIST = 1, 2, 3, 5, 6, 7
LONG_MAX = str(2**63 - 1)
POLICY, RETENTION = "cleanup.policy", "retention.ms"

# Every setting of Kafka's: its type, a value that a production script might give, and one that is not valid.
SETTINGS = {
    "cleanup.policy": (LIST, "compact,delete", "Compact"),
    "compression.gzip.level": (INT, "9", "0"),
    "compression.lz4.level": (INT, "17", "18"),
    "compression.type": (STRING, "zstd", "none"),
    "compression.zstd.level": (INT, "3", "23"),
    "delete.retention.ms": (LONG, "0", "-1"),
    "errors.deadletterqueue.group.enable": (BOOLEAN, "true", "1"),
    "file.delete.delay.ms": (LONG, "1000", "-1"),
    "flush.messages": (LONG, "1", "0"),
    "flush.ms": (LONG, "1000", "-1"),
    "follower.replication.throttled.replicas": (LIST, "*", "*,0:1"),
    "index.interval.bytes": (INT, "0", "-1"),
    "leader.replication.throttled.replicas": (LIST, "0:1,1:1", "0"),
    "local.retention.bytes": (LONG, "-1", "-3"),
    "local.retention.ms": (LONG, "-1", "-3"),
    "max.compaction.lag.ms": (LONG, "60000", "0"),
    "max.decompressed.message.bytes": (INT, "2147483639", "2147483640"),
    "max.message.bytes": (INT, "10485760", "2147483648"),
    "message.timestamp.after.max.ms": (LONG, LONG_MAX, str(2**63)),
    "message.timestamp.before.max.ms": (LONG, "0", "-1"),
    "message.timestamp.type": (STRING, "LogAppendTime", "createtime"),
    "min.cleanable.dirty.ratio": (DOUBLE, "0.01", "1.1"),
    "min.compaction.lag.ms": (LONG, "1000", "-1"),
    "min.insync.replicas": (INT, "2", "0"),
    "preallocate": (BOOLEAN, "true", "yes"),
    "remote.copy.lag.bytes": (LONG, "0", "-2"),
    "remote.copy.lag.ms": (LONG, "-1", "-2"),
    "remote.log.copy.disable": (BOOLEAN, "false", "0"),
    "remote.log.delete.on.disable": (BOOLEAN, "true", ""),
    "remote.storage.enable": (BOOLEAN, "false", "true"),
    "retention.bytes": (LONG, "-7", "1_000"),
    "retention.ms": (LONG, "-1", "-2"),
    "segment.bytes": (INT, "52428800", "1048575"),
    "segment.index.bytes": (INT, "1048576", "3"),
    "segment.jitter.ms": (LONG, "1000", "1.0"),
    "segment.ms": (LONG, "600000", "0"),
    "unclean.leader.election.enable": (BOOLEAN, "true", "no"),
}


def test_every_setting_is_listed_with_its_type_and_can_be_set(client):
    values = {name: value for name, (_, value, _) in SETTINGS.items()}
    found = entries(client, topic_with(client, values).name)
    described = {name: (e.config_type, e.value, e.config_source, e.read_only) for name, e in found.items()}
    assert described == {name: (kind, value, FROM_TOPIC, False) for name, (kind, value, _) in SETTINGS.items()}


def test_a_bad_value_of_any_setting_is_refused_and_changes_nothing(client, topic):
    bad = [{name: value} for name, (_, _, value) in SETTINGS.items()]
    bad += [{"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "9"}, {"message.format.version": "2.8"}]
    name = unique_name()
    for wrong in bad:
        settings = {"segment.ms": "777777"} | wrong
        codes = (
            try_creation(client, settings, name).error_code,
            replace_settings(client, topic.name, settings),
            edit(client, topic.name, *((SET, *each) for each in settings.items())),
        )
        assert codes == (Error.INVALID_CONFIG,) * 3, wrong
    assert edit(client, topic.name, (SET, RETENTION, "-1")) == Error.NONE
    wait_for_settings(client, topic, {RETENTION: "-1"})
    assert describe(client, name).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.parametrize(
    ("name", "written", "shown"),
    [
        (RETENTION, " +0600000 ", "600000"),
        (POLICY, " compact , delete", "compact,delete"),
        (POLICY, "compact,compact", "compact"),
        (POLICY, "", ""),
        ("preallocate", "TRUE", "true"),
        ("min.cleanable.dirty.ratio", "1", "1.0"),
        ("min.cleanable.dirty.ratio", "0.0001", "1.0E-4"),
        ("internal.segment.bytes", "2048", "2048"),
    ],
)
def test_a_value_is_shown_in_its_proper_spelling(client, name, written, shown):
    assert own_settings(client, topic_with(client, {name: written})) == {name: shown}


@every_version("CreateTopics", since=5)
@pytest.mark.parametrize("validate_only", [False, True])
def test_a_creation_lists_the_topics_settings(client, version, validate_only):
    created = try_creation(client, {POLICY: "compact"}, version=version, validate_only=validate_only)
    listed = {entry.name: (entry.value, entry.config_source) for entry in created.configs}
    assert set(listed) == set(SETTINGS)
    assert (listed[POLICY], listed[RETENTION]) == (("compact", FROM_TOPIC), ("-1", FROM_BROKER))
    assert listed["compression.type"] == ("producer", FROM_DEFAULT)


@every_version("DescribeConfigs")
def test_a_description_has_the_keys_asked_for_with_their_sources(client, version):
    topic = topic_with(client, {POLICY: "compact"})
    keys = [POLICY, RETENTION, "compression.type", "no.such.setting"]
    found = entries(client, topic.name, keys=keys, version=version, include_synonyms=True)
    assert {name: (entry.value, entry.config_source) for name, entry in found.items()} == {
        POLICY: ("compact", FROM_TOPIC),
        RETENTION: ("-1", FROM_BROKER),
        "compression.type": ("producer", FROM_DEFAULT),
    }
    synonyms = {name: [(s.name, s.value, s.source) for s in entry.synonyms] for name, entry in found.items()}
    assert synonyms[POLICY] == [(POLICY, "compact", FROM_TOPIC), ("log.cleanup.policy", "delete", FROM_DEFAULT)]
    assert synonyms[RETENTION][0] == ("log.retention.ms", "-1", FROM_BROKER)


def test_synonyms_and_documentation_come_only_when_asked_for(client, module_topic):
    plain = entries(client, module_topic.name, keys=[])
    assert set(plain) == set(SETTINGS)
    assert not any(entry.synonyms or entry.documentation for entry in plain.values())
    assert all(entry.documentation for entry in entries(client, module_topic.name, include_documentation=True).values())


def test_the_broker_describes_what_streams_and_connect_read(client):
    node = str(client.node_id())
    expected = {
        "node.id": node,
        "log.cleanup.policy": "delete",
        "log.retention.ms": "-1",
        "log.retention.check.interval.ms": "100",
        "log.message.timestamp.type": "CreateTime",
        "message.max.bytes": str(MAX_BATCH_BYTES),
        "num.partitions": "1",
        "default.replication.factor": "1",
        "min.insync.replicas": "1",
        "auto.create.topics.enable": "true",
        "group.min.session.timeout.ms": "100",
    }
    found = entries(client, node, BROKER_RESOURCE)
    assert {name: found[name].value for name in expected} == expected
    sources = [found[name].config_source for name in ("group.min.session.timeout.ms", "num.partitions")]
    assert (sources, found["node.id"].read_only) == ([FROM_BROKER, FROM_DEFAULT], True)
    assert edit(client, node, (SET, "node.id", "7"), kind=BROKER_RESOURCE) == Error.INVALID_REQUEST


@pytest.mark.parametrize(
    ("kind", "name", "code"),
    [
        (TOPIC, "no-such-topic", Error.UNKNOWN_TOPIC_OR_PARTITION),
        (TOPIC, "a b", Error.INVALID_TOPIC_EXCEPTION),
        (BROKER_RESOURCE, "", Error.NONE),
        (BROKER_RESOURCE, "99", Error.INVALID_REQUEST),
        (BROKER_RESOURCE, "x", Error.INVALID_REQUEST),
        (BROKER_LOGGER, "99", Error.INVALID_REQUEST),
        (CLIENT_METRICS, "", Error.INVALID_REQUEST),
        (GROUP, "", Error.INVALID_REQUEST),
        (77, "x", Error.INVALID_REQUEST),
    ],
)
def test_describing_an_odd_resource(client, kind, name, code):
    assert describe(client, name, kind).error_code == code


def test_a_group_has_the_brokers_session_timeout(client, group):
    of_broker = entries(client, str(client.node_id()), BROKER_RESOURCE)["group.consumer.session.timeout.ms"]
    assert entries(client, group, GROUP)["consumer.session.timeout.ms"].value == of_broker.value


def test_the_offsets_topic_is_compacted(client):
    assert own_settings(client, Topic("__consumer_offsets"))[POLICY] == "compact"


@every_version("AlterConfigs")
def test_alter_configs_replaces_all_of_a_topics_settings(client, version):
    topic = topic_with(client, {POLICY: "compact", RETENTION: "600000"})
    assert replace_settings(client, topic.name, {RETENTION: "700000"}, version=version) == Error.NONE
    wait_for_settings(client, topic, {RETENTION: "700000"})


@every_version("IncrementalAlterConfigs")
def test_settings_are_set_deleted_appended_to_and_subtracted_from(client, topic, version):
    for operations, expected in [
        ([(APPEND, POLICY, "compact")], {POLICY: "delete,compact"}),
        ([(APPEND, POLICY, "compact"), (SET, RETENTION, "-1")], {POLICY: "delete,compact", RETENTION: "-1"}),
        ([(SUBTRACT, POLICY, "delete,other")], {POLICY: "compact", RETENTION: "-1"}),
        ([(DELETE, POLICY, None), (DELETE, "segment.ms", None)], {RETENTION: "-1"}),
    ]:
        assert edit(client, topic.name, *operations, version=version) == Error.NONE
        wait_for_settings(client, topic, expected)


def test_validation_and_refused_edits_change_nothing(client):
    topic = topic_with(client, {"max.compaction.lag.ms": "5"})
    good = (SET, "segment.ms", "777777")
    assert edit(client, topic.name, good, validate_only=True) == Error.NONE
    assert replace_settings(client, topic.name, {}, validate_only=True) == Error.NONE
    for operation, code in [
        ((SET, "min.compaction.lag.ms", "6"), Error.INVALID_CONFIG),
        ((APPEND, RETENTION, "1"), Error.INVALID_CONFIG),
        ((APPEND, "no.such.setting", "1"), Error.INVALID_CONFIG),
        ((APPEND, POLICY, "compcat"), Error.INVALID_CONFIG),
        ((SET, RETENTION, None), Error.INVALID_REQUEST),
        ((DELETE, "segment.ms", None), Error.INVALID_REQUEST),
    ]:
        for validate_only in (False, True):
            assert edit(client, topic.name, good, operation, validate_only=validate_only) == code, operation
    assert replace_settings(client, topic.name, {RETENTION: None}) == Error.INVALID_REQUEST
    assert edit(client, topic.name, (SET, RETENTION, "-1")) == Error.NONE
    wait_for_settings(client, topic, {"max.compaction.lag.ms": "5", RETENTION: "-1"})


@pytest.mark.parametrize(
    ("api", "configs"),
    [("AlterConfigs", pairs({RETENTION: "-1"})), ("IncrementalAlterConfigs", edits((SET, RETENTION, "-1")))],
)
def test_each_resource_of_a_change_has_its_own_result(client, topic, api, configs):
    expected = [
        (unique_name(), Error.UNKNOWN_TOPIC_OR_PARTITION),
        ("a b", Error.INVALID_TOPIC_EXCEPTION),
        (topic.name, Error.NONE),
        ("", Error.INVALID_REQUEST),
    ]
    reply = client.call(api, 1, resources=[resource(name, configs=configs) for name, _ in expected])
    assert [(each.resource_name, each.error_code) for each in reply.responses] == expected
    wait_for_settings(client, topic, {RETENTION: "-1"})


@pytest.mark.ours
def test_a_resource_that_is_named_twice_is_refused(client, topic):
    """Kafka leaves such an AlterConfigs unanswered."""
    reply = client.call("AlterConfigs", 2, resources=[resource(topic.name, configs=pairs({RETENTION: "-1"}))] * 2)
    assert [each.error_code for each in reply.responses] == [Error.INVALID_REQUEST] * 2
    assert own_settings(client, topic) == {}


def test_settings_stay_when_a_topic_grows_and_go_when_it_is_deleted(client):
    topic = topic_with(client, {POLICY: "compact"})
    client.call(
        "CreatePartitions", 3, topics=[{"name": topic.name, "count": 2, "assignments": None}], timeout_ms=30_000
    )
    client.wait_for_leaders(topic, 2)
    assert own_settings(client, topic) == {POLICY: "compact"}
    client.delete_topic(topic)
    assert own_settings(client, client.create_topic(name=topic.name)) == {}


def test_config_resources_are_listed_by_type(client, module_topic):
    def listed(*kinds, version=1):
        reply = client.call("ListConfigResources", version, resource_types=list(kinds))
        assert reply.error_code == Error.NONE
        return {(each.resource_type, each.resource_name) for each in reply.config_resources}

    node = str(client.node_id())
    assert listed(BROKER_RESOURCE, BROKER_LOGGER) == {(BROKER_RESOURCE, node), (BROKER_LOGGER, node)}
    assert {kind for kind, _ in listed(TOPIC)} == {TOPIC}
    assert listed() >= {(TOPIC, module_topic.name), (BROKER_RESOURCE, node)}
    assert listed(version=0) == set()
    assert client.call("ListConfigResources", 1, resource_types=[77]).error_code == Error.UNSUPPORTED_VERSION


@pytest.mark.ours
def test_the_settings_of_the_broker_and_of_its_own_topic_are_fixed(client):
    for kind, name in [(BROKER_RESOURCE, str(client.node_id())), (BROKER_RESOURCE, ""), (GROUP, "g")]:
        assert edit(client, name, (SET, "log.retention.ms", "1"), kind=kind) == Error.INVALID_REQUEST
    assert edit(client, "__consumer_offsets", (SET, POLICY, "delete")) == Error.INVALID_TOPIC_EXCEPTION
    assert own_settings(client, Topic("__consumer_offsets"))[POLICY] == "compact"
