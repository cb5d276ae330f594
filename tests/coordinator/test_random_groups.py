"""Whatever clients do in whatever order, the machine keeps its promises."""

import random

import pytest

from kop.coordinator.groups.limits import GroupQuotas
from kop.coordinator.groups.messages import GroupState
from kop.coordinator.groups.retention import RetentionTimer
from tests.coordinator.stage import Stage


def random_command(chance):
    name = chance.choice("abcde")
    instance = {"d": " instance=one", "e": " instance=one"}.get(name, "")
    join = (
        f"join {name}{instance} version={chance.choice([3, 5, 9])} rebalance={chance.choice([0, 5000, 30000])}"
        f" protocols={chance.choice(['x', 'x,y', 'y,x', 'y', 'x:changed,y'])}"
    )
    commands = {
        join: 8,
        f"{join} member=": 2,
        f"sync {name} a:1 b:22 c:333": 8,
        f"heartbeat {name}": 2,
        f"leave {name}": 1,
        f"commit {name} t:{chance.randrange(3)}:{chance.randrange(100)}": 2,
        f"advance {chance.choice([1000, 4000, 11000])}": 2,
        "delete": 0.5,
        f"restart group_max_size={chance.choice([2, 10])}": 0.2,
        f"restart group_initial_rebalance_delay_ms={chance.choice([0, 3000])}": 0.2,
    }
    return chance.choices(list(commands), list(commands.values()))[0]


@pytest.mark.parametrize("seed", range(40))
def test_the_log_matches_memory_and_nothing_is_left_waiting(seed):
    chance, stage = random.Random(seed), Stage()
    for _ in range(300):
        output = stage.perform(random_command(chance))
        if any(line.startswith("write") for line in output):
            replayed = stage.replayed(GroupQuotas(stage.settings))
            assert replayed.fetch("g", None) == stage.machine.fetch("g", None)
            if any(each.state is GroupState.STABLE for each in stage.machine.list_groups()):
                assert replayed.describe("g") == stage.machine.describe("g")

    stage.perform("advance 1000000")
    assert (stage.unanswered, list(stage.timers)) == ({}, [RetentionTimer()])
    assert all(each.state is GroupState.EMPTY for each in stage.machine.list_groups())
    stage.perform("delete")
    assert [quota.used for quota in vars(stage.quotas).values()] == [0, 0, 0]
