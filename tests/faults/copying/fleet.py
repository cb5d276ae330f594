"""Keeps copiers running as child processes, and reads their diaries."""

import signal
import subprocess
import sys

from tests.faults.copying import copier
from tests.faults.copying.checker import Attempt, Input, Outcome
from tests.faults.copying.copier import GAVE_UP_STATUS
from tests.faults.copying.reader import new_notes

NAMES = ("a", "b")


class Fleet:
    def __init__(self, directory, servers, source, sink, timeout_s):
        self.current = {}
        self._directory = directory
        self._arguments = lambda name: [servers, name, source, sink, str(timeout_s)]
        self._launched = []
        self._diaries = []
        self._attempts = {}

    def launch(self, name):
        """Any earlier copier of this name is left as it is."""
        path = self._directory / f"{name}{len(self._launched)}.diary"
        path.touch()
        self._diaries.append(path.open("rb"))
        command = [sys.executable, "-P", copier.__file__, *self._arguments(name), path]
        with path.with_suffix(".log").open("wb") as log:
            self.current[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._launched.append(self.current[name])

    def supervise(self):
        for name in NAMES:
            if name not in self.current:
                self.launch(name)
            elif (status := self.current[name].poll()) is not None:
                assert status in (GAVE_UP_STATUS, -signal.SIGKILL, -signal.SIGALRM), self.logs()
                self.launch(name)

    def attempts(self):
        for diary in self._diaries:
            for name, inputs, outcome in new_notes(diary):
                self._attempts[name] = Attempt(frozenset(map(Input._make, inputs)), Outcome(outcome))
        return self._attempts

    def commits(self):
        return sum(each.outcome is Outcome.COMMITTED for each in self.attempts().values())

    def logs(self):
        return {path.stem: path.read_text() for path in self._directory.glob("*.log")}

    def kill(self):
        for process in self._launched:
            process.kill()
            process.wait()

    def close(self):
        self.kill()
        for diary in self._diaries:
            diary.close()
