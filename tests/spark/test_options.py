import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from kafka import KafkaConsumer

from kop.errors import ConfigError, InvalidTopicError
from kop.spark.options import CONNECTION_OPTIONS, OPTIONS, REFUSED_OPTIONS, Driver, read_options

BASIC = {"dataDirectory": "d", "subscribe": "a"}


def test_a_config_gives_the_directory_and_namespace_whatever_it_asks_of_a_server(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/broker.conf").write_text(
        "dataDirectory=./d\nkafkaTenant=acme\nauthenticationEnabled=true\nkafkaListeners=nonsense\nmaxMesageSize=1\n"
    )
    options = read_options({"config": "conf/broker.conf", "subscribe": " a, x/y/b,acme/default/a,"}, Driver(tmp_path))
    assert options.location.settings.data_directory == tmp_path / "d"
    assert options.selection.topics == {"persistent://acme/default/a": "a", "persistent://x/y/b": "x/y/b"}


def test_the_environment_wins_over_the_config_and_the_option_over_both(tmp_path, monkeypatch):
    (tmp_path / "c").write_text("dataDirectory=/file\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KOP_DATA_DIRECTORY", "/environment")
    given = {"config": "c", "subscribe": "a"}
    assert str(read_options(given, Driver.here()).location.settings.data_directory) == "/environment"
    assert (
        str(read_options({**given, "datadirectory": "/option"}, Driver.here()).location.settings.data_directory)
        == "/option"
    )


def test_a_clusters_config_gives_its_storage_and_no_other_secret_and_shows_none(tmp_path):
    (tmp_path / "c").write_text(
        "metadataStoreUrl=zk:a:1/r\nbookkeeperMetadataServiceUri=zk://b:1/l\nmanagedLedgerDefaultAckQuorum=3\n"
        "s3ManagedLedgerOffloadCredentialId=id\ns3ManagedLedgerOffloadCredentialSecret=hush\ntokenSecretKey=sesame\n"
    )
    options = read_options({"config": "c", "subscribe": "a"}, Driver(tmp_path))
    assert options.where == "'zk:a:1/r'"
    assert options.location.settings.s3_managed_ledger_offload_credential_secret == "hush"
    assert "hush" not in repr(options)
    assert b"sesame" not in pickle.dumps(options)
    assert read_options({"config": "c", **BASIC}, Driver(tmp_path)).where == repr(str(tmp_path / "d"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"subscribe": "a"}, "Say where the storage is"),
        ({"dataDirectory": "d", "subscribe": " , "}, "Name the topics"),
        ({"dataDirectory": "", "subscribe": "a"}, "dataDirectory cannot be ''"),
        ({"dataDirectory": "d", "subscribe": "a/b"}, "'a/b' is invalid"),
        ({"dataDir": "d"}, "did you mean dataDirectory"),
        ({"kafka.bootstrap.servers": "b", "subscribe": "a"}, "Say where the storage is"),
        ({"kafka.isolation_level": "read_uncommitted"}, "did you mean kafka.isolation.level"),
        ({"isolation.level": "read_uncommitted"}, "did you mean kafka.isolation.level"),
        ({"kafka.startingOffsets": "latest"}, "did you mean startingOffsets"),
        ({"kafka.auto.offset.reset": "latest"}, "say where to start with startingOffsets"),
        ({**BASIC, "metadataStoreUrl": "zk:a:1"}, "only one of the options dataDirectory and metadataStoreUrl"),
        ({"metadataStoreUrl": "", "subscribe": "a"}, "must be a cluster's"),
        ({"metadataStoreUrl": "zk:a", "subscribe": "a"}, "metadataStoreUrl cannot be 'zk:a'"),
        ({"path": "d"}, "say where the storage is"),
        ({**BASIC, "assign": "{}"}, "only one of the options subscribe and assign"),
        ({"dataDirectory": "d", "assign": '{"a": [true]}'}, "assign cannot be .* JSON such as"),
        ({"dataDirectory": "d", "assign": '{"a": []}'}, "Name the topics"),
        ({"dataDirectory": "d", "subscribePattern": "("}, "regular expression"),
        ({"dataDirectory": "d", "subscribePattern": "[a-z&&[^b]]"}, "regular expression in Python's syntax"),
        ({**BASIC, "startingOffsets": "first"}, "must be earliest, latest, or JSON"),
        ({**BASIC, "startingOffsets": '{"a": {"0": -3}}'}, "startingOffsets cannot be"),
        ({**BASIC, "endingOffsets": '{"a": {"x": 1}}'}, "endingOffsets cannot be"),
        ({**BASIC, "endingOffsetsByTimestamp": '{"a": 5}'}, "in milliseconds"),
        ({**BASIC, "startingTimestamp": "2024-01-01"}, "a whole number"),
        ({**BASIC, "minPartitions": "0"}, "from 1 to"),
        ({**BASIC, "minOffsetsPerTrigger": "6", "maxOffsetsPerTrigger": "5"}, "minOffsetsPerTrigger .* to 5"),
        ({**BASIC, "maxTriggerDelay": "5 weeks"}, "a time such as"),
        ({**BASIC, "failOnDataLoss": "no"}, "must be true or false"),
        ({**BASIC, "kafka.isolation.level": "serializable"}, "read_committed or read_uncommitted"),
        ({"colour": "red"}, "its options are config, dataDirectory, metadataStoreUrl"),
        ({"config": "absent", "subscribe": "a"}, "Cannot read the config file"),
        ({"config": "misspelt", "subscribe": "a"}, "misspelt:1: .* did you mean dataDirectory"),
    ],
)
def test_bad_options_are_refused_with_advice(tmp_path, given, message):
    (tmp_path / "misspelt").write_text("dataDirectroy=/somewhere\n")
    with pytest.raises((ConfigError, InvalidTopicError), match=message):
        read_options(given, Driver(tmp_path))


def test_the_settings_of_a_connection_may_stay(tmp_path):
    of_consumers = {f"kafka.{name.replace('_', '.')}" for name in KafkaConsumer.DEFAULT_CONFIG}
    unused = dict.fromkeys({*of_consumers, *CONNECTION_OPTIONS} - {*OPTIONS, *REFUSED_OPTIONS}, "1")
    assert "kafka.bootstrap.servers" in unused
    assert read_options(BASIC | unused, Driver(tmp_path)).selection.topics == {"persistent://public/default/a": "a"}


def test_the_docs_name_every_option():
    page = (Path(__file__).parents[2] / "docs/spark.md").read_text()
    assert [name for name in (*OPTIONS, *CONNECTION_OPTIONS, *REFUSED_OPTIONS) if f"`{name}`" not in page] == []


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize("missing", ["pyspark", "pyarrow"])
def test_without_the_extra_one_sentence_says_what_to_install(missing):
    result = run_python(f"import sys, kop; sys.modules[{missing!r}] = None; kop.spark.register(None)")
    assert result.stderr.endswith("install kop with its spark extra, 'kop[spark]'.\n")


def test_the_reader_loads_no_part_of_the_server():
    loaded = set(run_python("import sys, kop.spark.source; print(*sys.modules)").stdout.split())
    assert "kop.direct.reader" in loaded
    assert not loaded & {"uvloop", "kafka", "kop.server", "kop.broker.service", "kop.protocol"}
