"""SCRAM credentials, one record for each user. Every login reads the store, so a change counts at once."""

import asyncio
import hashlib
import hmac
import secrets
from collections import Counter, defaultdict
from contextlib import suppress

from kop import formats
from kop.errors import LimitError, VersionConflictError
from kop.metadata.store import ABSENT, MetadataStore
from kop.names import Namespace
from kop.security.identity import namespace_in
from kop.security.scram import Credential
from kop.security.scram_decoys import Shape, decoy
from kop.system.clock import Clock

MAX_USERS = 10_000
MAX_USERS_PER_TENANT = 1000
MIN_ITERATIONS = 4096
MAX_ITERATIONS = 16384
MAX_SALT_BYTES = 1024
RECOUNT_INTERVAL_MS = 30_000
"""The longest for which users that other brokers add or delete stay out of the limits and the decoys."""

_USERS = "/scram-users"
_DECOY_KEY = "/scram-decoy"

Credentials = dict[str, Credential]
"""By mechanism."""


class _Census:
    def __init__(self, users: dict[str, Credentials]) -> None:
        self.users: Counter[str] = Counter()
        """By tenant. The empty one has those that are named after no namespace."""
        self.shapes: defaultdict[tuple[str, str], Counter[Shape]] = defaultdict(Counter)
        """By tenant and mechanism."""
        for user, credentials in users.items():
            self.count(user, credentials, 1)

    def count(self, user: str, credentials: Credentials, change: int) -> None:
        tenant = _tenant(user)
        self.users[tenant] += change if credentials else 0
        if not self.users[tenant]:
            del self.users[tenant]
        for mechanism, credential in credentials.items():
            shapes, shape = self.shapes[tenant, mechanism], Shape.of(credential)
            shapes[shape] += change
            if not shapes[shape]:
                del shapes[shape]
            if not shapes:
                del self.shapes[tenant, mechanism]


class ScramUsers:
    def __init__(self, metadata: MetadataStore, clock: Clock, *, is_shared: bool) -> None:
        self._metadata = metadata
        self._clock = clock
        self._is_unwatched = is_shared
        self._is_outdated = False
        self._counted_ms = 0
        self._decoy_seed: bytes | None = None
        self._changing = asyncio.Lock()
        self._census: _Census | None = None

    async def all(self) -> dict[str, Credentials]:
        stored = await self._metadata.children(_USERS)
        return await asyncio.to_thread(dict, (_unpack(each.value, f"{_USERS}/{name}") for name, each in stored.items()))

    async def get(self, user: str) -> Credentials:
        stored = await self._metadata.get(_key(user))
        return _unpack(stored.value, _key(user))[1] if stored else {}

    async def named_after(self, namespace: Namespace) -> list[str]:
        """Waits for the changes under way."""
        async with self._changing:
            return [user for user in await self.all() if namespace_in(user) == str(namespace)]

    async def for_login(self, user: str, mechanism: str) -> Credential:
        """An unknown user gets a decoy that no password fits, and whose salt is as steady as a real one."""
        if (census := self._census) is None or self._is_recount_due():
            async with self._changing:
                census = await self._counted()
        noise = hmac.digest(await self._seed(), f"{mechanism},{user}".encode(), "sha256")
        # Each tenant is imitated by itself, so that one cannot make the others' users stand out.
        shapes = census.shapes.get((_tenant(user), mechanism)) or census.shapes.get(("", mechanism))
        made_up = decoy(mechanism, noise, shapes or Counter())
        return (await self.get(user)).get(mechanism, made_up)

    async def change(self, user: str, mechanism: str, credential: Credential | None) -> bool:
        """None deletes the credential, and then False means that there was none. Raises LimitError."""
        async with self._changing:
            while True:
                with suppress(VersionConflictError):
                    return await self._try_change(user, mechanism, credential)

    async def _try_change(self, user: str, mechanism: str, credential: Credential | None) -> bool:
        key, tenant = _key(user), _tenant(user)
        stored = await self._metadata.get(key)
        before = _unpack(stored.value, key)[1] if stored else {}
        credentials = dict(before)
        if credential is not None:
            credentials[mechanism] = credential
        elif credentials.pop(mechanism, None) is None:
            return False
        census = await self._counted()
        counts = census.users
        if stored is None and (counts.total() >= MAX_USERS or (tenant and counts[tenant] >= MAX_USERS_PER_TENANT)):
            raise LimitError(f"There may be {MAX_USERS_PER_TENANT} SCRAM users in a tenant, and {MAX_USERS} in all.")
        version = stored.version if stored else ABSENT
        try:
            if credentials:
                await self._metadata.put(key, _pack(user, credentials), version)
            else:
                await self._metadata.delete(key, version)
        except BaseException:
            self._census = None  # The outcome is unknown.
            raise
        census.count(user, before, -1)
        census.count(user, credentials, 1)
        return True

    async def _counted(self) -> _Census:
        """The caller holds the lock."""
        if self._is_unwatched:
            self._is_unwatched = False
            self._metadata.watch(_USERS, self._outdate)
        if self._census is None or self._is_recount_due():
            self._census, self._is_outdated, self._counted_ms = None, False, self._clock.monotonic_ms()
            self._census = await asyncio.to_thread(_Census, await self.all())
        return self._census

    def _outdate(self) -> None:
        self._is_outdated = True

    def _is_recount_due(self) -> bool:
        return self._is_outdated and self._clock.monotonic_ms() - self._counted_ms >= RECOUNT_INTERVAL_MS

    async def _seed(self) -> bytes:
        while self._decoy_seed is None:
            if stored := await self._metadata.get(_DECOY_KEY):
                with formats.SCRAM_DECOY.reading(stored.value, _DECOY_KEY) as fields:
                    self._decoy_seed = bytes.fromhex(fields["seed"])
            else:
                with suppress(VersionConflictError):
                    await self._metadata.put(_DECOY_KEY, formats.SCRAM_DECOY.pack(seed=secrets.token_hex()), ABSENT)
        return self._decoy_seed


def _tenant(user: str) -> str:
    return namespace_in(user).partition("/")[0]


def _key(user: str) -> str:
    return f"{_USERS}/{hashlib.sha256(user.encode()).hexdigest()}"


def _pack(user: str, credentials: Credentials) -> bytes:
    rows = {
        mechanism: [each.iterations, each.salt.hex(), each.stored_key.hex(), each.server_key.hex()]
        for mechanism, each in credentials.items()
    }
    return formats.SCRAM_USER.pack(user=user, credentials=rows)


def _unpack(value: bytes, key: str) -> tuple[str, Credentials]:
    """Raises DamageError."""
    with formats.SCRAM_USER.reading(value, key) as record:
        rows = record["credentials"].items()
        return record["user"], {mechanism: Credential(row[0], *map(bytes.fromhex, row[1:])) for mechanism, row in rows}
