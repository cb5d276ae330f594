"""The pytest plugin: the `kop_broker` and `kop_session_broker` fixtures, and the `kop` marker.

pytest loads this wherever kop is installed, so the broker is imported only when a test asks for one.
"""

import logging
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from kop.embedded import Broker

_MAX_LOG_LINES = 1000


class _BrokerLog(logging.Handler):
    """The last lines that one broker logged."""

    def __init__(self, broker: "Broker", fixture: str) -> None:
        super().__init__()
        self.broker = broker
        self.fixture = fixture
        self.lines: deque[str] = deque(maxlen=_MAX_LOG_LINES)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        if (record.threadName or "").startswith(self.broker.thread_name):
            self.lines.append(self.format(record))


_OPEN_LOGS = pytest.StashKey[list[_BrokerLog]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("kop_settings", "key=value lines for every broker that kop's fixtures start", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "kop(topics=names or {name: partitions}, **settings): what the test's kop broker starts with"
    )
    config.stash[_OPEN_LOGS] = []


@pytest.fixture
def kop_broker(request: pytest.FixtureRequest) -> Iterator["Broker"]:
    """A running Kafka-compatible broker for this test alone. Connect to `kop_broker.bootstrap_servers`."""
    topics, settings = _read_markers(request.node)
    with _running(request.config, "kop_broker", topics, settings) as broker:
        yield broker


@pytest.fixture(scope="session")
def kop_session_broker(request: pytest.FixtureRequest) -> Iterator["Broker"]:
    """A running Kafka-compatible broker for the whole run; under pytest-xdist, one for each worker."""
    with _running(request.config, "kop_session_broker", _shared_topics(request.session.items), {}) as broker:
        yield broker


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if _marks_session_broker(item) and _read_markers(item)[1]:
        pytest.fail(
            "kop_session_broker is shared, so a marker cannot change its settings; "
            "use kop_broker, or put them in kop_settings in pytest's configuration.",
            pytrace=False,
        )
    for log in item.config.stash[_OPEN_LOGS]:
        log.lines.clear()
        # An earlier test may have stopped the shared broker and failed before starting it again.
        log.broker.start()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for log in item.config.stash[_OPEN_LOGS]:
            if log.lines:
                report.sections.append((f"Captured log of {log.fixture}", "\n".join(log.lines.copy())))
    return report


@contextmanager
def _running(
    config: pytest.Config, fixture: str, topics: Mapping[str, Any], settings: Mapping[str, Any]
) -> Iterator["Broker"]:
    from kop.embedded import Broker
    from kop.errors import KopError

    try:
        broker = Broker(topics=topics, **{**_read_ini(config), **settings})
    except KopError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with _collecting(_BrokerLog(broker, fixture), config.stash[_OPEN_LOGS]), broker:
        yield broker


@contextmanager
def _collecting(log: _BrokerLog, open_logs: list[_BrokerLog]) -> Iterator[None]:
    logger = logging.getLogger("kop")
    level = logger.level
    if level == logging.NOTSET and not logger.isEnabledFor(logging.INFO):
        logger.setLevel(logging.INFO)
    logger.addHandler(log)
    open_logs.append(log)
    try:
        yield
    finally:
        open_logs.remove(log)
        logger.removeHandler(log)
        logger.setLevel(level)


def _read_ini(config: pytest.Config) -> dict[str, Any]:
    settings = {}
    for line in config.getini("kop_settings"):
        key, equals, text = line.partition("=")
        if not equals:
            pytest.fail(f"kop_settings: write key=value, not {line!r}.", pytrace=False)
        settings[key.strip()] = text.strip()
    return settings


def _read_markers(item: pytest.Item) -> tuple[dict[str, int | None], dict[str, Any]]:
    """Topics and settings. Those of a module, class and function add up, and the nearest marker wins."""
    from kop.config.spelling import same_setting
    from kop.embedded import partition_counts

    topics: dict[str, int | None] = {}
    settings: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("kop"))):
        if marker.args:
            pytest.fail('The kop marker takes keywords only, as in kop(topics=["orders"]).', pytrace=False)
        topics |= partition_counts(marker.kwargs.get("topics", ()))
        settings |= {same_setting(key) or key: value for key, value in marker.kwargs.items() if key != "topics"}
    return topics, settings


def _marks_session_broker(item: pytest.Item) -> bool:
    """With both fixtures in use, a marker speaks to the test's own broker."""
    fixtures = getattr(item, "fixturenames", ())
    return "kop_session_broker" in fixtures and "kop_broker" not in fixtures


def _shared_topics(items: Iterable[pytest.Item]) -> dict[str, int | None]:
    """The topics of every test that shares the broker, so that each is there for fixtures of any scope."""
    topics: dict[str, int | None] = {}
    for item in filter(_marks_session_broker, items):
        for name, partitions in _read_markers(item)[0].items():
            if partitions is not None and topics.get(name) not in (None, partitions):
                pytest.fail(
                    f"{item.nodeid} wants {partitions} partitions for {name!r} on kop_session_broker, "
                    f"and another test wants {topics[name]}.",
                    pytrace=False,
                )
            topics[name] = topics.get(name) if partitions is None else partitions
    return topics
