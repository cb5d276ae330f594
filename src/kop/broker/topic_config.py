"""One topic's settings: what it sets itself, over the defaults that the broker gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from kop.broker.setting_kinds import LONG_MAX, items
from kop.broker.topic_settings import TopicSetting, topic_setting
from kop.config.settings import Settings
from kop.errors import ConfigError

_MAX_VALUE_LENGTH = 32767
_FIXED_WITH_TIERS = ("remote.log.delete.on.disable", "remote.copy.lag.ms", "remote.copy.lag.bytes")


@dataclass(frozen=True, slots=True)
class TopicConfig:
    settings: Settings
    own: Mapping[str, str] = field(default_factory=dict)
    """What the topic sets itself, each value in its proper spelling."""

    @classmethod
    def parse(cls, settings: Settings, texts: Mapping[str, str | None]) -> Self:
        """Raises ConfigError for whatever Kafka would refuse, and for whatever kop would not honour."""
        config = cls(settings, {name: _read(topic_setting(name), text) for name, text in texts.items()})
        if config.number("min.compaction.lag.ms") > config.number("max.compaction.lag.ms"):
            raise ConfigError("min.compaction.lag.ms must not be more than max.compaction.lag.ms.")
        config.check_is_honoured()
        return config

    def __getitem__(self, name: str) -> str:
        return self.own[name] if name in self.own else topic_setting(name).default_under(self.settings)

    def number(self, name: str) -> int:
        return int(self[name])

    @property
    def compacts(self) -> bool:
        return "compact" in items(self["cleanup.policy"])

    @property
    def deletes(self) -> bool:
        return "delete" in items(self["cleanup.policy"])

    def check_is_honoured(self) -> None:
        if self["remote.storage.enable"] == "true" and not self.settings.managed_ledger_offload_driver:
            raise ConfigError("remote.storage.enable must be false: this broker has no tiered storage.")
        for name in _FIXED_WITH_TIERS if self.settings.managed_ledger_offload_driver else ():
            if self[name] != (usual := topic_setting(name).default_under(self.settings)):
                raise ConfigError(f"{name} must be {usual}: local.retention.ms and .bytes decide what is in S3.")
        for name in ("flush.messages", "flush.ms"):
            if not self.settings.journal_sync_data and self.number(name) != LONG_MAX:
                raise ConfigError(
                    f"{name} asks for syncs, which this broker does not make with journalSyncData=false: "
                    f"remove {name}, or start the broker with journalSyncData=true."
                )
        record_limit = "max.decompressed.message.bytes"
        if self.number(record_limit) < int(least := topic_setting(record_limit).default_under(self.settings)):
            raise ConfigError(f"{record_limit} must be at least {least}: maxInflatedBatchSize is the only such limit.")
        codec = self["compression.type"]
        level = f"compression.{codec}.level"
        if level in self.own and self[level] != (usual := topic_setting(level).default_under(self.settings)):
            raise ConfigError(f"With compression.type={codec}, {level} must be {usual}: the broker has one level.")


def _read(setting: TopicSetting, text: str | None) -> str:
    if text is None:
        raise ConfigError(f"{setting.name} needs a value.")
    if len(text) > _MAX_VALUE_LENGTH:
        raise ConfigError(f"The value of {setting.name} is longer than {_MAX_VALUE_LENGTH} characters.")
    value = setting.kind.read(text.strip())
    if value is None:
        raise ConfigError(f"{setting.name} cannot be {text[:300]!r}: it must be {setting.kind.wanted}.")
    return value
