"""The pytest plugin, as a user's own test run meets it."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

PRELUDE = """
import pytest
from confluent_kafka.admin import AdminClient

def topics(broker):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers})
    found = admin.list_topics(timeout=30).topics
    return {name: len(topic.partitions) for name, topic in found.items() if not name.startswith("__")}
"""


@pytest.fixture
def run_tests(tmp_path):
    def run_tests(source, *options, ini=""):
        (tmp_path / "test_user.py").write_text(PRELUDE + dedent(source))
        (tmp_path / "pytest.ini").write_text("[pytest]\n" + ini)
        (tmp_path / "tmp").mkdir()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        output = subprocess.run(
            [sys.executable, "-m", "pytest", "--strict-markers", "-Werror", "--basetemp=base", *options],
            cwd=tmp_path,
            env=environment | {"TMPDIR": str(tmp_path / "tmp")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout
        assert list((tmp_path / "tmp").iterdir()) == []
        return output

    return run_tests


def test_each_test_gets_a_broker_of_its_own_shaped_by_the_nearest_marker(run_tests):
    source = """
        pytestmark = pytest.mark.kop(topics=["audit"], defaultNumPartitions=2)

        @pytest.mark.kop(topics={"orders": 5}, default_num_partitions=3)
        def test_one(kop_broker):
            assert topics(kop_broker) == {"audit": 3, "orders": 5}

        def test_two(kop_broker):
            assert topics(kop_broker) == {"audit": 2}
            assert kop_broker.settings.kafka_broker_id == 7
    """
    assert "= 2 passed in" in run_tests(source, ini="kop_settings =\n  kafkaBrokerId = 7\n  defaultNumPartitions=9")


def test_the_session_broker_is_shared_and_running_for_every_test(run_tests):
    source = """
        @pytest.fixture(scope="session")
        def first_seen(kop_session_broker):
            return topics(kop_session_broker)

        @pytest.mark.kop(topics={"orders": 2})
        def test_one(kop_session_broker, first_seen):
            assert first_seen == {"orders": 2, "audit": 1}
            kop_session_broker.create_topic("kept")
            kop_session_broker.stop()

        @pytest.mark.kop(topics=["orders", "audit"])
        def test_two(kop_session_broker):
            assert topics(kop_session_broker) == {"orders": 2, "audit": 1, "kept": 1}
    """
    assert "= 2 passed in" in run_tests(source)


def test_workers_of_xdist_do_not_meet(run_tests):
    source = """
        @pytest.mark.parametrize("n", range(4))
        def test_many(kop_broker, kop_session_broker, worker_id, n):
            kop_broker.create_topic("orders")
            kop_broker.restart()
            kop_session_broker.create_topic(worker_id, exist_ok=True)
            assert topics(kop_broker) == {"orders": 1}
            assert topics(kop_session_broker) == {worker_id: 1}
    """
    assert "= 4 passed in" in run_tests(source, "-n", "2")


def test_a_failure_shows_the_log_of_its_own_broker_only(run_tests):
    source = """
        import kop

        def test_passes(kop_broker):
            kop_broker.create_topic("of-" + "another-test")

        def test_fails(kop_broker):
            kop_broker.create_topic("of-" + "this-test")
            with kop.Broker(topics="of-" + "another-broker"):
                assert topics(kop_broker) == {}
    """
    output = run_tests(source, "-p", "no:logging")
    assert "1 failed, 1 passed" in output
    section = output.partition("Captured log of kop_broker")[2].partition("short test summary")[0]
    assert "of-this-test" in section
    assert "of-another" not in section


def test_a_mistake_in_a_marker_fails_its_test_with_advice(run_tests):
    source = """
        @pytest.mark.kop(defaultNumPartition=2)
        def test_misspelt(kop_broker): ...

        @pytest.mark.kop("orders")
        def test_positional(kop_broker): ...

        @pytest.mark.kop(defaultNumPartitions=2)
        def test_settings_for_the_shared_broker(kop_session_broker): ...

        @pytest.mark.parametrize("n", [pytest.param(n, marks=pytest.mark.kop(topics={"t": n})) for n in (1, 2)])
        def test_two_sizes_of_one_topic(kop_session_broker, n): ...

        def test_unharmed(kop_broker):
            assert kop_broker.running
    """
    output = run_tests(source)
    assert "1 passed, 5 errors" in output
    for advice in ("did you mean defaultNumPartitions?", "keywords only", "use kop_broker", "another test wants 1"):
        assert advice in output


def test_a_run_that_uses_no_broker_loads_none_of_it(run_tests):
    source = """
        import sys

        def test_unrelated():
            loaded = {name for name in sys.modules if name.startswith(("kop", "kafka", "uvloop"))}
            assert loaded == {"kop", "kop.testing"}
    """
    assert "= 1 passed in" in run_tests(source)
