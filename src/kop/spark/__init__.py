"""Topics as Spark tables, read from the ledger files with no load on the broker."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from kop.errors import KopError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["register"]


def register(spark: "SparkSession") -> None:
    """Makes `spark.read.format("kop")` work. Relative paths in its options start from the working directory of now."""
    if not (find_spec("pyspark") and find_spec("pyarrow")):
        raise KopError("Reading with Spark needs pyspark and pyarrow: install kop with its spark extra, 'kop[spark]'.")
    from kop.spark.source import source_for_this_driver

    spark.dataSource.register(source_for_this_driver())
