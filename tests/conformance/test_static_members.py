"""Members with a `group.instance.id`, which keep their place across a restart."""

from tests.conformance.versions import every_version
from tests.support.client import only
from tests.support.error_codes import Error
from tests.support.group_client import assignment_of, join_all, stabilize


@every_version("JoinGroup", since=5)
def test_a_static_member_joins_in_one_step(member, version):
    reply = member("a").join_once(version)
    assert (reply.error_code, only(reply.members).group_instance_id) == (Error.NONE, "a")
    assert reply.member_id.startswith("a-")


def test_a_restarted_follower_keeps_its_assignment_without_a_rebalance(member):
    leader, old = stabilize(member("a"), member("b"))
    new = member("b")
    reply = new.join()
    assert (reply.generation_id, reply.leader, reply.members) == (old.generation, leader.id, [])
    assert new.id != old.id
    assert new.sync().assignment == assignment_of(1)
    assert (leader.heartbeat(), new.heartbeat()) == (Error.NONE, Error.NONE)


@every_version("JoinGroup", since=5)
def test_a_restarted_leader_is_kept_from_assigning_again(member, version):
    old, follower = stabilize(member("a"), member("b"))
    new = member("a")
    reply = new.join(version)
    assert reply.generation_id == old.generation
    # Version 9 can say "skip the assignment". Before it, the broker names a leader that is not the caller.
    expected = (new.id, True, 2) if version >= 9 else (old.id, False, 0)
    assert (reply.leader, reply.skip_assignment, len(reply.members)) == expected
    assert new.sync().assignment == assignment_of(0)
    assert follower.heartbeat() == Error.NONE


def test_the_older_instance_is_fenced_in_every_request(member, topic):
    (old,) = stabilize(member("a"))
    new = member("a")
    new.join()
    errors = [old.heartbeat(), old.sync().error_code, old.commit(topic, 1), old.leave(), old.join_once().error_code]
    assert errors == [Error.FENCED_INSTANCE_ID] * 5
    assert new.heartbeat() == Error.NONE


def test_a_restart_fences_the_join_that_the_older_instance_waits_in(member):
    (leader,) = stabilize(member("a"))
    old, new = member("b"), member("b")
    old.start_join()
    leader.wait_for_rebalance()
    new.start_join()
    assert old.receive_join().error_code == Error.FENCED_INSTANCE_ID
    assert len(leader.join().members) == 2
    assert new.receive_join().error_code == Error.NONE


def test_a_restart_before_the_assignment_starts_another_rebalance(member):
    leader, old = member("a"), member("b")
    join_all(leader, old)
    old.send_sync()
    member("b").start_join()
    assert old.client.receive().error_code == Error.FENCED_INSTANCE_ID
    assert leader.heartbeat() == Error.REBALANCE_IN_PROGRESS


def test_a_restart_with_another_subscription_alone_starts_no_rebalance(member):
    leader, _ = stabilize(member("a"), member("b"))
    assert member("b", protocols={"range": b"changed"}).join().generation_id == leader.generation


def test_a_restart_that_changes_the_groups_protocol_starts_a_rebalance(member):
    (old,) = stabilize(member("a", protocols={"range": b"", "sticky": b""}))
    reply = member("a", protocols={"sticky": b""}).join()
    assert (reply.generation_id, reply.protocol_name) == (old.generation + 1, "sticky")


def test_a_member_id_with_an_unknown_instance_id_is_unknown(member):
    (leader,) = stabilize(member("a"))
    assert leader.join_once(group_instance_id="b").error_code == Error.UNKNOWN_MEMBER_ID


@every_version("LeaveGroup", since=3)
def test_an_operator_removes_a_static_member_by_its_instance_id(client, group, member, version):
    leader, removed = stabilize(member("a"), member("b"))
    leaving = [{"member_id": "", "group_instance_id": instance} for instance in ("b", "c")]
    reply = client.call("LeaveGroup", version, group_id=group, members=leaving)
    results = [(each.group_instance_id, each.error_code) for each in reply.members]
    assert results == [("b", Error.NONE), ("c", Error.UNKNOWN_MEMBER_ID)]
    assert (leader.heartbeat(), removed.heartbeat()) == (Error.REBALANCE_IN_PROGRESS, Error.UNKNOWN_MEMBER_ID)


def test_a_static_member_that_misses_a_rebalance_stays_in_the_group(member):
    stabilize(member("absent", rebalance_timeout_ms=500))
    present = member("present", rebalance_timeout_ms=500)
    reply = present.join()
    assert reply.leader == present.id
    assert sorted(each.group_instance_id for each in reply.members) == ["absent", "present"]


def test_a_static_member_expires_with_its_session(client, group, member):
    member("a", session_timeout_ms=200).join()
    client.wait_for_group(group, "Empty", members=0)
