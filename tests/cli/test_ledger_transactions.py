"""A repair that loses a transaction's marker changes the outcome of no transaction."""

import kop
from tests.cli.running import Kop
from tests.support.error_codes import Error
from tests.support.group_client import GroupClient
from tests.support.transactional import Transactor, committed_values


def connect(broker):
    return GroupClient(broker.listeners["kafka"][0].port)


def lose_marker(directory, topic, kind):
    run = Kop("--data-directory", directory)
    marker = next(entry for entry in run("ledger", "dump", topic, "--json").json_lines if entry["kind"] == kind)
    with (directory / "ledgers" / f"{marker['ledger']:012d}.ledger").open("r+b") as file:
        file.seek(marker["position"] + 60)
        file.write(b"\xde\xad\xbe\xef")
    run("ledger", "repair", "--yes")


def test_commits_after_a_lost_abort_marker_stay_visible(tmp_path):
    with kop.Broker(data_directory=tmp_path) as broker, connect(broker) as client:
        topic, producer = client.create_topic(), Transactor(client).start()
        producer.write(topic, b"aborted")
        producer.abort()
        producer.write(topic, b"committed")
        producer.commit()
    lose_marker(tmp_path, topic.name, "abort")
    with kop.Broker(data_directory=tmp_path) as broker, connect(broker) as client:
        assert committed_values(client, topic) == [b"committed"]


def test_a_lost_marker_does_not_leave_a_groups_offset_unstable(tmp_path):
    with kop.Broker(data_directory=tmp_path) as broker, connect(broker) as client:
        topic, producer = client.create_topic(), Transactor(client).start()
        producer.hold_offset("g", topic, 5)
        producer.commit()
    lose_marker(tmp_path, "__consumer_offsets", "commit")
    with kop.Broker(data_directory=tmp_path) as broker, connect(broker) as client:
        asked = [{"name": topic.name, "partition_indexes": [0]}]
        (result,) = client.call("OffsetFetch", 7, group_id="g", topics=asked, require_stable=True).topics[0].partitions
        assert (result.error_code, result.committed_offset) == (Error.NONE, -1)
