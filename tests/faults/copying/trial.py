"""Feeds the copiers, harms them, and has their history judged."""

import random
import signal
from contextlib import closing, contextmanager

from tests.faults.copying.checker import History, Input, check
from tests.faults.copying.copier import GROUP, SINK_PARTITIONS
from tests.faults.copying.fleet import NAMES, Fleet
from tests.faults.copying.reader import Reader
from tests.support.batches import batch
from tests.support.polling import eventually
from tests.support.transactional import stable_offset

SOURCE_PARTITIONS = 2
BACKLOG = 100
UNFINISHED = ["Ongoing", "PrepareCommit", "PrepareAbort"]


@contextmanager
def paused(send_signal):
    send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        send_signal(signal.SIGCONT)


class Trial:
    """A subclass adds the faults of its brokers."""

    patience_s = 60
    interval_s = 0.025
    copier_timeout_s = 2
    """Of its session, and of its transactions."""

    def __init__(self, client, servers, seed, directory, cleanup):
        self.random = random.Random(seed)
        self.fed = [0] * SOURCE_PARTITIONS
        self.client = client
        cleanup.callback(lambda: self.client.close())
        self.source, self.sink = self.client.create_topic(SOURCE_PARTITIONS), self.client.create_topic(SINK_PARTITIONS)
        self.feeder_id = self.client.init_producer().producer_id
        self.fleet = Fleet(directory, servers, self.source.name, self.sink.name, self.copier_timeout_s)
        cleanup.callback(self.fleet.close)
        self.new_reader = lambda name, *how: cleanup.enter_context(
            closing(Reader(directory / f"{name}.reads", servers, self.sink.name, *how))
        )
        self.live_reader = self.new_reader("live")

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
                    records = batch(*numbers, producer=(self.feeder_id, 0, start))
                    assert self.client.append(self.source, records, partition=partition) == start
                    self.fed[partition] += BACKLOG
            return condition()

        eventually(turn, timeout_s=self.patience_s, interval_s=self.interval_s)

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

    def judge(self, ends):
        assert check(self.history(ends, live=self.live_reader, afterwards=self.new_reader("afterwards"))) == {}
        # The run did leave aborted records in the log, and the checker does notice a reader that is shown them.
        careless = self.new_reader("careless", "read_uncommitted")
        assert {"aborted", "duplicated"} <= check(self.history(ends, careless=careless)).keys()
