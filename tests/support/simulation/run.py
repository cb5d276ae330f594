"""One seed's run: several lives of a broker with faults, a last one in which they stop, and a final audit."""

import asyncio
import gc
import logging
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from enum import Enum
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from kop.broker.subscriptions.contract import SubscriptionType
from kop.config.settings import Settings
from kop.server import Server
from kop.system import System
from tests.support.simulation import clients, keyed_clients
from tests.support.simulation.database import SimulatedConnection
from tests.support.simulation.device import Device
from tests.support.simulation.disk import SimulatedDisk
from tests.support.simulation.faults import DISK_FAULTS, S3_FAULTS, Crash, Faults
from tests.support.simulation.history import History
from tests.support.simulation.keyed_history import KeyedHistory
from tests.support.simulation.life import Life, LogWatcher
from tests.support.simulation.loop import SteppedWorker, VirtualClock, VirtualLoop
from tests.support.simulation.probes import probing
from tests.support.simulation.pulsar_clients import PulsarProducer, Subscriber
from tests.support.simulation.s3 import SimulatedS3
from tests.support.simulation.tally import POWER_LOSS, START_ON_FULL_DISK, Tally

_DIRECTORY = Path("/simulated")
_LIVES = 6
_PATIENCE_S = 30


class Mode(Enum):
    JOURNAL = "journal"
    """Crashes and power losses lose nothing."""
    NO_JOURNAL = "no-journal"
    """Crashes of the process lose nothing."""
    NO_JOURNAL_POWER_LOSS = "no-journal-power-loss"
    """Power losses leave a prefix of each log."""


def mode_of(seed):
    return (Mode.JOURNAL, Mode.JOURNAL, Mode.NO_JOURNAL, Mode.JOURNAL, Mode.NO_JOURNAL_POWER_LOSS)[seed % 5]


def offloads(seed):
    """Whether ledgers move to an S3, which has faults of its own. Any 15 seeds in a row try each mode both ways."""
    return seed % 3 != 0


class SimulationError(AssertionError):
    def __init__(self, seed, problem, trace):
        self.summary = f"Seed {seed} failed in the mode {mode_of(seed).value}: {problem}"
        self.trace = trace
        advice = f"Replay it with `make simulate ARGS='--replay {seed}'`. Its last steps:"
        super().__init__("\n".join([self.summary, advice, *trace[-60:]]))


class Outcome(NamedTuple):
    trace: list[str]
    counts: Counter


def simulate(seed, disk_class=SimulatedDisk):
    """Raises SimulationError if the broker breaks a promise."""
    simulation = _Simulation(seed, disk_class)
    try:
        simulation.run()
    except Exception as error:
        raise SimulationError(seed, str(error) or repr(error), simulation.trace) from error
    return Outcome(simulation.trace, simulation.tally.counts)


class _Simulation:
    def __init__(self, seed, disk_class):
        self.trace = []
        self.tally = Tally()
        self._random = random = Random(seed)
        self._mode = mode = mode_of(seed)
        self._offloads = offloads(seed)
        self._disk_class = disk_class
        self._device = Device(sector_size=random.choice([64, 512]))
        self._database = sqlite3.connect(":memory:", isolation_level=None)
        self._now_s = 0.0
        retention_ms = random.choice([None, 1500])
        self._history = History(retention_ms)
        self._settings = Settings(
            web_service_port=None,
            data_directory=_DIRECTORY,
            messaging_protocols=(),
            journal_sync_data=mode is Mode.JOURNAL,
            managed_ledger_max_entries_per_ledger=random.choice([3, 12, 60]),
            managed_ledger_min_ledger_rollover_time_minutes=0,
            managed_ledger_cache_size_mb=random.choice([0, 1]),
            default_retention_time_in_minutes=-1 if retention_ms is None else retention_ms / 60_000,
            retention_check_interval_in_seconds=0.3,
            offsets_topic_num_partitions=2,
        )
        self._s3 = SimulatedS3()
        if self._offloads:
            self._settings = _with_offload(self._settings, random)
        places = [(clients.KEPT, 0), (clients.KEPT, 0), (clients.KEPT, 1), (clients.KEPT, 2), (clients.PASSING, 1)]
        self._producers = [clients.Producer(*place) for place in places]
        self._producers += [PulsarProducer(*place) for place in places[1:3] + places[4:]]
        self._keyed = KeyedHistory(self._history.violations)
        # A transaction spans logs, and in this mode each log loses a suffix of its own.
        self._has_keyed_clients = mode is not Mode.NO_JOURNAL_POWER_LOSS
        keyed_writers = keyed_clients.writers(self._keyed) if self._has_keyed_clients else []
        # So does a cursor, whose acknowledgements would name offsets that are given out again.
        kinds = (SubscriptionType.EXCLUSIVE, SubscriptionType.SHARED) if self._has_keyed_clients else ()
        self._subscribers = [Subscriber(index, kind) for index, kind in enumerate(kinds)]
        self._writers = [*self._producers, *map(clients.Committer, clients.GROUPS), *self._subscribers, *keyed_writers]

    def run(self):
        with closing(self._database), self._environment():
            for _ in range(_LIVES):
                self._live(faults := self._draw_faults(), self._serve_for_a_while)
                if self._mode is not Mode.NO_JOURNAL and self._random.random() < 0.7:
                    self._lose_power(faults.interrupted, loses_writes=self._mode is Mode.NO_JOURNAL_POWER_LOSS)
            self._live(self._no_faults(), self._heal_without_a_restart)
            # Nothing is lost after a clean stop, in any mode.
            self._lose_power((), loses_writes=False)
            self._live(self._no_faults(), self._audit_and_stop)
            self._history.check_order()
            assert not self._history.violations, self._history.violations[0]

    def _environment(self):
        """Seeds ids and salts, and shrinks intervals so that a few seconds of a few records reach them all."""
        random = self._random
        stack = ExitStack()
        for name, value in {
            "os.urandom": Random(random.random()).randbytes,
            "kop.ledger.local.store.CHECKPOINT_INTERVAL_MS": random.choice([200, 700, 60_000]),
            "kop.partition.snapshots.SNAPSHOT_BYTES": random.choice([2000, 20_000]),
            "kop.partition.snapshots.SNAPSHOT_INTERVAL_MS": random.choice([300, 60_000]),
            "kop.ledger.open_ledger._QUICK_TO_SEAL_BYTES": random.choice([0, 2**20]),
            "kop.ledger.index.INDEX_INTERVAL": 1000,
            "kop.partition.compaction.MAX_KEY_MAP_BYTES": random.choice([700, 2**20]),
            "kop.partition.compaction._READ_SIZE": random.choice([500, 2**16]),
        }.items():
            stack.enter_context(patch(name, value))
        stack.enter_context(self._s3.installed())
        stack.enter_context(probing(self.tally))
        gc.disable()  # Finalizers must run at the same moments in a replay, so `_live` does the collecting.
        stack.callback(gc.enable)
        logger = logging.getLogger("kop")
        stack.enter_context(patch.multiple(logger, handlers=[LogWatcher(self.trace, self._history)], propagate=False))
        return stack

    def _no_faults(self):
        return Faults(Random(self._random.random()), self.trace, self.tally)

    def _draw_faults(self):
        faults = self._no_faults()
        # Evenly over the orders of magnitude, so that many crashes fall in recovery.
        faults.steps_until_crash = int(2 ** self._random.uniform(3, 11.5))
        faults.rates = self._draw_rates(self._random)
        return faults

    def _draw_rates(self, random):
        kinds = random.sample(DISK_FAULTS, random.choice([0, 2, 4]))
        kinds += random.sample(
            ["sync", "write", "no-room"], random.choice([0, 1, 2])
        )  # They have the most ways to go wrong.
        if self._offloads:
            kinds += random.sample(S3_FAULTS, random.choice([0, 1, 3]))
        rates = {kind: random.choice([0.005, 0.05]) for kind in kinds}
        if self._settings.journal_sync_data and "sync" in rates:  # Without a journal, the page cache has the only copy.
            rates["evict"] = 0.3
        return rates

    def _lose_power(self, interrupted, *, loses_writes):
        self.trace.append("power loss")
        for fault in [POWER_LOSS, *self._device.lose_power(self._random)]:
            self.tally.struck(fault, interrupted)
        if loses_writes:
            self._history.may_have_lost_a_suffix = True
            for producer in self._producers:
                producer.start_afresh()

    def _live(self, faults, script):
        """Runs one process until its script ends or it crashes."""
        gc.collect(1)
        settings = replace(self._settings, entry_format=self._random.choice(["kafka", "pulsar"]))
        self.trace.append(f"start with entryFormat={settings.entry_format}")
        violations = self._history.violations
        loop = VirtualLoop(self._now_s)
        loop.set_exception_handler(lambda _, context: violations.append(f"an error escaped: {context}"))
        self._s3.faults = faults
        disk = self._disk_class(self._device, faults)
        system = System(
            VirtualClock(loop),
            disk,
            lambda _name, threads: SteppedWorker(faults, threads),
            lambda _path: SimulatedConnection(self._database, faults),
        )
        life = Life(Server(settings, system), faults, self._history)
        try:
            with suppress(Crash):
                loop.run_until_complete(asyncio.wait_for(script(life), 3 * _PATIENCE_S))
                self._history.expect(not disk.open_files, f"files were left open: {disk.open_files}")
                gc.collect(0)  # A failure that nobody awaited is reported when its future is freed.
        finally:
            self.tally.observe = set
            found, steps = violations + disk.violations, len(self.trace)
            self._now_s = loop.time() + self._random.random()
            faults.has_crashed = True
            loop.discard()
            self._database.rollback()
            del violations[:], self.trace[steps:]  # What a dead process says as it is unwound reaches nobody.
            assert not found, found[0]

    async def _serve_for_a_while(self, life):
        faults = life.faults
        if faults.random.random() < 0.1:
            faults.is_low_on_room = faults.is_full = True
            self.tally.struck(START_ON_FULL_DISK)
            asyncio.get_running_loop().call_later(faults.random.expovariate(20), faults.make_room)
        rates = faults.rates
        if faults.random.random() < 0.5:  # Or the lives with the most faults would seldom get past start-up.
            faults.rates = {}
        if await life.start():
            faults.rates = rates
            life.spawn(self._work(life))
            life.spawn(_fill_the_disk_at_times(life.session, life.faults))
            await asyncio.sleep(life.faults.random.uniform(0.2, 2))
        await life.stop()

    async def _heal_without_a_restart(self, life):
        assert await life.start(), "the broker does not start"
        life.faults.rates = self._draw_rates(life.faults.random)
        life.spawn(self._work(life))
        filling = life.spawn(_fill_the_disk_at_times(life.session, life.faults))
        await asyncio.sleep(1)
        filling.cancel()
        life.faults.stop()
        goals = {writer: writer.acknowledged + 3 for writer in self._writers}
        await _until(
            lambda: not life.still_short_of(goals),
            lambda: (
                f"no progress after the faults stopped: {[type(each).__name__ for each in life.still_short_of(goals)]}"
            ),
        )
        await life.end_clients()
        if self._has_keyed_clients:
            await keyed_clients.audit(life.session, self._keyed)
        await _until(lambda: not self._leaks(life), lambda: f"files leaked or are missing: {self._leaks(life)}")
        await life.stop()

    async def _audit_and_stop(self, life):
        assert await life.start(), "the broker does not start"
        await clients.audit(life.session)
        if self._has_keyed_clients:
            await keyed_clients.audit(life.session, self._keyed)
        for subscriber in self._subscribers:
            await subscriber.audit(life.session)
        await life.stop()
        journals = self._device.directories[f"{_DIRECTORY}/journal"].files
        assert len(journals) <= 1, f"journal files leaked: {list(journals)}"

    async def _work(self, life):
        session = life.session
        if self._history.may_have_lost_a_suffix:
            await clients.audit(session)  # It learns where the logs end, so nobody may write before it has.
        else:
            life.spawn(clients.audit(session))
        life.spawn(clients.manage_topics(session))
        life.spawn(clients.follow_logs(session))
        life.spawn(clients.follow_catalog(session, _DIRECTORY, SimulatedDisk(self._device, Faults())))
        if self._has_keyed_clients:
            life.spawn(keyed_clients.keep_reading(session, self._keyed))
        life.writers = {writer: life.spawn(writer.run(session)) for writer in self._writers}

    def _leaks(self, life):
        partitions = life.server.service.topics.partitions()
        if refusals := [partition.error for partition in partitions if partition.error]:
            return refusals
        ledgers = [ledger for partition in partitions for ledger in partition.log.chain.ledgers]
        in_use = {f"{ledger.ledger_id:012d}" for ledger in ledgers if ledger.has_first_copy}
        names = self._device.directories[f"{_DIRECTORY}/ledgers"].files
        leaked = [name for name in names if name.partition(".")[0] not in in_use]
        copies = {ledger.offloaded.prefix for ledger in ledgers if ledger.offloaded}
        leaked += sorted(copies ^ {key.rpartition("/")[0] for key in self._s3.objects})
        return leaked + [stem for stem in in_use if f"{stem}.ledger" not in names]


def _with_offload(settings, random):
    return replace(
        settings,
        managed_ledger_offload_driver="aws-s3",
        s3_managed_ledger_offload_bucket="simulated",
        managed_ledger_offload_auto_trigger_size_threshold_bytes=random.choice([0, 3000]),
        managed_ledger_offload_deletion_lag_ms=random.choice([0, 0, 500]),
        s3_managed_ledger_offload_max_block_size_in_bytes=random.choice([1500, 2**20]),
        s3_managed_ledger_offload_read_buffer_size_in_bytes=random.choice([1024, 2**20]),
    )


async def _fill_the_disk_at_times(session, faults):
    while True:
        await session.pause(2000)
        faults.is_low_on_room, faults.is_full = faults.random.choice([(True, False), (False, True), (True, True)])
        faults.trace.append("the disk fills")
        await session.pause(150)
        faults.make_room()


async def _until(holds, describe):
    for _ in range(_PATIENCE_S * 10):
        if holds():
            return
        await asyncio.sleep(0.1)
    raise AssertionError(describe())
