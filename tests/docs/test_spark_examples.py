"""The manual's Spark programs. Those of `kop spark` and of a cluster are in tests/interop/ and tests/cluster/."""

import contextlib

import pytest

import kop
from tests.cli.running import Kop
from tests.support.manual import example
from tests.support.polling import eventually
from tests.support.spark import spark_session

pytestmark = pytest.mark.docs


def test_spark_reads_a_topic_in_three_ways_and_writes_to_one_in_two(user, capsys):
    user.start_broker()
    run = Kop("-b", user.bootstrap_servers, "--timeout", 60)
    run("produce", "orders", "--create", stdin="one book\n")
    run("topics", "create", "totals")
    with contextlib.chdir(user.directory), spark_session(user.directory) as spark:
        orders = user.python(example("spark.md", "CREATE TEMPORARY VIEW"))["orders"]
        assert "|0|onebook|" in capsys.readouterr().out.replace(" ", "")
        assert spark.table("orders").count() == 1

        (query,) = spark.streams.active
        eventually(lambda: query.lastProgress, timeout_s=120, interval_s=0.1)  # It starts at the end.
        run("produce", "orders", stdin="one pen\n")
        eventually(lambda: any(each.numInputRows for each in query.recentProgress), timeout_s=120, interval_s=0.1)
        query.stop()
        streamed = spark.read.parquet("orders.parquet")
        assert [bytes(row.value) for row in streamed.collect()] == [b"one pen"]

        table, stream = orders.select("value"), spark.readStream.schema(streamed.schema).parquet("orders.parquet")
        user.python(
            example("spark-jobs.md", "writeStream"), kop=kop, spark=spark, table=table, stream=stream.select("value")
        )
        (query,) = spark.streams.active
        query.processAllAvailable()
        query.stop()
    assert run("consume", "totals", "--from-beginning", "--until-end").text == "one book\none pen\n"
