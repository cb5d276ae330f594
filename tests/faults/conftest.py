import pytest

from tests.faults.rig import Rig


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path / "data")
    yield rig
    rig.close()
    assert rig.disk.resynced_after_failure == []
