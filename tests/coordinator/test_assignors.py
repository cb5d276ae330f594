from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kop.coordinator.consumer_schemas import TopicPartition
from kop.coordinator.groups.consumer.assignors import ASSIGNORS, Candidate, assign_uniformly

TOPICS = [UUID(int=number) for number in range(1, 5)]
COUNTS = st.fixed_dictionaries({topic: st.integers(1, 12) for topic in TOPICS})
LEFTOVERS = st.frozensets(st.builds(TopicPartition, st.sampled_from(TOPICS), st.integers(-1, 13)))
MEMBERS = st.lists(st.tuples(st.frozensets(st.sampled_from(TOPICS)), LEFTOVERS), max_size=7).map(
    lambda pairs: [Candidate(f"m{number}", None, *pair) for number, pair in enumerate(pairs)]
)


@pytest.mark.parametrize("name", ASSIGNORS)
@given(MEMBERS, COUNTS)
def test_each_subscribed_partition_goes_to_one_subscriber(name, members, counts):
    deal = ASSIGNORS[name](members, counts)
    subscribed = {topic for member in members for topic in member.topic_ids}
    expected = sorted((topic, index) for topic in subscribed for index in range(counts[topic]))
    assert sorted(where for hand in deal.values() for where in hand) == expected
    assert all(where.topic_id in member.topic_ids for member in members for where in deal[member.member_id])


@given(MEMBERS, COUNTS)
def test_no_move_would_improve_a_uniform_deal_and_dealing_again_moves_nothing(members, counts):
    deal = assign_uniformly(members, counts)
    for hand in deal.values():
        rivals = [member for member in members if any(where.topic_id in member.topic_ids for where in hand)]
        assert all(len(hand) <= len(deal[rival.member_id]) + 1 for rival in rivals)
    again = assign_uniformly([member._replace(previous=deal[member.member_id]) for member in members], counts)
    assert {name: set(hand) for name, hand in again.items()} == {name: set(hand) for name, hand in deal.items()}


@given(st.integers(1, 9), COUNTS)
def test_a_newcomer_takes_only_its_share_and_nothing_else_moves(size, counts):
    members = [Candidate(f"m{number}", None, frozenset(TOPICS), ()) for number in range(size + 1)]
    before = assign_uniformly(members[1:], counts)
    after = assign_uniformly([each._replace(previous=before.get(each.member_id, ())) for each in members], counts)
    assert len(after["m0"]) == sum(counts.values()) // (size + 1)
    assert all(set(after[name]) <= set(hand) for name, hand in before.items())
