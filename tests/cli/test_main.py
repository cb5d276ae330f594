import os
import pty
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.cli.running import Kop
from tests.support.batches import batch


def test_help_loads_no_client_and_no_storage():
    heavy = ("kafka", "rich", "kop.ledger", "asyncio")
    code = f"import sys, kop.cli.main; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize("command", [("topics", "list"), ("groups", "list"), ("produce", "t"), ("consume", "t")])
def test_a_refused_connection_is_one_sentence(command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"Cannot reach a broker at {address}" in Kop("-b", address, "--timeout", 3600).refusal(*command)


def test_a_port_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        kop = Kop("-b", f"127.0.0.1:{silent.getsockname()[1]}", "--timeout", 1)
        assert "did not answer within 1 s" in kop.refusal("topics", "list")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("consume t --from-time yesterday", "write a time"),
        ("consume t --from-time 1700000000", "milliseconds"),
        ("consume t --from-beginning --from-offset 0", "cannot be used together"),
        ("consume t --group g --from-offset 0", "kop groups reset"),
        ("produce t --header nameless", "write key=value"),
        ("produce t --encoding rot13", "not a text encoding"),
        ("topics alter t", "Say what to change"),
        ("groups reset g --to-latest", "--topic or --all-topics"),
        ("groups reset g --all-topics", "Say where to"),
    ],
)
def test_a_mistake_in_the_options_is_named(kop, arguments, complaint):
    assert complaint in kop(*arguments.split(), status=2).errors


def test_a_malformed_address_is_named():
    assert "write host:port" in Kop("-b", "127.0.0.1:99999")("topics", "list", status=2).errors


def test_a_closed_pipe_is_quiet_and_commits_nothing(kop, client):
    topic = client.create_topic()
    client.append(topic, batch(b"unread"))
    reader, writer = os.pipe()
    os.close(reader)
    with kop.start("consume", topic.name, "-g", topic.name, "--from-beginning", stdout=writer) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert client.committed(topic.name, topic).committed_offset <= 0


def on_a_terminal(kop, *arguments):
    screen, terminal = pty.openpty()
    shown = b""
    with kop.start(*arguments, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        with suppress(OSError), open(screen, "rb", buffering=0) as output:
            while chunk := output.read(4096):
                shown += chunk
    assert process.returncode == 0, shown
    return shown


def test_a_terminal_gets_progress_and_no_escapes_from_records(kop, client, tmp_path):
    topic = client.create_topic()
    (tmp_path / "lines").write_bytes(b"\x1b[2J[red]x\n")
    assert b"Producing" in on_a_terminal(kop, "produce", topic.name, tmp_path / "lines")
    assert on_a_terminal(kop, "consume", topic.name, "--from-beginning", "-e") == b"\\x1b[2J[red]x\r\n"
