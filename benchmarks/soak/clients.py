"""The real clients, set up so that nothing goes wrong silently."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import pulsar
from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.soak.records import SoakError
from benchmarks.soak.run import PATIENCE_S, Run
from tests.support.pulsar import official_client

_LEDGERS_PER_HORIZON = 8


def _common(run: Run) -> dict[str, object]:
    return {"bootstrap.servers": run.broker.bootstrap_servers, "log_level": 3}


def admin(run: Run) -> AdminClient:
    return AdminClient(_common(run))


def create_topic(run: Run, name: str, partitions: int, settings: dict[str, object]) -> None:
    """Its ledgers are short-lived, because retention and compaction take only closed ones."""
    settings = {"segment.ms": int(run.plan.horizon_s * 1000 / _LEDGERS_PER_HORIZON), **settings}
    client = admin(run)
    topic = NewTopic(name, partitions, config={key: str(value) for key, value in settings.items()})
    client.create_topics([topic])[name].result(PATIENCE_S)


def kept_for_the_horizon(run: Run) -> dict[str, object]:
    return {"retention.ms": int(run.plan.horizon_s * 1000)}


@contextmanager
def producer(run: Run, settings: dict[str, object] | None = None) -> Iterator[Producer]:
    """An idempotent one. When the block ends, all that it was given has been acknowledged."""

    def note_failure(error: KafkaError, message: Message) -> None:
        if not run.failures:
            run.fail(f"a write to {message.topic()} failed: {error}")

    reports = {"delivery.report.only.error": True, "on_delivery": note_failure}
    client = Producer({**_common(run), "enable.idempotence": True, **reports, **(settings or {})})
    yield client
    flush(client)


def flush(client: Producer) -> None:
    if left := client.flush(PATIENCE_S):
        raise SoakError(f"{left} records were not acknowledged")


def consumer(run: Run, group: str, settings: dict[str, object] | None = None) -> closing[Consumer]:
    """It commits only what `store_offsets` is given, and fails if its offset has been deleted."""
    own = {"group.id": group, "enable.auto.offset.store": False, "auto.offset.reset": "error"}
    return closing(Consumer({**_common(run), **own, **(settings or {})}))


def messages(client: Consumer, goes_on: Callable[[], bool]) -> Iterator[Message]:
    while goes_on():
        if (message := client.poll(0.1)) is not None:
            if (error := message.error()) is None:
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                return
            else:
                raise SoakError(f"a read failed: {error}")


def start_offset(run: Run, topic: str) -> int:
    """Of the first partition: how many of its offsets retention has deleted."""
    with consumer(run, "onlooker") as client:
        return client.get_watermark_offsets(TopicPartition(topic, 0), PATIENCE_S)[0]


def pulsar_client(run: Run) -> closing[pulsar.Client]:
    return official_client(run.broker.service_url, operation_timeout_seconds=PATIENCE_S)


def pulsar_messages(client: pulsar.Consumer, goes_on: Callable[[], bool]) -> Iterator[pulsar.Message]:
    while goes_on():
        with suppress(pulsar.Timeout):
            yield client.receive(100)
