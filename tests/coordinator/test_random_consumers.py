"""Whatever members of both protocols do, no partition has two holders, and a compacted log gives the same group."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from kop.coordinator.groups.consumer.messages import ConsumerGroupDescription
from kop.coordinator.groups.limits import GroupQuotas
from kop.coordinator.groups.messages import GroupState
from tests.coordinator.consumer_stage import ConsumerStage, compacted


def random_command(chance):
    name, old = chance.choice("abc"), chance.choice("xy")
    instance = " instance=one" if name == "c" else ""
    old_instance = " instance=one" if old == "y" else ""
    commands = {
        f"beat {name}{instance} epoch=0 topics={chance.choice(['t', 't,u', ''])}": 3,
        f"beat {name}{instance} owns=given": 10,
        f"beat {name}{instance}": 4,
        f"beat {name}{instance} pattern={chance.choice(['', 'u', '.*'])}": 1,
        f"beat {name}{instance} assignor={chance.choice(['range', 'uniform'])}": 0.5,
        f"beat {name}{instance} epoch={chance.choice([-1, -1, -2])}": 3,
        f"join-consumer {old}{old_instance} {chance.choice(['member=', 'member=', '', 'owns=t:0,t:1'])}": 4,
        f"sync-consumer {old} x=t:0 y=t:1": 3,
        f"heartbeat {old}": 2,
        f"leave {chance.choice([old, name])}": 0.5,
        "leave a b c": 1.5,
        f"commit {name} t:0:{chance.randrange(100)}": 1,
        f"advance {chance.choice([1000, 11_000, 31_000])}": 1.5,
        "delete": 0.5,
        "compact": 0.5,
        f"restart group_consumer_assignment_interval_ms={chance.choice([0, 1000])}": 0.5,
    }
    return chance.choices(list(commands), list(commands.values()))[0]


def change_a_topic(stage, chance):
    topic = stage.find("u")
    if topic is None:
        stage.perform("create-topic u")
    else:
        stage.perform(chance.choice(["delete-topic u", f"grow u {topic.partition_count + 2}"]))


def view(machine):
    group = machine.describe_consumers("g")
    if isinstance(group, ConsumerGroupDescription):
        group = group._replace(members={member.member_id: member for member in group.members})
    return group, machine.fetch("g", None)


@pytest.mark.parametrize("seed", range(20))
def test_the_log_matches_memory_however_much_of_it_is_compacted(seed):
    chance, stage = random.Random(seed), ConsumerStage()
    stage.perform("grow t 5")
    protocols = []
    for turn in range(400):
        if turn % 20 == 0:
            change_a_topic(stage, chance)
        if not any(line.startswith("write") for line in stage.perform(random_command(chance))):
            continue
        log = compacted(stage.log, chance.randint(0, len(stage.log)), keep_tombstones=chance.random() < 0.5)
        assert view(stage.replayed(GroupQuotas(stage.settings), log)) == view(stage.machine)
        protocols += [each.group_type for each in stage.machine.list_groups() if each.state is not GroupState.EMPTY]
        if isinstance(group := stage.machine.describe_consumers("g"), ConsumerGroupDescription):
            assert set(Counter(where for each in group.members for where in each.assigned).values()) <= {1}

    assert {("classic", "consumer"), ("consumer", "classic")} <= set(pairwise(protocols))
    stage.perform("restart offsets_retention_minutes=1")
    stage.perform("advance 2000000")
    assert (stage.perform("list"), compacted(stage.log)) == (["none"], [])
    assert [quota.used for quota in vars(stage.quotas).values()] == [0, 0, 0]


@pytest.mark.parametrize("seed", range(10))
def test_members_that_follow_the_protocol_never_share_a_partition_and_end_balanced(seed):
    chance, stage, owned = random.Random(seed), ConsumerStage(), {}
    stage.perform("grow t 11")
    for name in [*chance.choices("abcd", k=200), *"abcd" * 4]:
        ending = len(owned) == 4 and chance.random() < 0.2 and stage.now_ms < 180
        stage.perform(f"beat {name} epoch=-1" if ending else f"beat {name} owns=given")
        stage.perform("advance 1")
        # A member owns what it reported, and what it has been given since, until its next heartbeat.
        _, reported = owned.get(name, (set(), set()))
        owned[name] = (reported, stage.given[name])
        if ending:
            del owned[name]
        holders = Counter(where for before, after in owned.values() for where in before | after)
        assert set(holders.values()) <= {1}
    assert sorted(len(partitions) for partitions in stage.given.values()) == [2, 3, 3, 3]
