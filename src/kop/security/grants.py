"""Pulsar's `produce` and `consume` grants, which are names for sets of ACLs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from kop.security.acls import USER, WILDCARD, Acl, Effect, Pattern
from kop.security.resources import Kind, Operation


class Action(StrEnum):
    PRODUCE = "produce"
    CONSUME = "consume"


_OPERATIONS = {Action.PRODUCE: Operation.WRITE, Action.CONSUME: Operation.READ}
_ACTIONS = {
    Operation.WRITE: (Action.PRODUCE,),
    Operation.READ: (Action.CONSUME,),
    Operation.ALL: (Action.PRODUCE, Action.CONSUME),
}


class Grant(NamedTuple):
    role: str
    action: Action
    topic: str
    """A local name, or the wildcard for the whole namespace."""

    @property
    def acl(self) -> Acl:
        """The rule that is the grant."""
        return self._allow(Kind.TOPIC, self.topic, _OPERATIONS[self.action])

    @property
    def companions(self) -> list[Acl]:
        """What else a client needs in order to use the grant. A role's grants share these."""
        if self.action is Action.CONSUME:
            return [self._allow(Kind.GROUP, WILDCARD, Operation.READ)]
        creation = [self._allow(Kind.TOPIC, WILDCARD, Operation.CREATE)] if self.topic == WILDCARD else []
        return [self._allow(Kind.TRANSACTIONAL_ID, WILDCARD, Operation.WRITE), *creation]

    def _allow(self, kind: Kind, name: str, operation: Operation) -> Acl:
        return Acl(kind, name, Pattern.LITERAL, USER + self.role, WILDCARD, operation, Effect.ALLOW)


def grants_in(acls: Iterable[Acl]) -> list[Grant]:
    """The grants that these rules amount to."""
    return [
        Grant(acl.principal.removeprefix(USER), action, acl.name)
        for acl in acls
        if (acl.kind, acl.pattern, acl.host, acl.effect) == (Kind.TOPIC, Pattern.LITERAL, WILDCARD, Effect.ALLOW)
        and acl.principal.startswith(USER)
        for action in _ACTIONS.get(acl.operation, ())
    ]


@dataclass(frozen=True, slots=True)
class Rules:
    """All the ACLs of a namespace. They count alike, and differ only in how long they last."""

    written: frozenset[Acl] = frozenset()
    """Made as ACLs. As in Kafka, they are about names, and outlast a topic."""
    granted: frozenset[Acl] = frozenset()
    """Made by grants. As in Pulsar, they go with their topic, and a companion goes with the last grant to need it."""

    @property
    def acls(self) -> frozenset[Acl]:
        return self.written | self.granted

    def adding(self, acls: Iterable[Acl]) -> Self:
        return type(self)(self.written.union(acls), self.granted)

    def removing(self, acls: Collection[Acl]) -> Self:
        return type(self)(self.written.difference(acls), _without(self.granted, acls))

    def granting(self, role: str, actions: Collection[Action], topic: str) -> Self:
        """Makes `actions` all that the role is granted there. A rule that allows more than that is removed."""
        excess = [
            acl
            for acl in self.acls
            if acl.name == topic
            and acl.principal == USER + role
            and any(grant.action not in actions for grant in grants_in([acl]))
        ]
        grants = [Grant(role, action, topic) for action in actions]
        kept = self.removing(excess)
        return type(self)(kept.written, kept.granted.union(*((each.acl, *each.companions) for each in grants)))

    def without_grants_on(self, topic: str) -> Self:
        lapsed = [acl for acl in self.granted if acl.name == topic]
        return type(self)(self.written, _without(self.granted, lapsed)) if lapsed else self


def _without(granted: frozenset[Acl], removed: Collection[Acl]) -> frozenset[Acl]:
    """The companions that no grant needs any more go too."""
    left, principals = granted.difference(removed), {acl.principal for acl in removed}
    theirs = [acl for acl in left if acl.principal in principals]
    # A role's grants on single topics all have the same companions, so one stands for them.
    unlike = {(acl.principal, acl.kind, acl.operation, acl.name == WILDCARD): acl for acl in theirs}.values()
    needed = {companion for grant in grants_in(unlike) for companion in grant.companions}
    return left.difference(acl for acl in unlike if acl not in needed and not grants_in([acl]))
