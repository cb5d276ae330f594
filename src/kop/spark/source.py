"""The `kop` format, on PySpark's data source API."""

from collections.abc import Iterator
from typing import Any, ClassVar

from pyspark.sql import types
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition

from kop.errors import ConfigError
from kop.spark.arrow import read_task
from kop.spark.options import Driver, ReadOptions, read_options
from kop.spark.planning import plan_tasks

_SCHEMA = (
    types.StructType()
    .add("key", types.BinaryType())
    .add("value", types.BinaryType())
    .add("topic", types.StringType())
    .add("partition", types.IntegerType())
    .add("offset", types.LongType())
    .add("timestamp", types.TimestampType())
    .add("timestampType", types.IntegerType())
)


class KopSource(DataSource):
    driver: ClassVar[Driver]

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__(options)
        self._read_options = read_options(options, self.driver)

    @classmethod
    def name(cls) -> str:
        return "kop"

    def schema(self) -> types.StructType:
        return _SCHEMA

    def reader(self, schema: types.StructType) -> DataSourceReader:
        if schema != _SCHEMA:
            raise ConfigError("The kop source has the fixed columns of Spark's Kafka source; leave the schema out.")
        return _BatchReader(self._read_options)


def source_for_this_driver() -> type[KopSource]:
    """Spark takes only a class. One that cannot be imported is pickled whole, and so carries the driver along."""

    class DriverSource(KopSource):
        driver = Driver.here()

    return DriverSource


class _BatchReader(DataSourceReader):
    """No `pushFilters`: PySpark keeps a pushed filter for the DataFrame's later queries, which then lose rows."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options

    def partitions(self) -> list[InputPartition]:
        # Spark runs a task even when there is nothing to read.
        return [InputPartition(task) for task in plan_tasks(self._options)] or [InputPartition(None)]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        if partition.value is not None:
            yield from read_task(self._options.data_directory, partition.value)
