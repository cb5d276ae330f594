"""What is kept of a tenant and of a namespace, which values it may have, and how it is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from kop import formats
from kop.config.values import INT32_MAX, INT64_MAX
from kop.errors import InvalidArgumentError, LimitError
from kop.security.acls import MAX_TEXT_LENGTH, USER, WILDCARD, Acl, Effect, Pattern
from kop.security.grants import Rules
from kop.security.resources import Kind, Operation

MAX_RECORD_BYTES = 900_000  # ZooKeeper takes 1 MB in a request.
MAX_TENANT_LIST_LENGTH = 100
MAX_ROLE_LENGTH = MAX_TEXT_LENGTH - len(USER)

_ROOM_FOR_POLICIES = 1000


class Limits(NamedTuple):
    """None is no limit."""

    produce_bytes_per_second: int | None = None
    fetch_bytes_per_second: int | None = None
    max_connections: int | None = None
    max_partitions: int | None = None
    max_storage_bytes: int | None = None

    def check(self) -> None:
        for name, value in self._asdict().items():
            if value is not None:
                _check_number(name, value, 1 if name.endswith("_per_second") else 0, INT64_MAX)


NO_LIMITS = Limits()


class NamespaceRetention(NamedTuple):
    """In the place of defaultRetentionTimeInMinutes and defaultRetentionSizeInMB, with the same meanings."""

    time_minutes: int
    size_mb: int

    def check(self) -> None:
        _check_number("The retention time", self.time_minutes, -1, INT32_MAX)
        _check_number("The retention size", self.size_mb, -1, INT32_MAX)
        if (self.time_minutes == 0) != (self.size_mb == 0):
            raise InvalidArgumentError(
                "A retention limit of 0 keeps nothing, whatever the other says: use -1 for no limit, or 0 for both."
            )


class Tenant(NamedTuple):
    admin_roles: tuple[str, ...] = ()
    allowed_clusters: tuple[str, ...] = ()
    """Kept for Pulsar's tools, which send it and read it back."""

    @classmethod
    def checked(cls, admin_roles: Iterable[str], allowed_clusters: Iterable[str]) -> Self:
        tenant = cls(tuple(dict.fromkeys(admin_roles)), tuple(dict.fromkeys(allowed_clusters)))
        if max(map(len, tenant)) > MAX_TENANT_LIST_LENGTH:
            raise LimitError(f"A tenant has at most {MAX_TENANT_LIST_LENGTH} admin roles, and as many clusters.")
        for role in tenant.admin_roles:
            check_role(role)
        if WILDCARD in tenant.admin_roles:
            raise InvalidArgumentError("Name each admin role: there is no wildcard for them.")
        if not all(0 < len(cluster) < 250 and cluster.isascii() for cluster in tenant.allowed_clusters):
            raise InvalidArgumentError("A cluster's name has 1 to 249 ASCII characters.")
        return tenant

    def pack(self) -> bytes:
        return formats.TENANT.pack(**self._asdict())

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.TENANT.reading(data, where) as fields:
            return cls(tuple(fields["admin_roles"]), tuple(fields["allowed_clusters"]))


@dataclass(frozen=True, slots=True)
class Policies:
    """A namespace is one record, so that a change to it is whole, and nothing of it outlives its deletion."""

    retention: NamespaceRetention | None = None
    """None leaves it to the broker's settings."""
    limits: Limits = NO_LIMITS
    rules: Rules = field(default_factory=Rules)

    def pack(self) -> bytes:
        rules = {"acls": list(self.rules.written), "granted": list(self.rules.granted)}
        record = formats.NAMESPACE.pack(retention=self.retention, limits=self.limits._asdict(), **rules)
        most = MAX_RECORD_BYTES - _ROOM_FOR_POLICIES
        if len(record) > most and len(formats.NAMESPACE.pack(**rules)) > most:
            raise LimitError(f"The ACLs of one namespace must fit in {MAX_RECORD_BYTES} bytes.")
        return record

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.NAMESPACE.reading(data, where) as fields:
            retention = None if fields["retention"] is None else NamespaceRetention(*fields["retention"])
            return cls(retention, Limits(**fields["limits"]), Rules(_acls(fields["acls"]), _acls(fields["granted"])))


def check_role(role: str) -> None:
    if not 0 < len(role) <= MAX_ROLE_LENGTH or not role.isprintable():
        raise InvalidArgumentError(f"A role has 1 to {MAX_ROLE_LENGTH} printable characters.")


def _check_number(what: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise InvalidArgumentError(f"{what} must be a whole number from {least} to {most}.")


def _acls(rows: list[list[Any]]) -> frozenset[Acl]:
    return frozenset(
        Acl(Kind(kind), name, Pattern(pattern), principal, host, Operation(operation), Effect(effect))
        for kind, name, pattern, principal, host, operation, effect in rows
    )
