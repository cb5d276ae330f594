"""The broker on a simulated disk: a share of what `make simulate` runs, and proof that its checker notices loss."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from kop.coordinator.transactions.markers import MarkerWriter
from kop.ledger.acknowledged import Acknowledged
from kop.ledger.catalog import AbortedBatches
from kop.ledger.offload.mover import Mover
from kop.ledger.offload.sweeper import Sweeper
from kop.partition.compaction import Compactor
from kop.partition.deduplication import Interruptions, Senders
from tests.support.simulation.disk import SimulatedDisk
from tests.support.simulation.run import Mode, SimulationError, mode_of, offloads, simulate
from tests.support.simulation.tally import FAULTS, OPERATIONS, OTHER_FAULTS

SEEDS_TO_NOTICE = [seed for seed in range(300) if mode_of(seed) is Mode.JOURNAL]


def test_the_broker_keeps_its_promises_through_every_operation_and_fault():
    counts = sum((simulate(seed).counts for seed in range(15)), Counter())
    assert [name for name in OPERATIONS + FAULTS + OTHER_FAULTS if not counts[name]] == []


def test_a_seed_replays_exactly_in_another_process():
    replay = subprocess.run(
        [sys.executable, "-m", "tests.support.simulation", "--replay", "1"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert replay.stdout.splitlines() == simulate(1).trace


def assert_noticed(symptom, seeds=SEEDS_TO_NOTICE, disk_class=SimulatedDisk):
    """A seed that trips over the fault in some other way proves nothing about this check, so the search goes on."""
    others = []
    for seed in seeds:
        try:
            simulate(seed, disk_class)
        except SimulationError as error:
            if re.search(symptom, error.summary):
                return
            others.append(error.summary)
    pytest.fail(f"No seed showed {symptom!r}. Other failures: {others[:3]}")


def without_syncs_of(suffix):
    class CarelessDisk(SimulatedDisk):
        def sync(self, file):
            if not self.open_files[file][0].endswith(suffix):
                super().sync(file)

    return CarelessDisk


def without_syncs_of_directory(name):
    class CarelessDisk(SimulatedDisk):
        def sync_directory(self, path):
            if path.name != name:
                super().sync_directory(path)

    return CarelessDisk


@pytest.mark.parametrize(
    ("disk_class", "symptom"),
    [
        pytest.param(without_syncs_of(".journal"), "lost|damage", id="journal"),
        pytest.param(without_syncs_of(".ledger"), "damage", id="ledger"),
        pytest.param(without_syncs_of_directory("journal"), "is missing", id="journal-directory"),
        pytest.param(without_syncs_of_directory("ledgers"), "damage", id="ledger-directory"),
    ],
)
def test_the_simulation_fails_when_a_sync_is_removed(disk_class, symptom):
    assert_noticed(symptom, disk_class=disk_class)


def newest_first(groups):
    return lambda compactor, ledgers: reversed(list(groups(compactor, ledgers)))


def skipping_one_partition(write):
    return lambda markers, name, producer, commit, where: write(markers, name, producer, commit, sorted(where)[1:])


def aborting_everything(write):
    return lambda markers, name, producer, _commit, where: write(markers, name, producer, False, where)


@pytest.mark.parametrize(
    ("owner", "name", "break_it"),
    [
        pytest.param(AbortedBatches, "cover", lambda _: lambda *_: False, id="aborts-ignored"),
        pytest.param(Compactor, "_groups", newest_first, id="newest-first", marks=pytest.mark.long),
        pytest.param(MarkerWriter, "write", aborting_everything, id="commits-aborted"),
        pytest.param(MarkerWriter, "write", skipping_one_partition, id="marker-skipped"),
    ],
)
def test_the_simulation_fails_when_compaction_or_a_transaction_is_broken(monkeypatch, owner, name, break_it):
    monkeypatch.setattr(owner, name, break_it(getattr(owner, name)))
    assert_noticed("an open or aborted|lost|resurrected|unfinished")


def acknowledging_the_gap(add):
    return lambda acked, _first, end: add(acked, 0, end)


@pytest.mark.parametrize(
    ("owner", "name", "broken", "symptom"),
    [
        pytest.param(Senders, "has_stored", lambda *_: False, "duplicated", id="no-deduplication"),
        pytest.param(
            Interruptions,
            "admit",
            lambda *_: True,
            "lost|follows sequence",
            id="failed-send-overtaken",
            marks=pytest.mark.long,
        ),
        pytest.param(Acknowledged, "add", acknowledging_the_gap(Acknowledged.add), "lost", id="gap-acknowledged"),
    ],
)
def test_the_simulation_fails_when_deduplication_or_a_cursor_is_broken(monkeypatch, owner, name, broken, symptom):
    monkeypatch.setattr(owner, name, broken)
    assert_noticed(symptom)


async def doing_nothing(*_):
    pass


def writing_zeros(put):
    return lambda mover, managed, ledger, copy, key, data: put(mover, managed, ledger, copy, key, bytes(len(data)))


@pytest.mark.parametrize(
    ("owner", "name", "broken", "symptom"),
    [
        pytest.param(Sweeper, "sweep", doing_nothing, "leaked", id="nothing-swept"),
        pytest.param(Mover, "_put", writing_zeros(Mover._put), "damage", id="zeros-uploaded"),
    ],
)
def test_the_simulation_fails_when_offload_is_broken(monkeypatch, owner, name, broken, symptom):
    monkeypatch.setattr(owner, name, broken)
    assert_noticed(symptom, filter(offloads, SEEDS_TO_NOTICE))
