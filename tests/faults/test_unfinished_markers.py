"""A commit is decided, and one of its partitions cannot take the marker."""

import pytest

import kop
from kop.broker.service import BrokerService
from kop.errors import StorageError
from tests.support.error_codes import Error
from tests.support.group_client import GroupClient
from tests.support.polling import eventually
from tests.support.transactional import Transactor, committed_values, stable_offset


@pytest.mark.parametrize("restarts", [False, True])
def test_the_commit_reaches_the_partition_once_it_can(monkeypatch, restarts):
    owned_partition, failing = BrokerService.owned_partition, set()

    def find_or_fail(service, topic, index):
        if topic.id in failing:
            raise StorageError("Injected.")
        return owned_partition(service, topic, index)

    def connect():
        return GroupClient(int(broker.bootstrap_servers.rpartition(":")[2]))

    monkeypatch.setattr(BrokerService, "owned_partition", find_or_fail)
    monkeypatch.setattr("kop.coordinator.transactions.machine.MARKER_PATIENCE_MS", 50)
    with kop.Broker() as broker:
        with connect() as client:
            topics = stuck, healthy = client.create_topic(), client.create_topic()
            transactor = Transactor(client).start()
            for topic in topics:
                transactor.write(topic, b"value")
            transactor.hold_offset("group", stuck, 7)
            failing.add(stuck.id)
            assert transactor.end(True) == Error.NONE
            assert transactor.add_partition(stuck) == Error.CONCURRENT_TRANSACTIONS
            eventually(lambda: stable_offset(client, healthy) == 2)
            assert transactor.describe().transaction_state == "PrepareCommit"
        if restarts:
            broker.stop()
        failing.clear()
        if restarts:
            broker.start()

        with connect() as transactor.client:
            transactor.wait_for("CompleteCommit")
            assert [committed_values(transactor.client, topic) for topic in topics] == [[b"value"]] * 2
            assert transactor.client.committed("group", stuck).committed_offset == 7
