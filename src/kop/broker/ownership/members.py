"""The brokers of a cluster. Each is registered under a lease, with a token that no other lease will have."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from kop import formats
from kop.broker.ownership.contract import BrokerInfo
from kop.errors import StartupError, VersionConflictError
from kop.metadata.migration import refuse_unfinished_migration
from kop.metadata.store import Lease, MetadataStore
from kop.system.clock import Clock

log = logging.getLogger(__name__)

BROKERS = "/brokers"
LOADS = "/broker-loads"

_POLL_MS = 100
_LONGEST_WAIT_MS = 120_000  # Longer than ZooKeeper lets a session last, unless it is told otherwise.


class Member(NamedTuple):
    token: str
    info: BrokerInfo


async def read_members(metadata: MetadataStore) -> dict[str, Member]:
    """By token, in the order of their ids."""
    members = []
    for name, stored in (await metadata.children(BROKERS)).items():
        with formats.REGISTRATION.reading(stored.value, f"{BROKERS}/{name}") as fields:
            members.append(Member(fields["token"], BrokerInfo(int(name), fields["advertised"])))
    return {member.token: member for member in sorted(members, key=lambda member: member.info.id)}


class Registration:
    def __init__(
        self,
        broker: BrokerInfo,
        metadata: MetadataStore,
        catch_up: Callable[[], Awaitable[object]],
        on_lost: Callable[[], None],
    ) -> None:
        self.lease: Lease | None = None
        self._token = ""
        self._broker = broker
        self._metadata = metadata
        self._catch_up = catch_up
        self._on_lost = on_lost

    @property
    def token(self) -> str | None:
        """None while no lease is held."""
        return self._token if self.lease is not None and self.lease.is_held else None

    async def take(self) -> None:
        """Raises VersionConflictError while the id is held."""
        await self.release()
        await self._catch_up()  # Or it would serve by the ACLs, and delete by the retention, that it last heard of.
        token = f"{self._broker.id}-{secrets.token_hex(6)}"
        record = formats.REGISTRATION.pack(token=token, advertised=dict(self._broker.advertised))
        lease = await self._metadata.lease(f"{BROKERS}/{self._broker.id}", record)
        try:
            await refuse_unfinished_migration(self._metadata)  # A migration that begins later sees the lease.
        except BaseException:
            await lease.release()
            raise
        self.lease, self._token = lease, token
        self.lease.on_lost(self._on_lost)

    async def take_first(self, clock: Clock) -> None:
        """Waits out the lease of a killed broker with this id. One that goes on reporting its load is alive."""
        deadline_ms, reports = clock.monotonic_ms() + _LONGEST_WAIT_MS, set[int | None]()
        while True:
            try:
                return await self.take()
            except VersionConflictError:
                if not reports:
                    log.info("Broker %d is still registered: waiting for its lease to end", self._broker.id)
            report = await self._metadata.get(f"{LOADS}/{self._broker.id}")
            reports.add(None if report is None else report.version)
            # The first change may be the last words of one that is stopping.
            if len(reports) > 2 or clock.monotonic_ms() >= deadline_ms:
                raise StartupError(
                    f"Another broker of the cluster has the id {self._broker.id}; give this one its own brokerId."
                )
            await clock.sleep(_POLL_MS)

    async def release(self) -> None:
        if self.lease is not None:
            await self.lease.release()
