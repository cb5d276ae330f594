import asyncio
import json
import os
import re
from pathlib import Path

import pytest

from kop.broker.topic_config import TopicConfig
from kop.broker.topic_settings import LISTED_SETTINGS, TOPIC_SETTINGS
from kop.config.settings import Settings
from kop.errors import ConfigError, StorageError
from kop.partition.policy import Compaction
from kop.partition.retention import Retention
from tests.support.core import running_service

LONG_MAX = 2**63 - 1


async def create(service, texts, partitions=1):
    config = TopicConfig.parse(service.settings, texts)
    return await service.topics.create(service.names.parse("t"), partitions, config)


def adding(name, value):
    return lambda config: {**config.own, name: value}


async def test_a_topic_record_without_settings_loads_with_the_defaults(tmp_path):
    async with running_service(tmp_path) as service:
        topic = await create(service, {"retention.ms": "5"})
        record = {"format": 1, "name": topic.name, "id": topic.id.hex, "partitions": 1}
        await service._context.metadata.put("/topics/public%2Fdefault%2Ft", json.dumps(record).encode())
    async with running_service(tmp_path) as service:
        assert (service.find_topic("t").id, service.find_topic("t").config.own) == (topic.id, {})


async def test_what_a_topic_does_not_set_follows_the_broker(tmp_path):
    async with running_service(tmp_path) as service:
        await service.topics.grow(await create(service, {"retention.bytes": "7"}), 2)
    async with running_service(tmp_path, defaultRetentionTimeInMinutes=0, maxMessageSize=99) as service:
        topic = service.find_topic("t")
        assert (topic.config["retention.ms"], topic.config["max.message.bytes"]) == ("0", "99")
        policy = topic.partitions[1].policy
        assert (policy.retention, policy.batch_rules.max_size) == (Retention(time_ms=0, size_bytes=7), 99)


async def test_compaction_settings_reach_every_partition(tmp_path):
    texts = {"min.cleanable.dirty.ratio": "0.25", "min.compaction.lag.ms": "1", "max.compaction.lag.ms": "2"}
    async with running_service(tmp_path) as service:
        topic = await create(service, texts | {"delete.retention.ms": "3"}, partitions=2)
        assert topic.partitions[0].policy.compaction is None
        await service.topics.reconfigure(topic, adding("cleanup.policy", "compact"))
        policies = [(each.policy.compaction, each.policy.retention) for each in topic.partitions]
        assert policies == [(Compaction(0.25, 1, 2, 3), Retention())] * 2


async def test_the_offsets_topic_is_compacted_and_free_of_the_brokers_retention(tmp_path):
    async with running_service(tmp_path, defaultRetentionTimeInMinutes=1) as service:
        policy = (await service.ensure_topic(service.names.offsets_topic, 1)).partitions[0].policy
        assert (policy.retention, policy.uses_reserve, policy.rollover.max_bytes) == (Retention(), True, 16 * 2**20)
        assert policy.compaction is not None


async def test_jitter_spreads_the_partitions_age_limits(tmp_path):
    async with running_service(tmp_path) as service:
        topic = await create(service, {"segment.ms": "1000", "segment.jitter.ms": "100"}, partitions=4)
        ages = {partition.policy.rollover.max_age_ms for partition in topic.partitions}
        assert len(ages) == 4
        assert all(900 < age <= 1000 for age in ages)


async def test_racing_changes_both_take_effect(tmp_path):
    async with running_service(tmp_path) as service:
        topic = await create(service, {})
        wanted = {"retention.ms": "5", "segment.ms": "6"}
        await asyncio.gather(*(service.topics.reconfigure(topic, adding(*each)) for each in wanted.items()))
        assert topic.config.own == wanted


async def test_a_change_that_was_stored_though_its_write_failed_takes_effect_at_the_next_tidying(tmp_path, monkeypatch):
    async with running_service(tmp_path) as service:
        topic = await create(service, {})
        await topic.loaded()
        metadata = service._context.metadata
        put = metadata.put

        async def put_then_fail(*arguments):
            await put(*arguments)
            raise StorageError("The outcome is unknown.")

        with monkeypatch.context() as patch:
            patch.setattr(metadata, "put", put_then_fail)
            with pytest.raises(StorageError):
                await service.topics.reconfigure(topic, adding("max.message.bytes", "77"))
        await service.topics.tidy()
        assert topic.partitions[0].policy.batch_rules.max_size == 77


@pytest.mark.parametrize("name", ["flush.messages", "flush.ms"])
async def test_a_broker_that_does_not_sync_refuses_to_promise_syncs(tmp_path, caplog, name):
    async with running_service(tmp_path) as service:
        await create(service, {name: "1"})
    async with running_service(tmp_path, journalSyncData="false") as service:
        assert any(f"{name} asks for syncs" in line for line in caplog.messages)
        with pytest.raises(ConfigError, match="journalSyncData"):
            TopicConfig.parse(service.settings, {name: "1000"})
        assert TopicConfig.parse(service.settings, {name: str(LONG_MAX)}).number(name) == LONG_MAX


def test_a_compression_level_is_refused_only_where_it_would_count():
    assert TopicConfig.parse(Settings(), {"compression.type": "lz4", "compression.zstd.level": "9"}).own
    with pytest.raises(ConfigError, match="one level"):
        TopicConfig.parse(Settings(), {"compression.type": "zstd", "compression.zstd.level": "9"})


def test_a_limit_on_records_is_refused_unless_the_limit_on_batches_meets_it():
    settings, name = Settings(max_inflated_batch_size=1000), "max.decompressed.message.bytes"
    assert TopicConfig.parse(settings, {name: "1000"}).own == {name: "1000"}
    with pytest.raises(ConfigError, match="maxInflatedBatchSize"):
        TopicConfig.parse(settings, {name: "999"})


def test_a_value_has_a_limited_length():
    with pytest.raises(ConfigError, match="longer than"):
        TopicConfig.parse(Settings(), {"leader.replication.throttled.replicas": "0:1," * 10_000})


def test_a_description_can_be_sent_back_as_it_is():
    """Tools that use AlterConfigs do that."""
    defaults = {setting.name: setting.default_under(Settings()) for setting in LISTED_SETTINGS}
    assert TopicConfig.parse(Settings(), defaults).own == defaults


def test_the_manual_lists_every_setting():
    """UPDATE_DOCS=1 rewrites the table."""
    page = Path(__file__).parents[2] / "docs/topics.md"

    def row(setting):
        default = setting.default_under(Settings())
        shown = "no limit" if default == str(LONG_MAX) else default and f"`{default}`"
        return f"| `{setting.name}` | {shown} | {setting.doc} |\n"

    rows = "".join(map(row, TOPIC_SETTINGS.values()))
    table = f"<!-- BEGIN settings -->\n| Setting | Default | Effect |\n|---|---|---|\n{rows}<!-- END settings -->"
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(re.sub("<!-- BEGIN settings -->.*<!-- END settings -->", table, page.read_text(), flags=re.S))
    assert table in page.read_text()
