"""The table of bundles: ranges of the hashes of a namespace's partitions, each with one owner.

Owners are named by token, which a broker makes anew for each lease. So an owner whose token is not registered is gone
for good, and anyone may replace it. A live owner is replaced only by itself, once it has released the partitions.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Self
from zlib import crc32

from kop import formats
from kop.errors import InvalidArgumentError, LimitError, NotFoundError
from kop.names import Namespace, TopicName

FULL_RANGE = 2**32

_NAME = re.compile(r"0x([0-9a-f]{8})_0x([0-9a-f]{8})")
_start = attrgetter("start")
_fields = attrgetter("start", "end", "owner", "heir", "given", "is_placed")


def point_of(topic: TopicName, index: int) -> int:
    """As in Pulsar, each partition is hashed by its own name, so that a topic spreads."""
    return crc32(f"{topic}-partition-{index}".encode())


def boundary_text(point: int) -> str:
    """Pulsar's last bundle includes its upper bound."""
    return f"0x{min(point, FULL_RANGE - 1):08x}"


@dataclass(slots=True)
class Bundle:
    start: int
    end: int
    owner: str | None = None
    heir: str | None = None
    """Set while the owner is to hand the bundle over. It may be the owner itself, which then loads it afresh."""
    given: int = 0
    """The table's serial number when the owner got it."""
    is_placed: bool = False
    """Whether an unload or a split chose the owner, which balancing is slow to undo."""

    @property
    def name(self) -> str:
        return f"{boundary_text(self.start)}_{boundary_text(self.end)}"

    @property
    def bound_for(self) -> str | None:
        return self.heir or self.owner


@dataclass(slots=True)
class BundleTable:
    namespaces: dict[Namespace, list[Bundle]] = field(default_factory=dict)
    leaving: set[str] = field(default_factory=set)
    """Brokers that are stopping or lack bookies, and take no more."""
    serial: int = 0

    def __iter__(self) -> Iterator[tuple[Namespace, Bundle]]:
        return ((namespace, bundle) for namespace, bundles in self.namespaces.items() for bundle in bundles)

    def copy(self) -> "BundleTable":
        namespaces = {namespace: [replace(each) for each in bundles] for namespace, bundles in self.namespaces.items()}
        return BundleTable(namespaces, set(self.leaving), self.serial)

    def add(self, namespace: Namespace, count: int) -> None:
        if namespace not in self.namespaces:
            self.namespaces[namespace] = even_bundles(count)

    def holding(self, namespace: Namespace, point: int) -> Bundle | None:
        bundles = self.namespaces.get(namespace)
        return bundles[bisect_right(bundles, point, key=_start) - 1] if bundles else None

    def named(self, namespace: Namespace, name: str) -> Bundle:
        if not _NAME.fullmatch(name):
            raise InvalidArgumentError(f"{name[:100]!r} is no bundle's name; one looks like 0x00000000_0x40000000.")
        for bundle in self.namespaces.get(namespace, ()):
            if bundle.name == name:
                return bundle
        raise NotFoundError(f"The namespace {str(namespace)!r} has no bundle {name}; it may have been split.")

    def give(self, bundle: Bundle, token: str | None) -> None:
        self.serial += 1
        bundle.owner, bundle.heir, bundle.given = token, None, self.serial

    def split(self, namespace: Namespace, bundle: Bundle, at: int, most: int) -> Bundle:
        """Returns the upper part. Both keep the owner, so no partition is disturbed."""
        bundles = self.namespaces[namespace]
        if len(bundles) >= most:
            raise LimitError(f"The namespace has loadBalancerNamespaceMaximumBundles={most} bundles already.")
        if not bundle.start < at < min(bundle.end, FULL_RANGE - 1):
            raise InvalidArgumentError(f"The bundle {bundle.name} cannot be split at {boundary_text(at)}.")
        upper = replace(bundle, start=at)
        bundle.end = at
        bundles.insert(bisect_right(bundles, at, key=_start), upper)
        return upper

    def pack(self) -> bytes:
        namespaces = [[*namespace, list(map(_fields, bundles))] for namespace, bundles in self.namespaces.items()]
        return formats.BUNDLE_TABLE.pack(namespaces=namespaces, leaving=sorted(self.leaving), serial=self.serial)

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.BUNDLE_TABLE.reading(data, where) as fields:
            namespaces = {
                Namespace(tenant, name): [Bundle(*each) for each in bundles]
                for tenant, name, bundles in fields["namespaces"]
            }
            return cls(namespaces, set(fields["leaving"]), fields["serial"])


def even_bundles(count: int) -> list[Bundle]:
    return [Bundle(number * FULL_RANGE // count, (number + 1) * FULL_RANGE // count) for number in range(count)]
