"""The cluster that a migration fills: whether it may, and the mark that keeps brokers out meanwhile."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from kop import formats
from kop.broker.ownership.members import BROKERS
from kop.errors import InUseError, VersionConflictError
from kop.ledger.chain import stored_chain
from kop.ledger.context import LedgerContext
from kop.metadata.keys import TOPICS
from kop.metadata.migration import UNFINISHED_KEY
from kop.names import OFFSETS_TOPIC, TopicName
from kop.offline.directory import log_name
from kop.offline.migration.source import Source
from kop.partition.partition import Partition
from kop.system.tasks import for_each

_FINISHED_KEY = "/finished-migration"
_RUNNING_KEY = "/running-migration"
_POLL_MS = 200
_MADE_BY_USERS = {
    "/tenants": "tenants",
    "/namespaces": "namespaces",
    "/scram-users": "SCRAM users",
    "/client-quotas": "client quotas",
    "/links": "cluster links",
}


class Target:
    """The mark lists all that its migration may have written, so that another try can remove that."""

    def __init__(self, context: LedgerContext, source: Source) -> None:
        self._context = context
        self._metadata = context.metadata
        self._source = source

    @asynccontextmanager
    async def alone(self, patience_ms: int) -> AsyncIterator[None]:
        """Keeps other migrations out. The lease of one that was killed is waited for."""
        clock = self._context.clock
        deadline_ms = clock.monotonic_ms() + patience_ms
        while True:
            try:
                lease = await self._metadata.lease(_RUNNING_KEY, formats.MIGRATION.pack())
                break
            except VersionConflictError:
                if clock.monotonic_ms() >= deadline_ms:
                    raise InUseError("Another `kop migrate` is filling this cluster.") from None
                await clock.sleep(_POLL_MS)
        try:
            yield
        finally:
            await lease.release()

    async def is_finished(self) -> bool:
        finished = await self._record(_FINISHED_KEY)
        is_ours = finished is not None and finished["fingerprint"] == self._source.fingerprint
        return is_ours and await self._record(UNFINISHED_KEY) is None

    async def begin(self) -> None:
        """Keeps only what an earlier try has copied of the directory as it is now."""
        mark = await self._record(UNFINISHED_KEY) or await self._claim()
        if mark["source"] != self._source.id:
            raise InUseError(
                "The cluster is half migrated from another data directory: finish that, or name an empty cluster."
            )
        if mark["fingerprint"] != self._source.fingerprint:
            await for_each(mark["keys"], self._metadata.delete)
            await for_each(mark["logs"], partial(Partition.delete, context=self._context))
            logs = (partition.log_name for partition in self._source.partitions)
            await self._mark(self._source.fingerprint, self._source.values, logs)

    async def finish(self) -> None:
        values = self._source.values
        await for_each(values, lambda key: self._metadata.put(key, values[key]))
        await self._metadata.put(_FINISHED_KEY, formats.MIGRATION.pack(fingerprint=self._source.fingerprint))
        await self._metadata.delete(UNFINISHED_KEY)

    async def _claim(self) -> dict[str, Any]:
        """A broker looks for the mark after it has registered, so of the two at least one sees the other."""
        mark = await self._mark(None, *await self._disposable())
        if await self._metadata.children(BROKERS):
            await self._metadata.delete(UNFINISHED_KEY)
            raise _brokers_run()
        return mark

    async def _disposable(self) -> tuple[list[str], list[str]]:
        """The keys and logs of the empty offsets topic that brokers make by themselves. Anything else is refused."""
        keys, logs = [], []
        for name, record in (await self._metadata.children(TOPICS)).items():
            keys.append(key := f"{TOPICS}/{name}")
            fields = formats.TOPIC.unpack(record.value, key)
            if (topic := TopicName(*fields["name"])).local_name != OFFSETS_TOPIC:
                raise _holds(f"the topic {str(topic)!r}")
            logs += [log_name(fields["id"], index) for index in range(fields["partitions"])]
        for log in logs:
            if (chain := await stored_chain(log, self._metadata)) and (chain.ledgers or chain.end_offset):
                raise _holds("groups or transactions")
        for parent, what in _MADE_BY_USERS.items():
            if await self._metadata.children(parent):
                raise _holds(what)
        if await self._metadata.children(BROKERS):
            raise _brokers_run()
        return keys, logs

    async def _mark(self, fingerprint: str | None, keys: Iterable[str], logs: Iterable[str]) -> dict[str, Any]:
        mark = {"source": self._source.id, "fingerprint": fingerprint, "keys": list(keys), "logs": list(logs)}
        await self._metadata.put(UNFINISHED_KEY, formats.MIGRATION.pack(**mark))
        return mark

    async def _record(self, key: str) -> dict[str, Any] | None:
        stored = await self._metadata.get(key)
        return None if stored is None else formats.MIGRATION.unpack(stored.value, key)


def _holds(what: str) -> InUseError:
    return InUseError(
        f"The cluster already holds {what}. A migration needs an empty one, such as a new root in metadataStoreUrl."
    )


def _brokers_run() -> InUseError:
    return InUseError("Brokers of the cluster are running: stop them all, and then migrate.")
