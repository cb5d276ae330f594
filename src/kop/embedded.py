"""A real broker inside the caller's process."""

import asyncio
import atexit
import contextlib
import itertools
import os
import shutil
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self

from kop.config import Settings, sources
from kop.config.listeners import PULSAR_SCHEME, PULSAR_TLS_SCHEME, Listener, parse_listeners
from kop.config.loader import build_settings
from kop.config.spelling import same_setting
from kop.errors import ConfigError, KopError, TopicExistsError
from kop.server import Server
from kop.server_thread import ServerThread

Topics = str | Iterable[str] | Mapping[str, int]
"""One name, several names, or partition counts by name."""

_DEFAULTS = {
    "kafkaListeners": "PLAINTEXT://127.0.0.1:0",
    "brokerServicePort": "0",
    "webServicePort": "0",
    "groupInitialRebalanceDelayMs": "0",
}
_numbers = itertools.count(1)
_warning_filters_lock = threading.Lock()


class Broker:
    """A broker on a thread and event loop of its own, so that blocking clients in the same process cannot stall it.

    Settings are keywords, spelt `defaultNumPartitions` or `default_num_partitions`, and win over the `config` file.
    Unless they say otherwise it takes free loopback ports and a temporary directory, which `close` removes.
    With `metadataStoreUrl` and a `brokerId` of its own it joins that cluster, and has no directory.
    KOP_ variables are not read: they would make every broker in a process share one port and directory.
    """

    def __init__(self, *, config: str | os.PathLike[str] | None = None, topics: Topics = (), **settings: object):
        keywords = {same_setting(key) or key: _as_text(value) for key, value in settings.items() if value is not None}
        given = ([] if config is None else sources.from_file(config), sources.from_pairs(keywords, "Broker()"))
        self._wanted = build_settings(sources.from_pairs(_DEFAULTS, "Broker()"), *given)
        if self._wanted.log_format != "text":
            raise ConfigError(
                "logFormat is for kop-broker, since an embedded broker leaves logging to its program. "
                "Pass logFormat='text', and give your handler a kop.cli.logs.JsonFormatter."
            )
        self._is_temporary = not any(each.key == "dataDirectory" for each in itertools.chain(*given))
        self._topics = partition_counts(topics)
        self.thread_name = f"kop[{next(_numbers)}]"
        """The names of all this broker's threads start with this, which tells its log records from another's."""

        self._lock = threading.RLock()
        self._thread: ServerThread | None = None
        # These last from the first start until close, so that a restart changes nothing that clients know.
        self._settings: Settings | None = None
        self._bootstrap_servers = ""
        self._listeners: dict[str, list[Listener]] = {}
        self._web_listeners: dict[str, Listener] = {}
        self._cleanup = contextlib.ExitStack()
        self._ports_are_held = False

    def __repr__(self) -> str:
        return f"<kop.Broker {self._bootstrap_servers or self.thread_name} {'running' if self.running else 'stopped'}>"

    @property
    def running(self) -> bool:
        return self._thread is not None

    @property
    def settings(self) -> Settings:
        """The settings in force, with the real directory, and the real Kafka, Pulsar and web ports."""
        if self._settings is None:
            raise KopError("The broker has not been started; call start() or use it in a with statement.")
        return self._settings

    @property
    def data_directory(self) -> Path:
        return self.settings.data_directory

    @property
    def listeners(self) -> dict[str, list[Listener]]:
        """The bound addresses, by protocol name. Empty before the first start."""
        return self._listeners

    @property
    def bootstrap_servers(self) -> str:
        """`host:port` of the first Kafka listener, as it is advertised."""
        if "kafka" not in self.settings.messaging_protocols:
            raise KopError("The broker has no Kafka listener, since messagingProtocols leaves kafka out.")
        return self._bootstrap_servers

    @property
    def service_url(self) -> str:
        """What a Pulsar client connects to: over TLS if brokerServicePortTls is set."""
        if not (listeners := self.settings.pulsar_listeners):
            raise KopError('The broker has no Pulsar listener; start it with messagingProtocols="kafka,pulsar".')
        return self._url_of(listeners[-1])

    @property
    def admin_url(self) -> str:
        """Where the admin API, metrics and health checks are: over HTTPS if webServicePortTls is set."""
        if self.settings.web_service_port is None and self.settings.web_service_port_tls is None:
            raise KopError("The broker serves no HTTP, since webServicePort is empty.")
        return self._url_of(self._web_listeners.get("https") or self._web_listeners["http"])

    def start(self) -> Self:
        """Returns once clients can connect. After `stop` it resumes on the same ports and data."""
        with self._lock:
            if self._thread is not None:
                return self
            if self._settings is not None:
                self._run(self._settings)
                return self
            try:
                self._start_afresh()
            except BaseException:
                self.close()
                raise
            return self

    def stop(self) -> None:
        """Finishes the requests under way and stops serving, but keeps the data and the ports for `start`."""
        with self._lock:
            if self._halt() and not self._ports_are_held:
                self._ports_are_held = True
                kafka, pulsar = self._listeners.get("kafka", ()), self._listeners.get("pulsar", ())
                for listener in (*kafka, *pulsar, *self._web_listeners.values()):
                    _hold_port(listener, self._cleanup)

    def restart(self) -> None:
        with self._lock:
            self.stop()
            self.start()

    def close(self) -> None:
        """Stops, and releases everything. A `dataDirectory` that the caller named is left as it is."""
        with self._lock, self._cleanup:
            try:
                self._halt()
            finally:
                self._settings, self._listeners, self._bootstrap_servers = None, {}, ""
                self._ports_are_held = False

    def create_topic(self, name: str, partitions: int | None = None, *, exist_ok: bool = False) -> None:
        """`partitions` defaults to defaultNumPartitions. Raises `kop.errors.TopicExistsError` unless `exist_ok`."""
        with self._lock:
            if self._thread is None:
                raise KopError("The broker is not running; start it before creating a topic.")
            count = self.settings.default_num_partitions if partitions is None else partitions
            try:
                self._thread.call(lambda server: server.service.create_topic(server.service.names.parse(name), count))
            except TopicExistsError:
                if not exist_ok:
                    raise

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        try:
            await _off_the_loop(self.start)
        except asyncio.CancelledError:
            self.close()
            raise
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await _off_the_loop(self.close)

    def _url_of(self, listener: Listener) -> str:
        if listener.is_wildcard:
            loopback = "::1" if ":" in listener.host else "127.0.0.1"
            listener = listener._replace(host=self.settings.advertised_address or loopback)
        return str(listener)

    def _start_afresh(self) -> None:
        self._close_at_exit()
        if self._is_temporary and self._wanted.metadata_store_url is None:
            directory = Path(tempfile.mkdtemp(prefix="kop-"))
            self._cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        else:
            # The caller may change its working directory while the broker runs.
            directory = self._wanted.data_directory.absolute()
        settings = replace(self._wanted, data_directory=directory)
        with _without_import_warnings():
            server = self._run(settings)
        if "kafka" in server.listeners:
            settings = replace(settings, kafka_listeners=tuple(server.listeners["kafka"]))
            self._bootstrap_servers = parse_listeners(server.advertised["kafka"])[0].address
        if "pulsar" in server.listeners:
            ports = {listener.name: listener.port for listener in server.listeners["pulsar"]}
            plain, secure = ports.get(PULSAR_SCHEME), ports.get(PULSAR_TLS_SCHEME)
            settings = replace(settings, broker_service_port=plain, broker_service_port_tls=secure)
        self._web_listeners = server.web_listeners
        ports = {scheme: listener.port for scheme, listener in server.web_listeners.items()}
        self._settings = replace(settings, web_service_port=ports.get("http"), web_service_port_tls=ports.get("https"))
        for name, partitions in self._topics.items():
            self.create_topic(name, partitions, exist_ok=True)

    def _run(self, settings: Settings) -> Server:
        self._thread = ServerThread(settings, self.thread_name)
        try:
            server = self._thread.wait_until_started()
        except BaseException:
            self._halt()
            raise
        self._listeners = {protocol: list(listeners) for protocol, listeners in server.listeners.items()}
        return server

    def _halt(self) -> bool:
        """Returns whether it was running."""
        thread, self._thread = self._thread, None
        if thread is not None:
            thread.stop()
        return thread is not None

    def _close_at_exit(self) -> None:
        owner = os.getpid()

        def close() -> None:
            # A forked child inherits this hook but not the thread, and must leave its parent's data alone.
            if os.getpid() == owner:
                self.close()

        atexit.register(close)
        self._cleanup.callback(atexit.unregister, close)


def partition_counts(topics: Topics) -> dict[str, int | None]:
    """None stands for the default count."""
    if isinstance(topics, Mapping):
        return dict(topics)
    return dict.fromkeys([topics] if isinstance(topics, str) else topics)


def _as_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | set) and not isinstance(value, Listener):
        return ",".join(map(str, value))
    return str(value)


@contextlib.contextmanager
def _without_import_warnings() -> Iterator[None]:
    """Before Python 3.13, kafka-python warns 300 times as it loads. A suite that makes warnings errors would fail."""
    with _warning_filters_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(read|open)_text is deprecated", DeprecationWarning, "kafka|importlib")
        yield


def _hold_port(listener: Listener, cleanup: contextlib.ExitStack) -> None:
    """Keeps a stopped broker's port from going to whoever next asks for a free one, such as another test process.

    On Linux a socket that is bound but not listening refuses clients, and lets the broker bind beside it.
    Other systems allow neither, so there the port is simply free for a while.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            holder = cleanup.enter_context(socket.socket(socket.AF_INET6 if ":" in listener.host else socket.AF_INET))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((listener.host, listener.port))


async def _off_the_loop(call: Callable[[], object]) -> None:
    """Unlike `asyncio.to_thread` this leaves no thread behind, and completes the call even when cancelled."""
    with ThreadPoolExecutor(1) as pool:
        await asyncio.shield(asyncio.wrap_future(pool.submit(call)))
