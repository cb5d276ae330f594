"""The life cycle of a broker that runs as a child process and is reached through a loopback port."""

import random
import signal
import socket
import struct
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from tests.support.peers import required_program

HOST = "127.0.0.1"
_START_TIMEOUT_S = 90
_STOP_TIMEOUT_S = 60
_POLL_INTERVAL_S = 0.01
# Below the ephemeral range, so that no outgoing connection takes a broker's port while it restarts.
_PORTS = range(20000, 32000)
_API_VERSIONS_V0 = struct.pack(">ihhih", 10, 18, 0, 1, -1)
_ports_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if port in _ports_handed_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        _ports_handed_out.add(port)
        return port


def setting_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def answers_api_versions(port: int) -> bool:
    try:
        with socket.create_connection((HOST, port), timeout=5) as connection, connection.makefile("rb") as replies:
            connection.sendall(_API_VERSIONS_V0)
            size = int.from_bytes(replies.read(4), "big")
            return replies.read(size)[:6] == struct.pack(">ih", 1, 0)
    except OSError:
        return False


class BrokerProcess(ABC):
    """Keeps its port and its data across `stop`, `kill` and `start`. `cpu` pins the process to that core."""

    def __init__(self, directory: Path | str, cpu: int | None = None) -> None:
        self.directory = Path(directory).resolve()
        self.data_directory = self.directory / "data"
        self.port = free_port()
        self._cpu = cpu
        self._log_path = self.directory / "broker.log"
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def command(self) -> list[str]: ...

    @property
    def bootstrap_servers(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def pid(self) -> int:
        return self._launched().pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def log(self) -> str:
        """Everything the broker has printed, over all its runs."""
        return self._log_path.read_text(errors="replace") if self._log_path.exists() else ""

    def prepare(self) -> None:
        """Does all that comes before the launch. Call it first to keep that work out of a timed `start`."""
        self.directory.mkdir(parents=True, exist_ok=True)

    def start(self) -> Self:
        """Launches the broker and returns once it answers ApiVersions."""
        self.launch()
        try:
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def launch(self) -> None:
        if self.running:
            raise RuntimeError("the broker is already running")
        self.prepare()
        pin = [] if self._cpu is None else [required_program("taskset"), "-c", str(self._cpu)]
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [*pin, *self.command()], cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not answers_api_versions(self.port):
            if not self.running:
                raise RuntimeError(f"the broker exited with status {self._launched().returncode}:\n{self.log}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"the broker did not answer within {_START_TIMEOUT_S} s:\n{self.log}")
            time.sleep(_POLL_INTERVAL_S)

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        return self._end(signal.SIGTERM)

    def kill(self) -> int:
        return self._end(signal.SIGKILL)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _end(self, signal_number: int) -> int:
        process = self._launched()
        process.send_signal(signal_number)
        try:
            return process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise TimeoutError(f"the broker did not exit within {_STOP_TIMEOUT_S} s:\n{self.log}") from None

    def _launched(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise RuntimeError("the broker was never started")
        return self._process
