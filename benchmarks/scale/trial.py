"""One job at one size: a broker on a new directory, its clients, and what each step cost it."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks import machine
from benchmarks.load_generator import PROGRAM, BenchmarkError, LoadGenerator
from benchmarks.scale.probe import Probe
from tests.support.http import Http
from tests.support.kop_process import KopProcess
from tests.support.peers import PEERS_DIRECTORY, required_program

TOPIC = "scale"
TIMEOUT_S = 1800


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory_bytes: int | None
    """Resident at the end of the step, less what was when the broker was new. None if the step stops it."""
    stall_seconds: float


class LimitedKop(KopProcess):
    open_files: int | None = None
    """Both the soft and the hard limit, since the broker raises the one to the other."""

    def command(self) -> list[str]:
        limit = [required_program("prlimit"), f"--nofile={self.open_files}"] if self.open_files else []
        return [*limit, *super().command()]


class Trial:
    def __init__(self, broker: KopProcess, clients: subprocess.Popen[str], probe: Probe, size: int) -> None:
        self.size = size
        self.costs: dict[str, Cost] = {}
        self.broker = broker
        self._clients = clients
        self._probe = probe
        self._ended_cpu_seconds = 0.0  # Of the broker's earlier processes.
        self.start()
        self._idle_bytes = machine.rss_bytes(broker.pid)

    @contextmanager
    def measuring(self, name: str) -> Iterator[None]:
        self._probe.take_longest()
        began, cpu_before = time.perf_counter(), self._cpu_seconds()
        yield
        seconds, cpu_seconds = time.perf_counter() - began, self._cpu_seconds() - cpu_before
        memory = machine.rss_bytes(self.broker.pid) - self._idle_bytes if self.broker.running else None
        self.costs[name] = Cost(seconds, cpu_seconds, memory, self._probe.take_longest())

    def do(self, step: str) -> None:
        """One of those in load/steps.go."""
        assert self._clients.stdin and self._clients.stdout and self._clients.stderr
        print(step, file=self._clients.stdin, flush=True)
        if self._clients.stdout.readline().strip() != step:
            raise BenchmarkError(self._clients.stderr.read().strip())

    def load(self, command: str, partitions: int, *flags: str) -> None:
        generator = LoadGenerator(self.broker.bootstrap_servers, self.broker.pid, TOPIC, partitions)
        generator.run(command, f"-timeout={TIMEOUT_S}s", *flags)

    def start(self) -> None:
        """Returns once every partition and group has loaded."""
        self.broker.start()
        deadline = time.monotonic() + TIMEOUT_S
        while Http(self.broker.admin_url).send("GET", "/readyz").status != 200:
            if time.monotonic() > deadline:
                raise BenchmarkError("the broker did not become ready")
            time.sleep(0.02)

    def stop(self) -> None:
        with self._ending():
            if (status := self.broker.stop()) != 0:
                raise BenchmarkError(f"the broker stopped with status {status}")

    def kill(self) -> None:
        with self._ending():
            self.broker.kill()

    @contextmanager
    def _ending(self) -> Iterator[None]:
        before = _reaped_cpu_seconds()
        yield
        self._ended_cpu_seconds += _reaped_cpu_seconds() - before

    def _cpu_seconds(self) -> float:
        return self._ended_cpu_seconds + (machine.cpu_seconds(self.broker.pid) if self.broker.running else 0)


@contextmanager
def trial_of(size: int, open_files: int | None) -> Iterator[Trial]:
    with ExitStack() as stack:
        # The system's temporary directory may be in memory, where a sync is free.
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-scale-", dir=PEERS_DIRECTORY))
        broker = LimitedKop(Path(directory))
        broker.open_files = open_files
        stack.callback(lambda: broker.running and broker.kill())
        flags = [f"-broker={broker.bootstrap_servers}", f"-topic={TOPIC}", f"-size={size}", f"-timeout={TIMEOUT_S}s"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        clients = stack.enter_context(subprocess.Popen([PROGRAM, "steps", *flags], text=True, **pipes))
        stack.callback(clients.kill)
        probe = stack.enter_context(closing(Probe(broker.port)))
        try:
            yield Trial(broker, clients, probe, size)
            if " ERROR " in broker.log:
                raise BenchmarkError("the broker logged an error")
        except BenchmarkError as error:
            error.add_note(f"The end of the broker's log:\n{broker.log[-2000:]}")
            raise


def _reaped_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
