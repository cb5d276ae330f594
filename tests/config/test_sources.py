from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kop.config import Settings, load_settings
from kop.config.listeners import Listener
from kop.config.settings import SPECS
from kop.errors import ConfigError

CLEAN = """\
dataDirectory=/srv/données kop
kafkaListeners=PLAINTEXT://localhost:19092
journalSyncData=false
allowAutoTopicCreation=true
defaultNumPartitions=3
"""
EXPECTED = Settings(
    data_directory=Path("/srv/données kop"),
    kafka_listeners=(Listener("PLAINTEXT", "localhost", 19092),),
    journal_sync_data=False,
    default_num_partitions=3,
)


def each_line(template):
    return "".join(template.format(*line.split("=")) for line in CLEAN.splitlines())


SAVED_DIFFERENTLY = {
    "clean": CLEAN,
    "utf-8 with a BOM": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "a BOM where two files were joined": CLEAN.replace("journal", "\ufeffjournal"),
    "a latin-1 comment": "# café\n".encode("latin-1") + CLEAN.encode(),
    "crlf": each_line("{}={}\r\n"),
    "cr": each_line("{}={}\r"),
    "no last newline": CLEAN.rstrip(),
    "stray spaces": each_line(" \t{}\xa0 =  {} \t\n\n"),
    "double quotes": each_line('{}="{}"\n'),
    "single quotes": each_line("{} = '{}'\n"),
    "curly quotes": each_line("{}=\u201c{}\u201d\n"),
    "colons": each_line("{}: {}\n"),
    "upper-case booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "comments": each_line("! one\n  # two \\\n{}={}  # it's three\n"),
    "comments after quotes": each_line('{}="{}" # "why"\n'),
    "java escapes": CLEAN.replace(":", "\\:").replace("é", "\\u00e9"),
    "a continued line": CLEAN.replace("://", "://\\\n    "),
    "a key given twice": "defaultNumPartitions=9\n" + CLEAN,
}


@pytest.mark.parametrize("form", SAVED_DIFFERENTLY)
def test_a_file_reads_the_same_however_it_was_saved(load, form):
    assert load(SAVED_DIFFERENTLY[form]) == EXPECTED


@pytest.mark.parametrize(("written", "meant"), [('"/a #1"', "/a #1"), ("/a#1", "/a#1"), ("/a=b;c", "/a=b;c")])
def test_punctuation_inside_a_value_is_kept(load, written, meant):
    assert load(f"dataDirectory={written}").data_directory == Path(meant)


def test_two_java_escapes_may_make_one_character(load):
    assert load("tokenAudience=\\ud83d\\ude00").token_audience == "\N{GRINNING FACE}"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"[broker]", "neither key=value nor a # comment"),
        (b"tlsKeyStorePassword hunter2", "neither key=value nor a # comment"),
        (b"=3", "neither key=value nor a # comment"),
        (b"journalSyncData", "has no value"),
        (b'dataDirectory="/srv/kop', "opens a quote"),
        (b"dataDirectory=/srv/donn\xe9es", "save the file as UTF-8"),
        (b"clusterName=a\\ud83d", "save the file as UTF-8"),
    ],
)
def test_a_malformed_line_is_named_but_not_repeated(refusal, line, complaint):
    message = refusal(b"# first\r\nkafkaListeners=PLAINTEXT://\\\r\n  :1\r\n" + line)
    assert message.startswith("broker.conf:4: ")
    assert complaint in message
    assert "hunter2" not in message


@pytest.mark.parametrize(("name", "reason"), [("absent.conf", "No such file"), ("", "Is a directory")])
def test_an_unreadable_file_is_named(tmp_path, name, reason):
    with pytest.raises(ConfigError, match=reason) as caught:
        load_settings(tmp_path / name)
    assert str(tmp_path / name) in str(caught.value)


def test_a_huge_file_is_refused(refusal):
    assert "too large" in refusal("#" * 2**21)


def test_set_beats_the_environment_which_beats_the_file(load):
    loaded = load(
        "maxGroups=1\ngroupMaxSize=1\nkafkaBrokerId=1",
        environ={"KOP_groupMaxSize": "2", "KOP_kafkaBrokerId": "2"},
        overrides={"kafkaBrokerId": "3"},
    )
    assert (loaded.max_groups, loaded.group_max_size, loaded.kafka_broker_id) == (1, 2, 3)


def test_a_variable_may_be_in_upper_case_and_quoted(load):
    assert load(environ={"KOP_DEFAULT_NUM_PARTITIONS": ' "4"'}).default_num_partitions == 4


def test_variables_that_kubernetes_injects_are_ignored_in_silence(load):
    loaded = load(environ={"KOP_PORT": "tcp://127.0.0.1:9092", "KOP_SERVICE_HOST": "127.0.0.1", "maxGroups": "x"})
    assert loaded.kafka_listeners == Settings().kafka_listeners
    assert loaded.warnings() == []


def test_an_error_names_the_variable_or_the_option(refusal):
    assert refusal(environ={"KOP_MAX_GROUPS": "x"}).startswith("$KOP_MAX_GROUPS: maxGroups cannot be 'x'")
    assert refusal(overrides={"maxGroups": "x"}).startswith("--set: maxGroups cannot be 'x'")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=300)
@given(
    key=st.sampled_from([spec.key for spec in SPECS.values()]),
    value=st.binary(max_size=20) | st.text("019.-e:/[],~\\u\"' #\nA", max_size=12).map(str.encode),
)
def test_any_value_is_read_or_refused_with_its_place(load, key, value):
    try:
        load(key.encode() + b"=" + value)
    except ConfigError as error:
        assert str(error).startswith("broker.conf:")
