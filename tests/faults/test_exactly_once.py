"""Transactional copiers run while they and the broker are killed and paused.

Each of KOP_COPY_ROUNDS rounds brings every fault once, in an order that KOP_COPY_SEED fixes.
"""

import os
import random
import signal
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest

from tests.faults.copying.checker import History, Input, check
from tests.faults.copying.copier import GROUP, SINK_PARTITIONS
from tests.faults.copying.fleet import NAMES, Fleet, Reader
from tests.support.batches import batch
from tests.support.core import ledgers_of
from tests.support.group_client import GroupClient
from tests.support.kop_process import KopProcess
from tests.support.polling import eventually
from tests.support.transactional import stable_offset

ROUNDS = int(os.environ.get("KOP_COPY_ROUNDS", "1"))
SEED = int(os.environ.get("KOP_COPY_SEED", random.randrange(2**32)))
SETTINGS = {"groupInitialRebalanceDelayMs": 0, "groupMinSessionTimeoutMs": 100, **ledgers_of(100)}
SOURCE_PARTITIONS = 2
BACKLOG = 100
UNFINISHED = ["Ongoing", "PrepareCommit", "PrepareAbort"]
LONGER_THAN_ANY_TIMEOUT_S = 2.5


@contextmanager
def paused(send_signal):
    send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        send_signal(signal.SIGCONT)


class Trial:
    def __init__(self, broker, directory, cleanup):
        self.broker = broker
        self.random = random.Random(SEED)
        self.fed = [0] * SOURCE_PARTITIONS
        self.client = GroupClient(broker.port)
        cleanup.callback(lambda: self.client.close())
        self.source, self.sink = self.client.create_topic(SOURCE_PARTITIONS), self.client.create_topic(SINK_PARTITIONS)
        self.fleet = Fleet(directory, broker.bootstrap_servers, self.source.name, self.sink.name)
        cleanup.callback(self.fleet.close)
        self.new_reader = lambda *how: cleanup.enter_context(
            closing(Reader(broker.bootstrap_servers, self.sink.name, *how))
        )
        self.live_reader = self.new_reader()

    def kill_broker(self):
        self.broker.kill()
        self.broker.start()
        self.client.close()
        self.client = GroupClient(self.broker.port)
        self.client.wait_for_coordinator()

    def pause_broker(self):
        with paused(partial(os.kill, self.broker.pid)):
            time.sleep(LONGER_THAN_ANY_TIMEOUT_S)  # This is the fault, not a wait for something.

    def kill_copier(self):
        victim = self.fleet.current[self.random.choice(NAMES)]
        victim.kill()
        victim.wait()

    def pause_copier_until_its_partitions_move(self):
        victim = self.fleet.current[self.random.choice(NAMES)]
        with paused(victim.send_signal):
            # It may have given up by itself just before the pause.
            self.run_until(lambda: self.member_count() < len(NAMES) or victim.poll() is not None)
            self.make_progress()

    def pause_copier_until_it_is_replaced(self):
        name = self.random.choice(NAMES)
        with paused(self.fleet.current[name].send_signal):
            known = {attempt.partition(".")[0] for attempt in self.fleet.attempts()}
            self.fleet.launch(name)
            self.run_until(
                lambda: any(each[0] == name and each.partition(".")[0] not in known for each in self.fleet.attempts())
            )

    def make_progress(self):
        goal = self.fleet.commits() + self.random.randint(10, 30)
        self.run_until(lambda: self.fleet.commits() >= goal)

    def recover(self):
        self.run_until(lambda: self.member_count() == len(NAMES))
        self.make_progress()

    def run_until(self, condition, feeding=True):
        def turn():
            self.fleet.supervise()
            self.live_reader.poll()
            for partition, copied in enumerate(self.copied() if feeding else ()):
                if (start := self.fed[partition]) - copied < BACKLOG:
                    numbers = [b"%d" % number for number in range(start, start + BACKLOG)]
                    self.client.append(self.source, batch(*numbers), partition=partition)
                    self.fed[partition] += BACKLOG
            return condition()

        eventually(turn, timeout_s=60)

    def member_count(self):
        return len(self.client.describe_group(GROUP).members)

    def copied(self):
        committed = self.client.all_committed(GROUP)
        return [committed.get((self.source.name, partition), 0) for partition in range(SOURCE_PARTITIONS)]

    def finish(self):
        """Lets the copiers catch up, and their last transactions end. Returns where the copy then ends."""
        self.run_until(lambda: self.copied() == self.fed, feeding=False)
        self.fleet.kill()
        eventually(lambda: not self.client.call("ListTransactions", 0, state_filters=UNFINISHED).transaction_states)
        ends = {index: self.client.offset_range(self.sink, index)[1] for index in range(SINK_PARTITIONS)}
        assert {index: stable_offset(self.client, self.sink, index) for index in ends} == ends
        return ends

    def history(self, ends, **readers):
        for reader in readers.values():
            eventually(reader.poll, lambda reached: reached == ends)
        inputs = {Input(partition, number) for partition, count in enumerate(self.fed) for number in range(count)}
        return History(inputs, self.fleet.attempts(), {name: reader.reads for name, reader in readers.items()})


FAULTS = [
    Trial.kill_broker,
    Trial.kill_broker,
    Trial.pause_broker,
    Trial.kill_copier,
    Trial.pause_copier_until_its_partitions_move,
    Trial.pause_copier_until_it_is_replaced,
]


@pytest.mark.timeout(120 + 60 * ROUNDS)
def test_no_read_is_lost_duplicated_reordered_aborted_or_torn(tmp_path):
    print(f"KOP_COPY_SEED={SEED}; the copiers' diaries and logs are in {tmp_path}")
    with KopProcess(tmp_path / "broker", SETTINGS) as broker, ExitStack() as cleanup:
        trial = Trial(broker, tmp_path, cleanup)
        trial.recover()
        for _ in range(ROUNDS):
            for fault in trial.random.sample(FAULTS, len(FAULTS)):
                print(fault.__name__)
                fault(trial)
                trial.recover()
        ends = trial.finish()
        trial.kill_broker()

        assert check(trial.history(ends, live=trial.live_reader, afterwards=trial.new_reader())) == {}
        assert "Traceback" not in broker.log
        # The run did leave aborted records in the log, and the checker does notice a reader that is shown them.
        careless = trial.new_reader("read_uncommitted")
        assert {"aborted", "duplicated"} <= check(trial.history(ends, careless=careless)).keys()
