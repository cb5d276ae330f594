from kop.coordinator.groups import offsets, roster
from kop.coordinator.groups.consumer import records
from tests.coordinator.consumer_stage import ConsumerStage
from tests.coordinator.stage import Stage


def test_subscriptions_cannot_outgrow_the_group(monkeypatch):
    monkeypatch.setattr(roster, "MAX_GROUP_SIZE", 5000)
    stage = Stage()
    stage.perform("join a")
    assert stage.perform(f"join b protocols=range:{'s' * 3000}") == ["b: GROUP_MAX_SIZE_REACHED as ''"]
    assert stage.perform(f"join a protocols=range:{'s' * 4000}") == ["a: GROUP_MAX_SIZE_REACHED as 'a-1'"]
    assert stage.perform("describe") == ["CompletingRebalance a-1(/)"]


def test_assignments_that_are_too_large_start_a_rebalance(monkeypatch):
    monkeypatch.setattr(roster, "MAX_GROUP_SIZE", 5000)
    stage = Stage()
    stage.perform("join a")
    assert stage.perform(f"sync a a:{'p' * 4000}") == ["a: UNKNOWN_SERVER_ERROR"]
    assert stage.perform("describe") == ["PreparingRebalance a-1(/)"]


def test_unused_member_ids_count_towards_the_brokers_memory():
    stage = Stage()
    stage.quotas.membership.limit = 3500
    answers = [stage.perform(f"join {name} version=4")[-1].split()[1] for name in "abc"]
    assert answers == ["MEMBER_ID_REQUIRED", "MEMBER_ID_REQUIRED", "POLICY_VIOLATION"]
    stage.perform("advance 10000")
    assert "MEMBER_ID_REQUIRED" in stage.perform("join c version=4")[-1]


def test_existing_offsets_can_move_when_there_is_no_room_for_more():
    stage = Stage()
    stage.perform("commit x t:0:1")
    stage.quotas.offsets.limit = stage.quotas.offsets.used
    assert stage.perform("commit x t:0:2 t:1:2") == ["x: POLICY_VIOLATION"]
    assert stage.perform("commit x t:0:3") == ["write offset t:0:3", "x: ok"]


def test_an_oversized_commit_stores_nothing(monkeypatch):
    monkeypatch.setattr(offsets, "MAX_COMMIT_SIZE", 1000)
    assert Stage().perform("commit x t:0:1 t:1:1 t:2:1") == ["x: INVALID_COMMIT_OFFSET_SIZE"]


def test_text_that_a_record_cannot_hold_is_refused():
    stage = Stage()
    too_long = "é" * 16384
    stage.perform("restart offset_metadata_max_size=100000")
    assert stage.perform(f"join a instance={too_long}") == ["a: INVALID_REQUEST"]
    assert stage.perform(f"commit x t:0:1 metadata={too_long}") == ["x: OFFSET_METADATA_TOO_LARGE"]
    assert stage.perform(f"join b protocols={','.join(map(str, range(101)))}") == ["b: INVALID_REQUEST"]


def test_a_sweep_of_many_groups_reaches_them_all():
    stage = Stage()
    for index in range(1200):
        stage.group = f"g{index}"
        stage.perform("commit x t:0:1")
    assert stage.perform("delete-topic t") == ["write offset t:0 deleted"] * 1200
    assert stage.quotas.offsets.used == 0


def test_a_consumers_subscription_cannot_outgrow_the_group(monkeypatch):
    monkeypatch.setattr(records, "MAX_GROUP_SIZE", 5000)
    stage = ConsumerStage()
    stage.perform("beat a")
    assert stage.perform(f"beat a topics={'t' * 4000}") == ["a: GROUP_MAX_SIZE_REACHED"]
    assert stage.perform(f"join-consumer x member={'m' * 32768}") == ["x: UNKNOWN_MEMBER_ID"]


def test_an_assignment_waits_for_memory():
    stage = ConsumerStage()
    stage.quotas.membership.limit = 10_000
    stage.perform("grow t 100")
    assert stage.perform("beat a")[-1] == "a: epoch 1 has nothing"
    assert stage.perform("list") == ["g Assigning"]
    stage.quotas.membership.limit = 100_000
    assert stage.perform("beat a")[-1].startswith("a: epoch 2 has t:0 ")


def test_a_retention_check_of_many_groups_reaches_them_all():
    stage = Stage()
    for index in range(1200):
        stage.group = f"g{index}"
        stage.perform("commit x t:0:1 retention=1")
    assert len(stage.perform("advance 600000")) == 2 * 1200
    assert stage.perform("list") == ["none"]
