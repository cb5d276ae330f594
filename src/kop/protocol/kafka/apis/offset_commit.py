"""OffsetCommit. Topics are named, or from version 10 given by id."""

import asyncio
from collections.abc import Awaitable

from kop.coordinator.groups.coordinator import GroupCoordinator
from kop.coordinator.groups.messages import Commit
from kop.coordinator.machine import Refusal
from kop.protocol.kafka.access import Access
from kop.protocol.kafka.api import Peer, RequestContext
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.commit_wire import CommitRequest
from kop.protocol.kafka.commits import CommitResults, Outcomes
from kop.protocol.kafka.coordinated import code_of
from kop.protocol.kafka.guard import Guard
from kop.protocol.kafka.handled_exchange import HandledExchange
from kop.protocol.kafka.wire import WireReader
from kop.security.resources import Operation

MESSAGES = Messages("OffsetCommit")
ACCESS = Access(group=Operation.READ, topic=Operation.READ)


class CommitExchange(HandledExchange):
    def __init__(self, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        super().__init__(peer, context, wire)
        self._results = CommitResults(CommitRequest(wire, context.version, False))

    def start(self) -> object:
        context, group_id = self.context, self._results.request.group_id
        guard = Guard(ACCESS, context.session, context.service, context.coordinators)
        groups = guard.groups
        commit = self._results.sift(guard, groups.check_permit(group_id), context.version >= 9)
        if not commit.offsets:
            return []
        if (vetting := groups.vet_commit(group_id, commit)) is not None:
            return _commit_after(vetting, groups, group_id, commit)
        return groups.commit(group_id, commit)

    def encode(self, outcome: Outcomes) -> bytes:
        if self.context.version < 9 and outcome is Refusal.GROUP_ID_NOT_FOUND:
            outcome = Refusal.ILLEGAL_GENERATION
        return self._results.encode(outcome, code_of, self.context, MESSAGES)


async def _commit_after(
    vetting: Awaitable[Refusal | None], groups: GroupCoordinator, group_id: str, commit: Commit
) -> Refusal | asyncio.Future[Outcomes]:
    """The connection's later requests wait, so that they stay behind this one."""
    return await vetting or groups.commit(group_id, commit)
