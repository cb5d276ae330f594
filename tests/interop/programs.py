"""Builds and runs other people's programs. What is downloaded or built is kept in `.peers/`."""

import hashlib
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.peers import PEERS_DIRECTORY, required_program
from tests.support.polling import eventually

SOURCES = Path(__file__).parent
_JVM_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m")
_QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"


def java(classpath, *arguments):
    return [required_program("java"), *_JVM_OPTIONS, _QUIET, "-cp", classpath, *arguments]


def go_program(name):
    program = PEERS_DIRECTORY / f"go-{name}"
    output_of([required_program("go"), "build", "-buildvcs=false", "-o", program, f"./{name}"], cwd=SOURCES / "go")
    return [program]


def node_program(name):
    """Node looks for packages beside the script, so the script runs from a copy."""
    lock = (SOURCES / "node" / "package-lock.json").read_bytes()
    home = PEERS_DIRECTORY / f"node-{hashlib.sha256(lock).hexdigest()[:8]}"
    shutil.copytree(SOURCES / "node", home, dirs_exist_ok=True)
    if not (home / "installed").exists():
        output_of([required_program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=home)
        (home / "installed").touch()
    return [required_program("node"), home / name]


def run(command, stdin="", cwd=None):
    return subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True, timeout=170)


def output_of(command, stdin="", cwd=None):
    finished = run(command, stdin, cwd)
    assert finished.returncode == 0, finished.stdout[-2000:] + finished.stderr
    return finished.stdout


class Service:
    """A program that runs until it is stopped."""

    def __init__(self, process, log_path):
        self._process = process
        self._log_path = log_path

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for(self, probe, accept=bool):
        """As `eventually`, but gives up as soon as the program has exited."""

        def probe_while_running():
            try:
                status = self._process.wait(0.1)
            except subprocess.TimeoutExpired:
                return probe()
            raise AssertionError(f"the program exited with status {status}")

        return eventually(probe_while_running, accept, timeout_s=120)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)


@contextmanager
def service(command, log_path):
    """Kills the program on the way out, and prints its log for pytest to show with a failure."""
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, cwd=log_path.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    started = Service(process, log_path)
    try:
        yield started
    finally:
        process.kill()
        process.wait()
        print(started.log)
