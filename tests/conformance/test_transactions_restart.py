"""Transactions that a stop or a kill of the broker cuts through."""

from copy import copy

import pytest

from tests.conformance.test_transactions_offsets import UNSTABLE, stable
from tests.support.batches import batch
from tests.support.error_codes import Error
from tests.support.transactional import Transactor, committed_values, stable_offset


@pytest.mark.parametrize(("ending", "v2"), [("stop", False), ("kill", False), ("kill", True)])
def test_transactions_carry_on_from_where_a_restart_found_them(own_broker, connect_to, group, ending, v2):
    broker = own_broker()
    client = connect_to(broker)
    client.wait_for_coordinator()
    topic = client.create_topic(3)
    aborted, decided, unfinished, replaced = (Transactor(client, v2).start() for _ in range(4))
    Transactor(client, v2, replaced.name).start()
    aborted.write(topic, b"aborted")
    aborted.hold_offset(group, topic, 1, partition=1)
    aborted.abort()
    decided.write(topic, b"decided")
    decided.hold_offset(group, topic, 2, partition=2)
    unfinished.write(topic, b"before")
    unfinished.hold_offset(group, topic, 3)
    copy(decided).commit()  # As if the reply were lost.

    getattr(broker, ending)()
    client = connect_to(broker.start())
    client.wait_for_leaders(topic, 3)
    client.wait_for_coordinator()
    for each in (decided, unfinished, replaced):
        each.client = client

    decided.wait_for("CompleteCommit")
    assert decided.end(True) == Error.NONE
    assert replaced.end(True) == Error.PRODUCER_FENCED
    assert (stable_offset(client, topic), committed_values(client, topic)) == (3, [b"decided"])
    assert [stable(client, group, topic, at) for at in range(3)] == [UNSTABLE, (Error.NONE, -1), (Error.NONE, 2)]

    assert unfinished.produce(topic, b"before", sequence=0) == Error.NONE
    unfinished.write(topic, b"after")
    unfinished.write(topic, b"elsewhere", partition=1)
    unfinished.commit()
    assert committed_values(client, topic) == [b"decided", b"before", b"after"]
    assert committed_values(client, topic, partition=1) == [b"elsewhere"]
    assert stable(client, group, topic) == (Error.NONE, 3)


@pytest.mark.ours  # After a kill, one-node Kafka reports this abort as complete and still holds readers up.
def test_a_transaction_that_is_abandoned_in_a_crash_times_out(own_broker, connect_to):
    broker = own_broker()
    client = connect_to(broker)
    topic, abandoned = client.create_topic(), Transactor(client, timeout_ms=1000).start()
    abandoned.write(topic, b"abandoned")
    client.append(topic, batch(b"behind it"))
    broker.kill()
    client = abandoned.client = connect_to(broker.start())
    abandoned.wait_for("CompleteAbort")
    assert committed_values(client, topic) == [b"behind it"]
