import pytest

from tests.support.group_client import GroupClient
from tests.support.kop_process import KopProcess


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with KopProcess(tmp_path_factory.mktemp("kop")) as started:
        yield started


@pytest.fixture
def client(broker):
    with GroupClient(broker.port) as connected:
        yield connected
