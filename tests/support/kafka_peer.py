"""A real single-node Apache Kafka, the judge of conformance tests and the rival in benchmarks."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from tests.support.broker_process import HOST, BrokerProcess, free_port, setting_text
from tests.support.peers import KAFKA_VERSION, SIMPLE_LOGGER, maven_classpath, required_program

_CLUSTER_ID = "MkU3OEVBNTcwNTJENDM2Qk"
_JVM_OPTIONS = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
_QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "socket.receive.buffer.bytes": -1,
    "socket.send.buffer.bytes": -1,
}


def kafka_classpath() -> str:
    """The broker, its clients, and the tools in `org.apache.kafka.tools`."""
    artifacts = [f"org.apache.kafka:{name}:{KAFKA_VERSION}" for name in ("kafka_2.13", "kafka-tools")]
    return maven_classpath("kafka", [*artifacts, SIMPLE_LOGGER])


class ApacheKafka(BrokerProcess):
    """`overrides` are lines of `server.properties`; a change to them takes effect at the next start."""

    def __init__(
        self, directory: Path | str, overrides: Mapping[str, object] | None = None, cpu: int | None = None
    ) -> None:
        super().__init__(directory, cpu)
        self.overrides = dict(overrides or {})
        self.controller_port = free_port()
        self._properties_path = self.directory / "server.properties"

    def prepare(self) -> None:
        """Resolves the jars, writes the settings, and formats the storage unless it is formatted already."""
        super().prepare()
        properties = {
            **_SINGLE_NODE,
            "listeners": f"PLAINTEXT://{self.bootstrap_servers},CONTROLLER://{HOST}:{self.controller_port}",
            "controller.quorum.voters": f"1@{HOST}:{self.controller_port}",
            "log.dirs": self.data_directory,
            **self.overrides,
        }
        self._properties_path.write_text("".join(f"{key}={setting_text(value)}\n" for key, value in properties.items()))
        if not (self.data_directory / "meta.properties").exists():
            self._format()

    def command(self) -> list[str]:
        return [*self._java(*_JVM_OPTIONS), "kafka.Kafka", str(self._properties_path)]

    def _format(self) -> None:
        arguments = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(self._properties_path)]
        tool = subprocess.run([*self._java(), *arguments], capture_output=True, text=True)
        if tool.returncode != 0:
            raise RuntimeError(f"Kafka could not format its storage:\n{tool.stdout}{tool.stderr}")

    @staticmethod
    def _java(*options: str) -> list[str]:
        return [required_program("java"), *options, _QUIET, "-cp", kafka_classpath()]
