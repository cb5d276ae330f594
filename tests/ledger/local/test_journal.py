"""Groups whose tables pass their checksum, but which kop would not have written."""

import pytest

from kop.errors import DamageError
from kop.ledger.local.journal import SLICE, Journal
from kop.system.disk import Disk


def written(directory, disk, *row):
    journal = Journal(directory, disk)
    journal.directory.mkdir()
    journal.commit(SLICE.pack(*row), [bytes(20)])
    journal.start_file()
    journal.close()
    return journal


@pytest.mark.parametrize("row", [(2**63, 0, 20), (1, 2**63, 20)])
def test_a_place_that_no_ledger_has_is_damage(tmp_path, row):
    with pytest.raises(DamageError, match="is damaged at position 18"):
        list(written(tmp_path, Disk(), *row).replay())


def test_no_more_is_read_than_the_file_can_hold(tmp_path):
    class Watched(Disk):
        def read(self, file, position, size):
            assert size <= self.size(file)
            return super().read(file, position, size)

    assert list(written(tmp_path, Watched(), 1, 0, 2**32 - 1).replay()) == []
