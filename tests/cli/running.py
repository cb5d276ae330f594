"""Runs `kop`: in this process where that shows enough, because a new one takes a second to load."""

import json
import subprocess
import sys
from typing import NamedTuple

from click.testing import CliRunner

from kop.cli.main import command

KOP = [sys.executable, "-m", "kop.cli.main"]


class Outcome(NamedTuple):
    status: int
    output: bytes
    errors: str

    @property
    def text(self):
        return self.output.decode()

    @property
    def rows(self):
        return [line.split() for line in self.text.splitlines()]

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.output.splitlines()]

    @property
    def json(self):
        return json.loads(self.output)


class Kop:
    """`common` follows the arguments of every command."""

    def __init__(self, *common):
        self.common = common

    def __call__(self, *arguments, stdin=b"", status=0):
        result = CliRunner().invoke(command, self._words(arguments), input=stdin, catch_exceptions=False)
        outcome = Outcome(result.exit_code, result.stdout_bytes, result.stderr)
        assert outcome.status == status, outcome
        return outcome

    def refusal(self, *arguments, stdin=b""):
        """The one sentence with which the command fails."""
        (sentence,) = self(*arguments, stdin=stdin, status=1).errors.splitlines()
        return sentence

    def start(self, *arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*KOP, *self._words(arguments)], **pipes | streams)

    def _words(self, arguments):
        return [str(each) for each in (*arguments, *self.common)]
