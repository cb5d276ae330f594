"""Deals partitions to members. The result depends on nothing but the arguments."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from kop.coordinator.consumer_schemas import TopicPartition

DEFAULT_ASSIGNOR = "uniform"
_MAX_BALANCING_PASSES = 16


class Candidate(NamedTuple):
    member_id: str
    instance_id: str | None
    topic_ids: frozenset[UUID]
    previous: Collection[TopicPartition]


Deal = dict[str, list[TopicPartition]]
Assignor = Callable[[Sequence[Candidate], Mapping[UUID, int]], Deal]
"""Takes the members, and the partition count of each topic that any of them subscribes to."""


class _Pool(NamedTuple):
    """Topics that have the same subscribers. Most groups have one pool, which keeps the work near linear."""

    topic_ids: list[UUID]
    members: list[Candidate]


def assign_ranges(members: Sequence[Candidate], partition_counts: Mapping[UUID, int]) -> Deal:
    """Topics of equal size are split alike. Static members are ordered by instance, so a restart moves nothing."""
    deal: Deal = {member.member_id: [] for member in members}
    for pool in _pools(members):
        order = sorted(pool.members, key=lambda each: (each.instance_id is None, each.instance_id or each.member_id))
        for topic_id in pool.topic_ids:
            share, extra = divmod(partition_counts[topic_id], len(order))
            for place, member in enumerate(order[: partition_counts[topic_id]]):
                start = place * share + min(place, extra)
                indexes = range(start, start + share + (place < extra))
                deal[member.member_id] += [TopicPartition(topic_id, index) for index in indexes]
    return deal


def assign_uniformly(members: Sequence[Candidate], partition_counts: Mapping[UUID, int]) -> Deal:
    """A partition stays where it is, unless another of its subscribers has at least two partitions fewer."""
    pools = _pools(members)
    hands: list[Deal] = [{member.member_id: [] for member in pool.members} for pool in pools]
    hand_of = {topic_id: hand for pool, hand in zip(pools, hands, strict=True) for topic_id in pool.topic_ids}
    loads = {member.member_id: 0 for member in members}
    kept = set()
    for member in members:
        # Partitions are taken from the end of a hand, so this order spreads the loss over the topics.
        for where in sorted(member.previous, key=lambda each: (each.partition, each.topic_id.int)):
            exists = where.topic_id in member.topic_ids and 0 <= where.partition < partition_counts[where.topic_id]
            if exists and where not in kept:
                kept.add(where)
                hand_of[where.topic_id][member.member_id].append(where)
                loads[member.member_id] += 1
    for pool, hand in zip(pools, hands, strict=True):
        every = (TopicPartition(each, index) for each in pool.topic_ids for index in range(partition_counts[each]))
        _deal_out([where for where in every if where not in kept], hand, loads)
    for _ in range(_MAX_BALANCING_PASSES):
        if not sum(_balance(hand, loads) for hand in hands):
            break
    deal: Deal = {member_id: [] for member_id in loads}
    for hand in hands:
        for member_id, partitions in hand.items():
            deal[member_id] += partitions
    return deal


ASSIGNORS: Mapping[str, Assignor] = {"uniform": assign_uniformly, "range": assign_ranges}


def _pools(members: Sequence[Candidate]) -> list[_Pool]:
    """Those with the fewest subscribers come first, since they leave the least choice."""
    cohorts = defaultdict(list)
    for member in sorted(members, key=lambda each: each.member_id):
        cohorts[member.topic_ids].append(member)
    readers = defaultdict(list)
    for number, topic_ids in enumerate(cohorts):
        for topic_id in topic_ids:
            readers[topic_id].append(number)
    shared = defaultdict(list)
    for topic_id in sorted(readers):
        shared[tuple(readers[topic_id])].append(topic_id)
    numbered = list(cohorts.values())
    pools = [_Pool(ids, [each for number in numbers for each in numbered[number]]) for numbers, ids in shared.items()]
    return sorted(pools, key=lambda pool: len(pool.members))


def _deal_out(partitions: Sequence[TopicPartition], hand: Deal, loads: dict[str, int]) -> None:
    lightest = sorted((loads[member_id], member_id) for member_id in hand)
    for where in partitions:
        member_id = lightest[0][1]
        hand[member_id].append(where)
        loads[member_id] += 1
        heapq.heapreplace(lightest, (loads[member_id], member_id))


def _balance(hand: Deal, loads: dict[str, int]) -> int:
    """Returns the number of moves.

    The lowest load only rises and the highest only falls, so no member both gives and takes, and the entry that it has
    in the other heap can never cause a move.
    """
    lightest = sorted((loads[member_id], member_id) for member_id in hand)
    heaviest = sorted((-loads[member_id], member_id) for member_id in hand if hand[member_id])
    moves = 0
    while heaviest and -heaviest[0][0] - lightest[0][0] > 1:
        giver, taker = heapq.heappop(heaviest)[1], lightest[0][1]
        hand[taker].append(hand[giver].pop())
        loads[giver] -= 1
        loads[taker] += 1
        heapq.heapreplace(lightest, (loads[taker], taker))
        if hand[giver]:
            heapq.heappush(heaviest, (-loads[giver], giver))
        moves += 1
    return moves
