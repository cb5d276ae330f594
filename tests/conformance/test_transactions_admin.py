"""DescribeTransactions, ListTransactions, DescribeProducers, and the switch that turns transactions off."""

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import Record, batch, now_ms
from tests.support.client import only, unique_name
from tests.support.error_codes import Error
from tests.support.polling import eventually
from tests.support.transactional import Transactor


def listed(client, among, version=2, **filters):
    filters = {"producer_id_filters": [each.id for each in among]} | filters
    reply = client.call("ListTransactions", version, **filters)
    assert reply.error_code == Error.NONE
    return {each.transactional_id: (each.producer_id, each.transaction_state) for each in reply.transaction_states}


def describe_producers(client, name, partition=0):
    reply = client.call("DescribeProducers", 0, topics=[{"name": name, "partition_indexes": [partition]}])
    return only(only(reply.topics).partitions)


def transaction_version(client):
    reply = client.call("ApiVersions", 3, client_software_name="test", client_software_version="1")
    return {each.name: each.max_version_level for each in reply.finalized_features}.get("transaction.version")


def test_a_description_follows_a_transaction_through_its_life(client, group, transactor):
    def summary():
        found = transactor.describe()
        assert (found.error_code, found.transaction_timeout_ms) == (Error.NONE, transactor.timeout_ms)
        assert (found.producer_id, found.producer_epoch) == transactor.identity
        return found.transaction_state, {each.topic: sorted(each.partitions) for each in found.topics}

    topic, before_ms = client.create_topic(3), now_ms()
    assert (summary(), transactor.describe().transaction_start_time_ms) == (("Empty", {}), -1)
    for partition in (0, 2):
        transactor.write(topic, partition=partition)
    assert summary() == ("Ongoing", {topic.name: [0, 2]})
    assert before_ms <= transactor.describe().transaction_start_time_ms <= now_ms()
    transactor.hold_offset(group, topic, 1)
    assert summary()[1].keys() == {topic.name, "__consumer_offsets"}
    transactor.commit()
    assert summary() == ("CompleteCommit", {})


def test_each_id_of_a_description_has_its_own_error(client):
    wanted = {
        Transactor(client).start().name: Error.NONE,
        unique_name(): Error.TRANSACTIONAL_ID_NOT_FOUND,
        "": Error.INVALID_REQUEST,
    }
    reply = client.call("DescribeTransactions", 0, transactional_ids=list(wanted))
    assert {each.transactional_id: each.error_code for each in reply.transaction_states} == wanted


@every_version("ListTransactions")
def test_a_listing_is_filtered_by_producer_and_state(client, module_topic, version):
    idle, busy = both = [Transactor(client).start() for _ in range(2)]
    busy.write(module_topic)
    assert listed(client, both, version) == {idle.name: (idle.id, "Empty"), busy.name: (busy.id, "Ongoing")}
    assert listed(client, [], version).keys() >= {idle.name, busy.name}
    assert listed(client, [idle], version).keys() == {idle.name}
    assert listed(client, both, version, state_filters=["Ongoing", "Dead"]).keys() == {busy.name}
    reply = client.call("ListTransactions", version, state_filters=["ongoing", "PrepareEpochFence"])
    assert (reply.unknown_state_filters, reply.transaction_states) == (["ongoing"], [])


@every_version("ListTransactions", since=1)
def test_a_listing_is_filtered_by_duration(client, module_topic, version):
    busy = Transactor(client).start()
    busy.write(module_topic)
    assert listed(client, [busy], version, duration_filter=600_000) == {}
    assert eventually(lambda: listed(client, [busy], version, duration_filter=1)).keys() == {busy.name}


def test_a_listing_is_filtered_by_a_pattern_that_must_match_the_whole_id(client):
    one, _ = both = [Transactor(client, transactional_id=unique_name(prefix)).start() for prefix in ("one", "other")]
    assert listed(client, both, transactional_id_pattern="one-.*").keys() == {one.name}
    assert listed(client, both, transactional_id_pattern="one") == {}
    assert len(listed(client, both, transactional_id_pattern="")) == 2
    assert (
        client.call("ListTransactions", 2, transactional_id_pattern="(").error_code == Error.INVALID_REGULAR_EXPRESSION
    )


def test_a_partition_describes_its_producers_and_where_their_transactions_start(client, topic, transactor):
    def producers():
        return {each.producer_id: each for each in describe_producers(client, topic.name).active_producers}

    def summary(producer_id):
        found = producers()[producer_id]
        return found.producer_epoch, found.last_sequence, found.current_txn_start_offset

    assert producers() == {}
    idempotent, at = client.init_producer().producer_id, now_ms()
    client.append(topic, batch(), batch(producer=(idempotent, 0, 0)))
    transactor.write(topic, Record(timestamp=at), Record(timestamp=at + 1))
    assert producers().keys() == {idempotent, transactor.id}
    assert (summary(idempotent), summary(transactor.id)) == ((0, 0, -1), (0, 1, 2))
    assert (producers()[transactor.id].last_timestamp, producers()[transactor.id].coordinator_epoch) == (at + 1, -1)
    transactor.commit()
    assert summary(transactor.id) == ((1, -1, -1) if transactor.v2 else (0, 1, -1))
    assert producers()[transactor.id].coordinator_epoch >= 0


def test_describing_the_producers_of_no_partition_is_an_error(client, topic):
    assert describe_producers(client, topic.name, 1).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert describe_producers(client, unique_name()).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert describe_producers(client, "no spaces").error_code == Error.INVALID_TOPIC_EXCEPTION


def test_clients_are_told_to_use_transaction_version_2(client):
    assert transaction_version(client) == 2


@pytest.mark.ours
@pytest.mark.parametrize("switch", ["enableTransactionCoordinator", "kafkaTransactionCoordinatorEnabled"])
def test_with_transactions_off_they_are_refused_and_idempotence_still_works(own_broker, connect_to, group, switch):
    client = connect_to(own_broker({switch: False}))
    topic, transactor = client.create_topic(), Transactor(client, v2=True)
    assert transactor.init() == Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    transactor.id, transactor.epoch = client.init_producer().producer_id, 0
    refusals = [transactor.add_partition(topic), transactor.produce(topic), transactor.commit_offset(group, topic, 1)]
    assert {*refusals, transactor.end(True)} == {Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED}
    assert (transaction_version(client), listed(client, [])) == (None, {})
    assert client.append(topic, batch(producer=(*transactor.identity, 0))) == 0
