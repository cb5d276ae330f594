"""The byte rates of users and client ids, as they are stored, and which of them applies to a client."""

import json
import logging
from collections.abc import Callable, Mapping
from enum import StrEnum
from itertools import product
from typing import NamedTuple, Self

from kop import formats
from kop.broker.changes import Changes
from kop.broker.tenants.table import Table
from kop.errors import LimitError

log = logging.getLogger(__name__)

MAX_ENTITIES = 10_000
DEFAULT = ""
"""In place of a name: each user, or each client id, that has no rate of its own."""


class Direction(StrEnum):
    PRODUCE = "produce"
    FETCH = "fetch"


RateChanges = Mapping[Direction, int | None]
"""None removes a rate."""


class Rates(dict[Direction, int]):
    """Bytes a second."""

    @classmethod
    def of(cls, rates: RateChanges) -> Self:
        return cls({direction: rate for direction, rate in rates.items() if rate is not None})

    def pack(self) -> bytes:
        return formats.CLIENT_QUOTA.pack(rates=self)

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.CLIENT_QUOTA.reading(data, where) as fields:
            return cls({Direction(name): int(rate) for name, rate in fields["rates"].items()})


class Entity(NamedTuple):
    """None leaves a part out: all of a user's client ids then share the rate, or all users of a client id."""

    user: str | None
    client_id: str | None

    def __str__(self) -> str:
        return json.dumps(self)


class ClientRates:
    def __init__(self, changes: Changes, on_change: Callable[[], None]) -> None:
        self._table = Table(
            changes, "/client-quotas", lambda text: Entity(*json.loads(text)), Rates.unpack, lambda *_: on_change()
        )
        self.by_entity: Mapping[Entity, Rates] = self._table.records
        self._changes = changes

    def find(self, user: str, client_id: str, direction: Direction) -> tuple[Entity, int] | None:
        """Kafka's precedence: the user decides before the client id, and a name before the default before neither."""
        if self.by_entity:
            for entity in map(Entity._make, product((user, DEFAULT, None), (client_id, DEFAULT, None))):
                rates = self.by_entity.get(entity)
                if rates is not None and direction in rates:
                    return entity, rates[direction]
        return None

    def changed(self, entity: Entity, changes: RateChanges) -> Rates:
        """What the entity's rates would become. Raises LimitError."""
        rates = Rates.of({**self.by_entity.get(entity, {}), **changes})
        if rates and entity not in self.by_entity and len(self.by_entity) >= MAX_ENTITIES:
            raise LimitError(f"There are {MAX_ENTITIES} quotas for users and client ids, the most there can be.")
        return rates

    async def alter(self, entity: Entity, changes: RateChanges) -> None:
        """Returns once the change is durable and in effect."""
        async with self._changes.turn():
            if rates := self.changed(entity, changes):
                await self._table.put(entity, rates)
            elif entity in self.by_entity:
                await self._table.delete(entity)
        log.info("%r now has the rates %r", entity, {str(direction): rate for direction, rate in rates.items()})
