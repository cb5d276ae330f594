"""Metrics and readiness on a broker's core, where a test can hold the disk and the clock."""

import asyncio
import subprocess
import sys

import pytest

from kop.broker.group_progress import GroupOffsets
from kop.errors import DamageError
from kop.names import Namespace
from kop.records import Record
from kop.web.metrics.monitor import Monitor
from tests.support.core import append, first_partition, ledgers_of, running_service, stored_records
from tests.support.metrics import DEPLOY, Scrape

OTHER = "(other)"


class Groups(dict):
    """A source whose groups a test sets: for each id, the topic and the offset of its partition 0."""

    def groups(self):
        for group_id, (topic, offset) in list(self.items()):
            yield GroupOffsets(Namespace("public", "default"), group_id, "Empty", [(topic.id, 0, offset)])

    def shard_states(self):
        return []


async def scraped(monitor):
    return Scrape(await monitor.render())


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 Nothing announces it.
            await asyncio.sleep(0.005)


async def test_topics_past_the_limit_are_added_up_in_a_counter_that_never_falls(tmp_path):
    async with running_service(tmp_path, metricsMaxTopics=2) as service:
        monitor = Monitor(service)
        for name, count in {"a": 1, "b": 10, "c": 100, "d": 1000}.items():
            await append(await first_partition(service, name), *[b"x"] * count)

        async def records():
            return (await scraped(monitor)).by("topic", "kop_topic_produced_records_total")

        assert await records() == {"__consumer_offsets": 0, "a": 1, OTHER: 1110}
        found = await scraped(monitor)
        assert (
            found("kop_topic_partitions", namespace=OTHER) == found("kop_metrics_folded_label_sets", kind="topic") == 3
        )
        assert found("kop_topics") == 5

        await service.topics.delete(service.find_topic("a"))
        await service.topics.delete(service.find_topic("c"))
        await append(await first_partition(service, "d"), b"x")
        assert await records() == {"__consumer_offsets": 0, "b": 10, OTHER: 1111}
        await service.topics.delete(service.find_topic("d"))
        assert await records() == {"__consumer_offsets": 0, "b": 10}


async def test_groups_past_the_limit_are_added_up_and_one_at_risk_is_named_first(tmp_path):
    async with running_service(tmp_path, metricsMaxGroupTopics=2, defaultRetentionTimeInMinutes=100) as service:
        monitor, groups = Monitor(service), Groups()
        service.group_sources.append(groups)
        await append(await first_partition(service, "team/live/old"), *[b"x"] * 10)
        service.clock.shift_ms += 90 * 60_000
        old, new = service.find_topic("team/live/old"), await service.ensure_topic(service.names.parse("new"), 1)

        async def lags():
            return (await scraped(monitor)).by("group", "kop_group_lag_records")

        groups.update(a=(old, 10), b=(new, 0), c=(new, 0))
        assert await lags() == {"a": 0, "b": 0, OTHER: 0}
        groups["a"] = groups.pop("a")
        assert await lags() == {"a": 0, "b": 0, OTHER: 0}

        groups.update(d=(old, 1), e=(old, 2), f=(old, 3), g=(old, 4))
        found = await scraped(monitor)
        assert found.by("group", "kop_group_lag_records") == {"d": 9, "e": 8, OTHER: 13}
        assert found("kop_group_retention_used_ratio", group="d", topic="team/live/old") == pytest.approx(0.9, abs=0.01)
        assert found("kop_group_retention_used_ratio", group=OTHER) == pytest.approx(0.9, abs=0.01)
        assert found("kop_metrics_folded_label_sets", kind="group") == 5


async def test_the_loop_runs_all_through_a_scrape_and_topics_may_change_meanwhile(tmp_path, monkeypatch):
    monkeypatch.setattr("kop.web.turns._TURN_SECONDS", 0)
    async with running_service(tmp_path) as service:
        wide, doomed = [await service.ensure_topic(service.names.parse(name), 50) for name in ("wide", "doomed")]
        service.group_sources.append(Groups({f"g{n}": (wide if n % 2 else doomed, 0) for n in range(500)}))
        monitor = Monitor(service)
        await monitor.render()
        turns, give_way = 0, asyncio.sleep

        async def counting(delay):
            nonlocal turns
            turns += asyncio.current_task() is scrape
            await give_way(delay)

        monkeypatch.setattr(asyncio, "sleep", counting)
        scrape = asyncio.create_task(scraped(monitor))
        while not turns:
            await give_way(0)
        await service.topics.delete(doomed)
        assert len((await scrape).matching("kop_group_lag_records", topic="wide")) == 250
        assert turns >= 100 + 500 + 250
        assert b"doomed" not in await monitor.render()


async def test_a_stalled_loop_shows_as_delay(tmp_path):
    async with running_service(tmp_path) as service:
        monitor = Monitor(service)
        await monitor.render()
        service.clock.shift_ms += 30_000
        while (found := await scraped(monitor))("kop_event_loop_longest_stall_seconds") < 30:
            pass
        buckets = found.by("le", "kop_event_loop_delay_seconds_bucket")
        assert buckets["+Inf"] - buckets["10.0"] == 1


async def test_damage_is_shown_until_it_is_read_past_or_deleted(tmp_path):
    async with running_service(tmp_path, **ledgers_of(1)) as service:
        partition = await first_partition(service)
        for value in (b"first", b"second", b"third"):
            await append(partition, value)
        await partition.log.seal()
        assert (await scraped(Monitor(service)))("kop_sync_duration_seconds_count", file="ledger") == 3
    (path,) = [each for each in tmp_path.glob("ledgers/*.ledger") if b"first" in each.read_bytes()]
    whole = path.read_bytes()

    async with running_service(tmp_path) as service:
        monitor, partition = Monitor(service), await first_partition(service)

        async def damaged():
            found = await scraped(monitor)
            assert found("kop_partitions", state="damaged") == found("kop_topic_damaged_partitions", topic="t")
            return found("kop_topic_damaged_partitions", topic="t")

        path.unlink()
        with pytest.raises(DamageError):
            await stored_records(partition)
        assert await damaged() == 1
        await until(lambda: not monitor.why_not_ready())
        path.write_bytes(whole)
        await stored_records(partition)
        assert await damaged() == 0

        path.write_bytes(whole.replace(b"first", b"worst"))
        with pytest.raises(DamageError):
            await stored_records(partition)
        assert await damaged() == 1
        await partition.delete_before(1)
        assert await damaged() == 0
        assert not service.metrics.store.damaged_ledgers


async def test_readiness_waits_for_what_the_broker_started_with_and_for_nothing_else(tmp_path):
    async with running_service(tmp_path) as service:
        await service.create_topic(service.names.parse("secret/plans/t"), 20)
    async with running_service(tmp_path) as service:
        monitor = Monitor(service)
        assert monitor.why_not_ready() == [
            "Partitions are still loading.",
            "Groups and transactions are still loading.",
        ]
        await until(lambda: not monitor.why_not_ready())
        assert all(partition.loading is None for partition in service.topics.partitions())

        topic = await service.topics.create(service.names.parse("new"), 3)
        assert topic.partitions[0].loading is not None
        assert monitor.why_not_ready() == []


async def test_a_coordinator_that_cannot_load_is_shown_and_does_not_hold_up_readiness(tmp_path):
    async with running_service(tmp_path) as service:
        await append(await first_partition(service, "__consumer_offsets"), Record(b"\0\1 no group's key", b""))
    async with running_service(tmp_path) as service:
        monitor = Monitor(service)
        await until(lambda: not monitor.why_not_ready())
        shards = (await scraped(monitor)).by("state", "kop_coordinator_shards")
        assert shards == {"loading": 0, "serving": 15, "failed": 1}


def test_the_library_is_loaded_by_the_first_scrape_and_its_registry_stays_free_of_kop(tmp_path):
    program = f"""
import asyncio, sys
from kop.web.metrics.monitor import Monitor
from tests.support.core import running_service

async def main():
    async with running_service({str(tmp_path)!r}) as service:
        monitor = Monitor(service)
        assert "prometheus_client" not in sys.modules
        assert b"kop_topics 1" in await monitor.render()
        from prometheus_client import generate_latest
        assert b"kop_" not in generate_latest()

asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60, cwd=DEPLOY.parent)


async def test_subscriptions_past_the_limit_are_added_up(tmp_path):
    async with running_service(tmp_path, metricsMaxGroupTopics=2, messagingProtocols="pulsar") as service:
        monitor = Monitor(service)
        await append(await first_partition(service), *[b"x"] * 10)
        subscriptions = await service.subscriptions.of(service.find_topic("t"), 0)

        async def backlogs():
            return (await scraped(monitor)).by("subscription", "kop_subscription_backlog_records")

        for name, offset in {"a": 9, "b": 8, "c": 7, "d": 6}.items():
            await subscriptions.create(name, offset)
        assert await backlogs() == {"a": 1, "b": 2, OTHER: 7}
        await subscriptions.get("a").delete()
        assert await backlogs() == {"b": 2, OTHER: 7}
        assert await backlogs() == {"b": 2, "c": 3, OTHER: 4}
