"""Logs that only a cleaner, a crash or a fault would leave."""

import pytest
from pulsar import MessageId

import kop
from kop.partition import copying
from kop.protocol.kafka.links import follower
from tests.cli.running import Kop
from tests.protocol.kafka.links.conftest import connect
from tests.protocol.kafka.links.scripted import ScriptedSource, in_transaction, marker
from tests.support.admin import own_settings
from tests.support.batches import CONTROL, TRANSACTIONAL, Record, batch, now_ms, read_batches, wrap
from tests.support.client import unique_name
from tests.support.links import whole_log
from tests.support.metrics import scrape
from tests.support.polling import eventually
from tests.support.pulsar import official_client, take_values
from tests.support.transactional import aborted_in, committed_values, fetch_committed, stable_offset

COMPACT = {"cleanup.policy": "compact"}


@pytest.fixture
def script():
    with ScriptedSource() as source:
        yield source


@pytest.fixture
def follow(script, new_link):
    return lambda **fields: new_link(".*", source=script.address, **fields)


def values(client, topic):
    return {offset: record.value for offset, record in whole_log(client, topic).items()}


def sparse(offset, span, **by_delta):
    records = [Record(value, b"k" + name.encode(), offset_delta=int(name[1:])) for name, value in by_delta.items()]
    return batch(*records, base_offset=offset, last_offset_delta=span - 1, codec="gzip")


@pytest.mark.parametrize("entry_format", ["kafka", "pulsar"])
def test_records_keep_their_offsets_across_every_kind_of_gap_and_a_restart(script, follow, entry_format):
    start, far = 2**40 + 2, 2**40 + 2**33
    script.settings = COMPACT
    script.hold(
        sparse(start - 2, 4, d0=b"deleted", d3=b"a"),
        sparse(start + 10, 5, d1=b"b", d3=b"c"),
        wrap(b"", count=0, base_offset=start + 20, last_offset_delta=9, flags=TRANSACTIONAL, producer=(5, 0, 0)),
        sparse(far, 1, d0=b"d"),
        in_transaction(far + 1, 5, Record(b"aborted", b"k")),
        marker(far + 5, 5, commit=False),
        start=start,
        end=far + 100,
    )
    expected = {start + 1: b"a", start + 11: b"b", start + 13: b"c", far: b"d"}
    with kop.Broker(entryFormat=entry_format, messagingProtocols="kafka,pulsar") as broker:
        link = follow(into=broker)
        link.wait_for_ends(script.topic.name, far + 100)
        broker.restart()
        link.promote()
        with connect(broker) as client, official_client(broker.service_url) as pulsar:
            assert values(client, script.topic) == expected | {far + 1: b"aborted", far + 5: bytes(6)}
            assert aborted_in(fetch_committed(client, script.topic, far)) == [(2**48 + 5, far + 1)]
            assert client.offset_range(script.topic) == (start, far + 100)
            assert stable_offset(client, script.topic) == far + 100
            assert take_values(pulsar.create_reader(script.topic.name, MessageId.earliest), 4) == [*expected.values()]
        broker.stop()
        Kop()("ledger", "verify", "--data-directory", broker.data_directory)


def test_a_batch_is_stored_as_it_came_but_for_its_epoch_and_producer(script, follow, target):
    sent = batch(b"a", b"b", codec="zstd", leader_epoch=7, producer=(0, 3, 10))
    script.hold(sent)
    follow().wait_for_ends(script.topic.name, 2)
    served = bytes(target.fetch(script.topic).records)
    (stored,) = read_batches(served)
    assert served[61:] == sent[61:]
    assert (stored.leader_epoch, stored.producer) == (target.leader_epoch(script.topic), (2**48, 3, 10))


def test_nothing_past_the_high_watermark_is_copied(script, follow, target):
    script.hold(batch(b"a"), batch(b"unreplicated", base_offset=1), end=1)
    follow().wait_for_ends(script.topic.name, 1)
    seen = script.fetches
    eventually(lambda: script.fetches > seen + 2)
    assert values(target, script.topic) == {0: b"a"}


def test_a_transaction_whose_abort_the_cleaner_has_removed_stays_hidden(script, follow, target):
    script.settings = COMPACT
    kept = in_transaction(1, 2, Record(b"slow", b"2"))
    script.hold(in_transaction(0, 1, Record(b"aborted", b"1")), kept)
    link = follow()
    link.wait_for_ends(script.topic.name, 2)
    later = in_transaction(4, 1, Record(b"later", b"1")), marker(5, 1, commit=True), marker(6, 2, commit=True)
    script.hold(kept, *later)
    link.wait_for_ends(script.topic.name, 7)
    assert committed_values(target, script.topic) == [b"slow", b"later"]


def left_open(script, link, *producers):
    script.hold(*(in_transaction(at, each, Record(b"aborted", b"%d" % each)) for at, each in enumerate(producers)))
    link.wait_for_ends(script.topic.name, len(producers))


@pytest.mark.parametrize("producers", [(1,), (1, 2)])
def test_the_commit_of_a_later_transaction_never_passes_for_a_removed_abort(script, follow, target, producers):
    script.settings, end = COMPACT, 2 * len(producers) + 1
    left_open(script, link := follow(), *producers)
    commits = [marker(len(producers) + 1 + at, each, commit=True) for at, each in enumerate(producers)]
    script.hold(*commits)
    link.wait_for_ends(script.topic.name, end)
    script.hold(*commits, batch(Record(b"after", b"k"), base_offset=end), epoch=8)
    link.wait_for_ends(script.topic.name, end + 1)
    assert committed_values(target, script.topic) == [b"after"]


def test_a_transaction_that_found_no_gap_is_aborted_in_place_of_a_spare_marker(script, follow, target):
    script.settings, plain = COMPACT, batch(Record(b"plain", b"k"), base_offset=3)
    left_open(script, link := follow(), 1, 2)
    script.hold(plain)
    assert link.wait_for_ends(script.topic.name, 4)["partitions"][0]["doubtfulTransactions"] == 1
    status = Kop("--admin-url", link.http.url.geturl())("link", "status", link.name)
    assert "wait for the abort of 1 doubtful transaction." in status.text
    script.hold(plain, marker(4, 2, commit=False))
    assert link.wait_for_ends(script.topic.name, 5)["partitions"][0]["doubtfulTransactions"] == 0
    assert (stable_offset(target, script.topic), committed_values(target, script.topic)) == (5, [b"plain"])


def test_a_partition_stops_before_a_commit_could_reveal_aborted_records_even_after_a_restart(script, follow):
    script.settings, plain = COMPACT, batch(Record(b"plain", b"k"), base_offset=3)
    with kop.Broker(journalSyncData=False) as broker:
        left_open(script, link := follow(into=broker), 1, 2)
        script.hold(plain)
        link.wait_for_ends(script.topic.name, 4)
        broker.restart()
        script.hold(plain, in_transaction(4, 1, Record(b"later", b"1")), marker(5, 1, commit=True))
        assert link.wait_for_problem(script.topic.name, "no offset at which to abort")["state"] == "stopped"
        link.fail_over()
        with connect(broker) as client:
            assert committed_values(client, script.topic) == [b"plain"]


def test_a_source_cannot_leave_ever_more_transactions_open(script, follow, monkeypatch):
    monkeypatch.setattr(copying, "MAX_PRODUCERS", 2)
    script.hold(*(in_transaction(at, producer_id, b"a") for at, producer_id in enumerate((1, 2, 1, 3))))
    (link := follow()).wait_for_problem(script.topic.name, "more than 2 transactions open")
    link.wait_for_ends(script.topic.name, 3)


def test_the_offsets_of_a_streams_group_follow(script, follow, target):
    script.groups = {(group := unique_name("group")): ("streams", 1)}
    script.hold(batch(b"a"))
    follow().wait_for_ends(script.topic.name, 1)
    eventually(lambda: target.committed(group, script.topic).committed_offset == 1)


def test_promotion_waits_for_groups_that_have_no_coordinator(script, follow, target, monkeypatch):
    monkeypatch.setattr(follower, "_PROMOTE_WAIT_MS", 0)
    script.coordinator = -1
    script.hold(batch(b"a"))
    (link := follow()).wait_for_ends(script.topic.name, 1)
    assert "no coordinator" in link.http.refusal(409, "POST", f"{link.path}/promote")
    script.coordinator, script.groups = 1, {(group := unique_name("group")): ("consumer", 1)}
    link.promote()
    assert target.committed(group, script.topic).committed_offset == 1


def test_retention_that_overtakes_the_link_is_reported_and_leaves_no_transaction_open(script, follow):
    script.hold(in_transaction(0, 1, b"undecided"))
    with kop.Broker() as broker:
        link = follow(into=broker)
        link.wait_for_ends(script.topic.name, 1)
        script.hold(batch(b"new", base_offset=50), start=50)
        link.wait_for_mirror(script.topic.name, lambda mirror: mirror["partitions"][0]["missed"] == 49)
        link.wait_for_ends(script.topic.name, 51)
        with connect(broker) as client:
            assert client.offset_range(script.topic) == (50, 51)
            assert committed_values(client, script.topic, 50) == [b"new"]


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ((), "ends at offset 1, and the copy at 3"),
        ((batch(b"x", b"y", base_offset=1), batch(b"z", base_offset=3)), "another record at offset 1"),
    ],
)
def test_a_truncated_source_stops_the_partition_for_good(script, follow, target, target_broker, later, words):
    first, second = batch(b"a"), batch(b"b", b"c", base_offset=1)
    script.hold(first, second)
    link, name = follow(), script.topic.name
    link.wait_for_ends(name, 3)
    script.hold(first, *later, epoch=8)
    assert link.wait_for_problem(name, words)["state"] == "stopped"
    script.hold(first, second, batch(b"d", base_offset=3))
    link.pause()
    link.resume()
    assert "can only be failed over" in link.http.refusal(412, "POST", f"{link.path}/promote")
    eventually(lambda: scrape(target_broker)("kop_link_stopped_partitions", link=link.name) == 1)
    assert link.fail_over()["topics"][0]["partitions"][0]["missing"] is None
    assert values(target, script.topic) == {0: b"a", 1: b"b", 2: b"c"}


def test_a_new_leader_whose_high_watermark_lags_is_waited_for_and_then_compared(script, follow):
    first, other = batch(b"a"), (batch(b"other", base_offset=1), batch(b"c", base_offset=2))
    script.hold(first, batch(b"b", base_offset=1))
    link = follow()
    link.wait_for_ends(script.topic.name, 2)
    script.hold(first, *other, end=1, epoch=8)
    assert link.wait_for_problem(script.topic.name, "cannot be compared yet")["state"] == "following"
    script.hold(first, *other)
    link.wait_for_problem(script.topic.name, "another record at offset 1")


def test_another_cluster_at_the_same_address_is_not_copied_from(script, follow, target):
    first = batch(b"a")
    script.hold(first)
    link = follow()
    link.wait_for_ends(script.topic.name, 1)
    script.cluster_id = "another"
    script.hold(first, batch(b"foreign", base_offset=1), epoch=0)
    link.wait_for_mirror(script.topic.name, lambda mirror: "'another'" in (mirror["partitions"][0]["problem"] or ""))
    assert values(target, script.topic) == {0: b"a"}


def test_a_bad_batch_is_reported_and_tried_again(script, follow, target):
    good, second = batch(b"a"), batch(b"b", base_offset=1)
    script.hold(good, second[:-1] + b"?")
    link = follow()
    assert link.wait_for_problem(script.topic.name, "fails its checksum")["partitions"][0]["endOffset"] == 1
    script.hold(good, second)
    link.wait_for_mirror(script.topic.name, lambda mirror: (mirror["lag"], mirror["problem"]) == (0, None))
    assert values(target, script.topic) == {0: b"a", 1: b"b"}


def test_a_gap_too_wide_to_record_is_refused(script, follow):
    script.hold(batch(b"a", base_offset=2**60))
    follow().wait_for_problem(script.topic.name, "a gap of more than")


def test_control_batches_that_are_not_markers_become_gaps(script, follow, target):
    script.hold(batch(b"a"), batch(Record(b"note", b"\0\0\0\2"), base_offset=1, flags=CONTROL))
    follow().wait_for_ends(script.topic.name, 2)
    assert values(target, script.topic) == {0: b"a"}


def test_the_sources_defaults_for_keeping_records_follow_and_foreign_settings_are_reported(script, follow, target):
    script.settings = {"confluent.tier.enable": "true", "segment.ms": "60000"}
    script.defaults = {"retention.ms": "-1", "cleanup.policy": "delete", "segment.bytes": "1073741824"}
    script.hold(batch(b"a"))
    mirror = follow().wait_for_mirror(script.topic.name, lambda found: found["ignoredSettings"])
    assert mirror["ignoredSettings"] == {"confluent.tier.enable": "There is no topic setting 'confluent.tier.enable'."}
    assert own_settings(target, script.topic) == {"retention.ms": "-1", "segment.ms": "60000"}


def test_a_mirror_is_compacted_here_and_goes_on_at_the_right_offset(script, follow):
    script.settings = COMPACT | {"max.compaction.lag.ms": "1", "min.cleanable.dirty.ratio": "0"}
    old = [batch(Record(b"%d" % at, b"key", timestamp=now_ms()), base_offset=at) for at in (3, 2**32, 2**32 + 9)]
    script.hold(*old)
    with kop.Broker(retentionCheckIntervalInSeconds=0.05) as broker, connect(broker) as client:
        link = follow(into=broker)
        link.wait_for_ends(script.topic.name, 2**32 + 10)
        eventually(lambda: list(values(client, script.topic)) == [2**32 + 9])
        script.hold(*old, batch(Record(b"other", b"other"), base_offset=2**32 + 20), epoch=8)
        link.wait_for_ends(script.topic.name, 2**32 + 21)
        assert list(values(client, script.topic)) == [2**32 + 9, 2**32 + 20]
