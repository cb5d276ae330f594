"""Tells the tally of the work that no client sees. It changes nothing that the broker does."""

from contextlib import ExitStack
from unittest.mock import patch

from kop.ledger.local.store import LocalLedgerStore
from kop.ledger.managed import ManagedLedger
from kop.ledger.offload.mover import Mover
from kop.partition.compaction import Compactor
from tests.support.simulation.tally import APPEND, COMPACTION, OFFLOAD, ROLL


def probing(tally):
    create, rewrite, offload = LocalLedgerStore.create, Compactor._rewrite, Mover.offload

    async def counting_rolls(store, owner, listener):
        writer = await create(store, owner, listener)
        if isinstance(listener, ManagedLedger) and _has_had_a_ledger(listener):
            tally.done(ROLL)
        return writer

    async def counting_rewrites(compactor, ledgers):
        with tally.doing(COMPACTION):
            await rewrite(compactor, ledgers)
        tally.done(COMPACTION)

    async def counting_copies(mover, managed, ledger):
        with tally.doing(OFFLOAD):
            copy = await offload(mover, managed, ledger)
        if copy is not None:
            tally.done(OFFLOAD)
        return copy

    stack = ExitStack()
    stack.enter_context(patch.object(LocalLedgerStore, "create", counting_rolls))
    stack.enter_context(patch.object(Compactor, "_rewrite", counting_rewrites))
    stack.enter_context(patch.object(Mover, "offload", counting_copies))
    return stack


def shown_by_logs(service):
    """Whether any log is in the middle of an append or of a roll."""
    under_way, now_ms = set(), service.clock.now_ms()
    for log in (partition.log for partition in service.topics.partitions() if not partition.error):
        is_appending = log.next_offset > log.end_offset
        if is_appending:
            under_way.add(APPEND)
        if log.open_ledger.is_full(now_ms) if log.open_ledger else is_appending and _has_had_a_ledger(log):
            under_way.add(ROLL)
    return under_way


def _has_had_a_ledger(log):
    """The first ledger after an open is no roll."""
    return any(ledger.epoch == log.chain.epoch for ledger in log.chain.ledgers[-1:])
