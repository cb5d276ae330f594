import pytest

from tests.cli.running import Kop
from tests.support.batches import Record, batch
from tests.support.client import Client, unique_name
from tests.support.kop_process import KopProcess
from tests.support.polling import eventually


def test_lines_become_records_with_keys_and_headers(kop, client):
    topic = client.create_topic(2)
    sent = kop("produce", topic.name, "-K", r"\t", "-H", "from=a=b", "-p", 1, stdin=b"k\tv\tw\n\t\nlast\tline")
    assert "Produced 3 records" in sent.text
    records = client.read_all(topic, partition=1)
    assert [(each.key, each.value) for each in records] == [(b"k", b"v\tw"), (b"", b""), (b"last", b"line")]
    assert {each.headers for each in records} == {((b"from", b"a=b"),)}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeffé\r\n\r\nb\r\n".encode(), ()),
        ("é\n\nb\n".encode("utf-16"), ("--encoding", "utf-16", "--compression", "zstd")),
    ],
)
def test_a_file_from_windows_gives_the_same_records(kop, client, tmp_path, content, options):
    topic = client.create_topic()
    (tmp_path / "lines").write_bytes(content)
    kop("produce", topic.name, tmp_path / "lines", *options)
    assert client.read_values(topic) == ["é".encode(), b"", b"b"]


def test_more_input_than_is_ever_buffered_arrives_in_order(kop, client):
    topic = client.create_topic()
    values = [b"%01000d" % number for number in range(3000)]
    assert kop("produce", topic.name, "--json", stdin=b"\n".join(values)).json["acknowledged"] == len(values)
    assert client.read_values(topic) == values


@pytest.mark.parametrize(
    ("options", "lines", "complaint"),
    [
        ((), b"v\n\xe9\nv\n", "--encoding"),
        ((), b"v\n" + "w\n".encode("utf-16"), "--encoding"),
        (("-K", ":"), b"k:v\nv\nk:v\n", "key separator"),
        (("--format", "json"), b'{"value": "v"}\n{"vlaue": "v"}\n', "no field 'vlaue'"),
        (("--format", "json"), b'{"value": "v"}\n{"value_base64": "?"}\n', "not Base64"),
    ],
)
def test_a_bad_line_stops_the_input_and_is_named(kop, client, options, lines, complaint):
    topic = client.create_topic()
    sentence = kop.refusal("produce", topic.name, *options, stdin=lines)
    assert "line 2" in sentence and complaint in sentence and "1 record acknowledged" in sentence
    assert client.read_values(topic) == [b"v"]


def test_a_record_that_the_broker_refuses_fails_the_command(kop):
    name = unique_name()
    kop("topics", "create", name, "--set", "max.message.bytes=30000")
    outcome = kop("produce", name, "--json", stdin=b"small\n" + b"x" * 40_000, status=1)
    assert (outcome.json["acknowledged"], outcome.json["failed"]) == (1, 1)
    assert "Line 2 was not acknowledged" in outcome.errors and "TOO_LARGE" in outcome.errors


def test_a_broker_that_dies_fails_the_command(tmp_path):
    with KopProcess(tmp_path) as broker, Client(broker.port) as client:
        topic = client.create_topic()
        with Kop("-b", broker.bootstrap_servers, "--timeout", 2).start("produce", topic.name) as process:
            process.stdin.write(b"stored\n")
            process.stdin.flush()
            eventually(lambda: client.read_values(topic))
            broker.kill()
            _, errors = process.communicate(b"lost\n")
    assert process.returncode == 1
    assert b"not acknowledged" in errors and errors.count(b"\n") == 1


def test_a_topic_is_created_only_on_request(kop):
    name = unique_name()
    assert "--create" in kop.refusal("produce", name, stdin=b"v")
    kop("produce", name, "--create", stdin=b"v")
    assert "no partition 1" in kop.refusal("produce", name, "-p", 1, stdin=b"v")
    assert kop("consume", name, "--from-beginning", "-e").output == b"v\n"


def test_json_copies_any_bytes_from_topic_to_topic(kop, client):
    source, copy = client.create_topic(), client.create_topic()
    binary = Record(bytes(range(256)), b"\xff", ((b"h", b"\x80"), (b"h", b"")))
    client.append(source, batch(binary, Record(None, b"tombstone"), Record("é\n".encode()), Record(b"")))
    dumped = kop("consume", source.name, "--from-beginning", "-e", "--json")
    kop("produce", copy.name, "--format", "json", stdin=dumped.output)
    assert client.read_all(copy) == client.read_all(source)
