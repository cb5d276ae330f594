"""Runs one step for each of some targets, against whichever kop is on the path. `__main__` starts it.

python -m tests.fuzz.worker STEP SECONDS DIRECTORY TARGET...
"""

import json
import logging
import mmap
import os
import pickle
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from contextlib import nullcontext
from hashlib import blake2b
from pathlib import Path

import atheris

from tests.fuzz.mutation import mutate
from tests.fuzz.target import described

MAX_INPUT_SIZE = 8192
HANG_SECONDS = 5
MAX_MEMORY = 2**30
_MAX_COMPARED = 50_000
_STACK_DEPTH = 950
# Its own limits on memory and time are lifted: they go by the wall clock, which a busy machine would trip.
_LIBFUZZER_OPTIONS = (f"-max_len={MAX_INPUT_SIZE}", "-len_control=0", "-rss_limit_mb=0", "-timeout=3600")


class Trial:
    """One target's step, in a process of its own, so that a crash or a hang can be told and its input kept."""

    def __init__(self, target, step, seconds, directory):
        self._target = target
        self._step = step
        self._seconds = seconds
        self._home = directory / target.name
        self._latest = mmap.mmap(-1, 4 + MAX_INPUT_SIZE)  # Shared with the child.
        self._executions = self._parsed = 0
        self._outcomes = []

    def run(self):
        """Returns whether it found nothing."""
        (self._home / "corpus").mkdir(parents=True, exist_ok=True)
        log = self._home / f"{self._step}.log"
        if (child := os.fork()) == 0:
            try:
                os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
                resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
                self._compare() if self._step == "compared" else self._fuzz()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status:
            found = self._home / f"{self._step}.finding"
            found.write_bytes(self._latest[4 : 4 + int.from_bytes(self._latest[:4])])
            kind = "hangs" if status == -signal.SIGPROF else "fails"
            print(f"{self._target.name} {kind} on {found}; see {log}", flush=True)
        return status == 0

    def _fuzz(self):
        corpus = self._home / "corpus"
        for number, seed in enumerate(self._target.seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
        options = [*_LIBFUZZER_OPTIONS, f"-artifact_prefix={self._home}/"]
        if self._step == "interpreted":
            atheris.Setup([sys.argv[0], str(corpus), *options], self._execute, custom_mutator=_either_mutation)
        else:
            # With no coverage to go by, libFuzzer would drop the corpus, so each input starts from it anew.
            inputs = [path.read_bytes() for path in corpus.iterdir()]
            atheris.Setup(
                [sys.argv[0], *options],
                atheris.instrument_func(lambda data: self._execute(data)),
                custom_mutator=lambda _data, size, seed: _either_mutation(random.choice(inputs), size, seed),
            )
        atheris.Fuzz()

    def _execute(self, data):
        try:
            outcome = self._outcome(data)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        if self._step == "compiled" and len(self._outcomes) < _MAX_COMPARED:
            self._outcomes.append((data, _digest(outcome)))
        if time.process_time() >= self._seconds:
            if self._step == "compiled":
                (self._home / "outcomes").write_bytes(pickle.dumps(self._outcomes))
            self._finish()

    def _compare(self):
        recorded = pickle.loads((self._home / "outcomes").read_bytes())
        (self._home / "outcomes").unlink()
        for data, digest in recorded:
            outcome = self._outcome(data)
            assert _digest(outcome) == digest, f"The compiled outcome is another than {described(outcome)}"
            if time.process_time() >= self._seconds:
                break
        self._finish()

    def _outcome(self, data):
        if not self._executions:  # Steps call from different depths, and deep nesting must end alike in each.
            sys.setrecursionlimit(sys.getrecursionlimit() - _calls_left() + _STACK_DEPTH)
        self._latest[: 4 + len(data)] = len(data).to_bytes(4) + data
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)  # It counts CPU time, and its signal ends the process.
        outcome = self._target.outcome(data)
        self._executions += 1
        self._parsed += outcome[0]
        return outcome

    def _finish(self):
        (self._home / f"{self._step}.json").write_text(json.dumps([self._executions, self._parsed]))
        os._exit(0)


def _calls_left():
    try:
        return 1 + _calls_left()
    except RecursionError:
        return 0


def _either_mutation(data, max_size, seed):
    if seed % 2:
        return atheris.Mutate(data, max_size)
    return mutate(data, random)[:max_size]


def _digest(outcome):
    return blake2b(described(outcome).encode(), digest_size=8).digest()


def main(step, seconds, directory, *names):
    logging.disable()
    warnings.simplefilter("ignore")
    with atheris.instrument_imports(include=["kop"]) if step == "interpreted" else nullcontext():
        from kop.records import COMPILED
        from tests.fuzz.table import TARGETS

    assert (step == "compiled") == COMPILED, f"The step {step!r} has the wrong build of kop on its path."
    clean = [Trial(TARGETS[name], step, float(seconds), Path(directory)).run() for name in names]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
