"""What a fixture's brokers find around them, the same when it is written and whenever it is opened."""

import asyncio
import json
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from obstore.store import LocalStore

import kop
from kop.system.clock import Clock
from tests.support.group_client import GroupClient
from tests.support.http import Http
from tests.support.pulsar import official_client
from tests.support.secured import SUPER_USER, client_settings, connect_as, secured_settings, token

SOURCE_HOST = "source.invalid"
"""The link's stored address, which leads only to the source that a stage has started."""
PASSWORD = "sesame"


class Stage(ExitStack):
    """`root` has the layout of a fixture. The brokers' clock runs on from `start_ms`, so that no fixture ages."""

    def __init__(self, root, start_ms=None):
        super().__init__()
        self.root = root
        self._shift_ms = 0 if start_ms is None else start_ms - time.time_ns() // 1_000_000
        self._source = None

    def __enter__(self):
        self.enter_context(patch.object(Clock, "now_ms", lambda _clock: self.now_ms()))
        self.enter_context(patch("obstore.store.S3Store", self._open_bucket))
        self.enter_context(patch("asyncio.open_connection", self._diverting(asyncio.open_connection)))
        return self

    def now_ms(self):
        return time.time_ns() // 1_000_000 + self._shift_ms

    @contextmanager
    def broker(self, directory="data", **settings):
        config, settings = self.root / "broker.conf", secured_settings(**settings)
        with kop.Broker(config=config, dataDirectory=self.root / directory, **settings) as broker:
            running = Running(broker)
            with running.client:
                running.client.wait_for_coordinator()
                yield running

    @contextmanager
    def source(self):
        with self.broker("source") as self._source:
            try:
                yield self._source
            finally:
                self._source = None

    def _open_bucket(self, bucket, **_options):
        return LocalStore(self.root / "s3" / bucket, mkdir=True)

    def _diverting(self, connect):
        async def divert(host, port, **options):
            if host == SOURCE_HOST:
                if self._source is None:
                    raise ConnectionRefusedError
                host, port = "127.0.0.1", self._source.port
            return await connect(host, port, **options)

        return divert


class Running:
    """A broker, as its super-user reaches it."""

    def __init__(self, broker):
        self.port = broker.listeners["kafka"][0].port
        self.token = token(SUPER_USER, expires_in=None)
        self.client = connect_as(self.port, SUPER_USER, expires_in=None, kind=GroupClient)
        self.http = Http(broker.admin_url, self.token)
        self.client_settings = {"bootstrap.servers": broker.bootstrap_servers, **client_settings(SUPER_USER)}
        self._service_url = broker.service_url

    def pulsar(self):
        return official_client(self._service_url, self.token)


def read_json(path):
    return json.loads(path.read_text())


def write_json(path, value, depth):
    """Whatever lies `depth` levels down has a line to itself."""
    path.write_text(_lines(value, depth, "") + "\n")


def _lines(value, depth, indent):
    if depth == 0 or not isinstance(value, dict | list) or len(json.dumps(value)) < 100:
        return json.dumps(value)
    inner = f"{indent} "
    if isinstance(value, list):
        brackets, items = "[]", [_lines(each, depth - 1, inner) for each in value]
    else:
        brackets, items = "{}", [f"{json.dumps(key)}: {_lines(each, depth - 1, inner)}" for key, each in value.items()]
    return f"{brackets[0]}\n" + ",\n".join(inner + item for item in items) + f"\n{indent}{brackets[1]}"
