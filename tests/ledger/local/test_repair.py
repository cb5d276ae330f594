from pathlib import Path
from random import Random

import pytest

from kop.errors import StorageError
from kop.ledger.frames import make_frame
from kop.ledger.local.files import LEDGER_HEADER_SIZE, LedgerFiles
from kop.ledger.local.journal import Journal
from kop.ledger.local.repair import Repair
from tests.support.simulation.device import Device
from tests.support.simulation.disk import SimulatedDisk
from tests.support.simulation.faults import Faults

DIRECTORY = Path("/simulated")


def test_a_repaired_tail_is_durable_though_an_earlier_process_failed_to_sync_it():
    device, faults = Device(sector_size=64), Faults()
    disk = SimulatedDisk(device, faults)
    files, journal = LedgerFiles(DIRECTORY, disk), Journal(DIRECTORY, disk)
    for directory in (files.directory, journal.directory):
        disk.make_directory(directory)
    frame = make_frame(7, 0, b"", memoryview(b"." * 5000))
    files.create(7)
    with disk.opened(files.path(7), write=True) as file:
        disk.write(file, LEDGER_HEADER_SIZE, [frame])
    faults.rates = {"sync": 1}
    with pytest.raises(StorageError):
        files.sync(7)
    faults.stop()

    assert Repair(files, journal, disk).repair_tails({7: 0}) == {7: len(frame)}
    device.lose_power(Random(0))

    assert files.read(7, len(frame), 0, len(frame), True) == frame
