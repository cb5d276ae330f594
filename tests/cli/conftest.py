import pytest

from kop import Broker
from tests.cli.running import Kop
from tests.support.group_client import GroupClient


@pytest.fixture(scope="module")
def shared_broker():
    with Broker() as broker:
        yield broker


@pytest.fixture
def kop(shared_broker):
    return Kop("--bootstrap-server", shared_broker.bootstrap_servers)


@pytest.fixture
def client(shared_broker):
    with GroupClient(int(shared_broker.bootstrap_servers.rpartition(":")[2])) as client:
        client.wait_for_coordinator()
        yield client
