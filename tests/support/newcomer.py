"""Follows the manual's examples as a new user would, but on free ports and in a directory of his own.

with Newcomer(tmp_path) as user:
    user.start_broker()
    assert "orders" in user.sh(example("README.md", "kop topics list"))
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from unittest import mock

from tests.support.broker_process import HOST, BrokerProcess, free_port, setting_text
from tests.support.manual import ROOT, Example

_SYSTEM_PATHS = ("/etc/kop", "/srv/kop", "/mnt/backups")
_ADDRESS = re.compile(r"[A-Za-z0-9][\w.-]*:[0-9]{3,5}\b|\b[\w.-]+\.example\.com|\b(?:s3a?|hdfs)://")
_TIMEOUT_S = 170


class _ShellBroker(BrokerProcess):
    def __init__(self, directory: Path, port: int, words: list[str]) -> None:
        super().__init__(directory)
        self.port, self._words = port, words

    def command(self) -> list[str]:
        return self._words


class Newcomer(contextlib.ExitStack):
    """His directory has a clone's `conf/`. Whatever he starts is stopped on the way out.

    `stand_ins` maps text of the manual to what takes its place. An example that still names an address after that is
    refused, so none can reach a server that the test did not start.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory
        self.port, web_port, pulsar_port = free_port(), free_port(), free_port()
        self.bootstrap_servers, self.admin_url = f"{HOST}:{self.port}", f"http://{HOST}:{web_port}"
        self.service_url = f"pulsar://{HOST}:{pulsar_port}"
        ports = {9092: self.port, 8080: web_port, 6650: pulsar_port}
        self.stand_ins = {f"{host}:{old}": f"{HOST}:{ports[old]}" for host in (HOST, "localhost") for old in ports}
        self.stand_ins |= {path: f"{directory}{path}" for path in _SYSTEM_PATHS}
        self.variables = {
            "PATH": f"{directory}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "KOP_BOOTSTRAP_SERVER": self.bootstrap_servers,
            "KOP_ADMIN_URL": self.admin_url,
            "KOP_kafkaListeners": f"PLAINTEXT://{self.bootstrap_servers}",
            "KOP_webServicePort": str(web_port),
            "KOP_brokerServicePort": str(pulsar_port),
            "KOP_groupInitialRebalanceDelayMs": "0",
        }
        shutil.copytree(ROOT / "conf", directory / "conf")

    def __enter__(self) -> Self:
        return self

    def adapt(self, example: Example | str) -> str:
        text = example if isinstance(example, str) else example.text
        known = re.compile("|".join(map(re.escape, sorted(self.stand_ins, key=len, reverse=True))))
        assert not (others := _ADDRESS.findall(known.sub(" ", text))), f"{others} need a stand-in"
        return known.sub(lambda found: self.stand_ins[found[0]], text)

    def write(self, name: str, content: Example | str) -> Path:
        path = self.directory / name.removeprefix("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.adapt(content))
        return path

    def configure(self, settings: Mapping[str, object]) -> None:
        """For the brokers and commands that start from now on."""
        self.variables |= {f"KOP_{key}": setting_text(value) for key, value in settings.items()}

    def sh(self, example: Example | str, stdin: str = "", status: int = 0) -> str:
        """Stops at the first command that fails. Returns standard output and standard error together."""
        finished = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", self.adapt(example)],
            cwd=self.directory,
            env=os.environ | self.variables,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_TIMEOUT_S,
            start_new_session=True,  # Without a terminal, prompts for passwords read `stdin`.
        )
        assert finished.returncode == status, finished.stdout
        return finished.stdout

    def python(self, example: Example, **names: Any) -> dict[str, Any]:
        """Runs in this process, with `names` defined, and returns all that is defined afterwards."""
        with contextlib.chdir(self.directory), mock.patch.dict(os.environ, self.variables):
            exec(compile(self.adapt(example), str(example), "exec"), names)
        return names

    def start_broker(self, command: str = "kop-broker --config conf/broker.conf") -> BrokerProcess:
        variables = (f"{name}={value}" for name, value in self.variables.items())
        words = ["env", *variables, "bash", "-c", f"exec env {self.adapt(command)}"]
        return self.enter_context(_ShellBroker(self.directory, self.port, words))
