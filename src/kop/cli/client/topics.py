"""Topics and their settings."""

import re
from collections.abc import Mapping
from typing import Any

from kafka import TopicPartition, errors
from kafka.admin import AlterConfigOp, ConfigResource, NewPartitions

from kop.cli.client.connection import EARLIEST, LATEST, Admin, check_answer

# kafka-python gives the outcome of a change to settings only as text.
_REFUSAL = re.compile(r"\[Error (-?\d+)\] \w+(?:: (?:None$)?(.*))?", re.S)


class TopicAdmin(Admin):
    def listing(self) -> list[dict[str, Any]]:
        found = sorted(self.ask("list the topics", self.client.describe_topics), key=lambda topic: topic["name"])
        return [
            {"topic": topic["name"], "partitions": len(topic["partitions"]), "internal": topic["is_internal"]}
            for topic in found
        ]

    def describe(self, topic: str) -> list[dict[str, Any]]:
        partitions, led = self.partitions(topic), self.with_leaders([topic])
        starts, ends = self.offsets(led, EARLIEST), self.offsets(led, LATEST)
        return [
            {
                "partition": each["partition_index"],
                "leader": each["leader_id"] if each["leader_id"] >= 0 else None,
                "replicas": each["replica_nodes"],
                "in_sync": each["isr_nodes"],
                "start_offset": starts.get(TopicPartition(topic, each["partition_index"])),
                "end_offset": ends.get(TopicPartition(topic, each["partition_index"])),
            }
            for each in partitions
        ]

    def settings(self, topic: str, *, with_defaults: bool) -> dict[str, str | None]:
        wanted = "all" if with_defaults else "modified"
        answer = self.ask(
            f"read the settings of {topic!r}",
            lambda: self.client.describe_configs([ConfigResource("topic", topic)], config_filter=wanted),
        )
        return {key: setting["value"] for key, setting in sorted(answer["topic"][topic].items())}

    def create(
        self, topic: str, partitions: int | None, replicas: int | None, settings: Mapping[str, str], *, exist_ok: bool
    ) -> bool:
        """Returns once the topic can be used. False says that it existed."""
        action = f"create the topic {topic!r}"
        wanted = {"num_partitions": partitions or -1, "replication_factor": replicas or -1, "configs": settings}
        (answer,) = self.ask(action, lambda: self.client.create_topics({topic: wanted}, raise_errors=False))["topics"]
        if exist_ok and answer["error_code"] == errors.TopicAlreadyExistsError.errno:
            return False
        check_answer(action, answer["error_code"], answer.get("error_message"))
        self.ask(f"use the new topic {topic!r}", lambda: self.client.wait_for_topics([topic], self.target.timeout_ms))
        return True

    def alter(self, topic: str, partitions: int | None, settings: Mapping[str, str | None]) -> None:
        """None unsets. These are two requests, so the second is tried out before the first changes anything."""
        self.partitions(topic)
        if partitions and settings:
            self._grow(topic, partitions, validate_only=True)
        if settings:
            self._change_settings(topic, settings)
        if partitions:
            self._grow(topic, partitions, validate_only=False)

    def delete(self, topic: str, *, missing_ok: bool) -> bool:
        if (self.find_partitions(topic) if missing_ok else self.partitions(topic)) is None:
            return False
        action = f"delete the topic {topic!r}"
        (answer,) = self.ask(action, lambda: self.client.delete_topics([topic], raise_errors=False))["topics"]
        check_answer(action, answer["error_code"], answer.get("error_message"))
        return True

    def _grow(self, topic: str, partitions: int, *, validate_only: bool) -> None:
        action = f"add partitions to {topic!r}"
        wanted = {topic: NewPartitions(partitions)}
        (answer,) = self.ask(
            action, lambda: self.client.create_partitions(wanted, validate_only=validate_only, raise_errors=False)
        ).results
        check_answer(action, answer.error_code, answer.error_message)

    def _change_settings(self, topic: str, settings: Mapping[str, str | None]) -> None:
        action = f"change the settings of {topic!r}"
        changes = {key: (AlterConfigOp.DELETE, None) if value is None else value for key, value in settings.items()}
        resources = [ConfigResource("topic", topic, changes)]
        answer = self.ask(
            action, lambda: self.client.alter_configs(resources, raise_on_unknown=False, incremental=True)
        )
        if (outcome := answer["topic"][topic]) != "OK":
            refusal = _REFUSAL.fullmatch(outcome)
            code, message = (int(refusal[1]), refusal[2]) if refusal else (errors.UnknownError.errno, outcome)
            check_answer(action, code, message)
