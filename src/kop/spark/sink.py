"""Writes a DataFrame through a broker, with the columns and options of Spark's Kafka sink."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Any

from pyspark.sql import types
from pyspark.sql.datasource import DataSourceArrowWriter, DataSourceStreamArrowWriter, WriterCommitMessage

from kop.config.spelling import closest, fold
from kop.errors import ConfigError, InvalidBatchError
from kop.spark.client_settings import ClientSettings, client_settings

if TYPE_CHECKING:
    from kop.spark.sender import Headers, Outgoing, Sender

_PREFIX = "kafka."
_OPTIONS = ("topic", "kafka.bootstrap.servers", "checkpointLocation", "queryName")
# Spark hands on its own options, and those of the source are often shared with the sink.
_WITHOUT_EFFECT = ("checkpointlocation", "queryname", "includeheaders", "config", "datadirectory", "metadatastoreurl")
_LIKENESS = 0.7
_COLUMN_TYPES = {
    "topic": ("string",),
    "partition": ("int",),
    "key": ("string", "binary"),
    "value": ("string", "binary"),
    "headers": ("array<struct<key:string,value:binary>>",),
}

_idle_senders: list["Sender"] = []
"""At most one, for this process's next task. A stream would otherwise use up a producer id in every micro-batch."""


class _Writer:
    def __init__(self, options: Mapping[str, str], schema: types.StructType) -> None:
        self._topic, self._settings = _read_options(options)
        self._columns = _find_columns(schema)
        if "value" not in self._columns:
            raise ConfigError(f"The kop sink needs a column named value; there are only {', '.join(schema.names)}.")
        if self._topic is None and "topic" not in self._columns:
            raise ConfigError("Name the topic in the option topic, or in a column named topic.")

    def write(self, iterator: Iterator[Any]) -> WriterCommitMessage:
        from kop.spark.sender import Sender

        sender = _idle_senders.pop() if _idle_senders else None
        if sender is None or sender.settings != self._settings:
            sender = Sender(self._settings)
        sender.send(record for batch in iterator for record in self._records(batch))
        _idle_senders[:] = [sender]
        return WriterCommitMessage()

    def _records(self, batch: Any) -> Iterable["Outgoing"]:
        def column(name: str, kind: str | None = None) -> Iterable[Any]:
            if name not in self._columns:
                return repeat(None)
            values = batch.column(self._columns[name])
            return (values.cast(kind) if kind else values).to_pylist()  # type: ignore[no-any-return]

        topics = repeat(self._topic) if self._topic else map(_checked_topic, column("topic"))
        partitions = map(_checked_partition, column("partition")) if "partition" in self._columns else repeat(None)
        headers = map(_headers, column("headers")) if "headers" in self._columns else repeat(None)
        # A string goes as its bytes, which Spark does not promise to be UTF-8.
        keys, values = column("key", "large_binary"), column("value", "large_binary")
        return zip(topics, partitions, keys, values, headers, strict=False)


class BatchWriter(_Writer, DataSourceArrowWriter):
    def __init__(self, options: Mapping[str, str], schema: types.StructType, overwrite: bool) -> None:
        if overwrite:
            raise ConfigError("A topic cannot be overwritten: write with mode('append').")
        super().__init__(options, schema)


class StreamWriter(_Writer, DataSourceStreamArrowWriter):
    def __init__(self, options: Mapping[str, str], schema: types.StructType, overwrite: bool) -> None:
        """`overwrite` stands for the output mode `complete`, in which the Kafka sink too appends each result."""
        super().__init__(options, schema)


def _read_options(given: Mapping[str, str]) -> tuple[str | None, ClientSettings]:
    options = {name.lower(): value for name, value in given.items()}
    topic = options.pop("topic", "").strip() or None
    for name in options:
        if not (name.startswith(_PREFIX) or name in _WITHOUT_EFFECT):
            intended = closest(name, {fold(each): each for each in _OPTIONS}, _LIKENESS)
            advice = f"did you mean {intended}?" if intended else "it takes topic, and producer settings as kafka.*."
            raise ConfigError(f"The kop sink has no option {name!r}; {advice}")
    return topic, client_settings(
        {name.removeprefix(_PREFIX): value for name, value in options.items() if name.startswith(_PREFIX)}
    )


def _find_columns(schema: types.StructType) -> dict[str, int]:
    """Each one's place. Other columns are not written, as in the Kafka sink."""
    places: dict[str, int] = {}
    for place, field in enumerate(schema.fields):
        if (name := field.name.lower()) in _COLUMN_TYPES:
            found = field.dataType.simpleString()
            if found not in (*_COLUMN_TYPES[name], "void"):
                raise ConfigError(
                    f"The column {name} must be {' or '.join(_COLUMN_TYPES[name])}, not {found}: cast it."
                )
            if places.setdefault(name, place) != place:
                raise ConfigError(f"There are two columns named {name}: drop one.")
    return places


def _checked_topic(topic: str | None) -> str:
    if not topic or "\0" in topic:
        raise InvalidBatchError(f"A row has the topic {topic!r}: give each row one, or set the option topic.")
    return topic


def _checked_partition(partition: int | None) -> int | None:
    if partition is not None and partition < 0:
        raise InvalidBatchError(f"A row has the partition {partition}: use null to let the key decide.")
    return partition


def _headers(headers: list[dict[str, Any] | None] | None) -> "Headers | None":
    pairs = [(each["key"], each["value"]) for each in headers or () if each and each["key"] is not None]
    if len(pairs) < len(headers or ()):
        raise InvalidBatchError("A row has a header without a key.")
    return pairs or None
