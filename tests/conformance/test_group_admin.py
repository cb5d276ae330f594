"""DescribeGroups, ListGroups and DeleteGroups."""

import pytest

from tests.conformance.versions import every_version
from tests.support.client import unique_name
from tests.support.error_codes import Error
from tests.support.group_client import assignment_of, stabilize, sync_all
from tests.support.wire import CLIENT_ID

NOT_ASKED = -(2**31)
ALL_GROUP_OPERATIONS = 0b1101_0100_1000


def summary(described):
    return described.error_code, described.group_state, described.protocol_type, described.protocol_data


@every_version("DescribeGroups")
def test_a_stable_group_is_described_with_its_members(client, group, member, version):
    static, dynamic = stabilize(member("a", {"range": b"first"}), member(None, {"range": b"second"}))
    described = client.describe_group(group, version=version)
    assert (described.group_id, *summary(described)) == (group, Error.NONE, "Stable", "test", "range")
    assert {
        each.member_id: (each.group_instance_id, each.member_metadata, each.member_assignment)
        for each in described.members
    } == {
        static.id: ("a" if version >= 4 else None, b"first", assignment_of(0)),
        dynamic.id: (None, b"second", assignment_of(1)),
    }
    assert {(each.client_id, each.client_host) for each in described.members} == {(CLIENT_ID, "/127.0.0.1")}


def test_a_group_shows_no_protocol_or_subscriptions_unless_it_is_stable(client, group, member):
    def seen():
        described = client.describe_group(group)
        return *summary(described)[1:], {each.member_metadata + each.member_assignment for each in described.members}

    leader, newcomer = member(), member()
    leader.join()
    assert seen() == ("CompletingRebalance", "test", "", {b""})
    sync_all(leader)
    newcomer.start_join()
    leader.wait_for_rebalance()
    assert seen() == ("PreparingRebalance", "test", "", {b"", assignment_of(0)})
    leader.leave()
    newcomer.receive_join()
    newcomer.leave()
    assert seen() == ("Empty", "test", "", set())


@every_version("DescribeGroups")
def test_a_missing_group_is_dead_and_from_version_6_an_error(client, group, version):
    described = client.describe_group(group, version=version)
    assert summary(described) == (Error.GROUP_ID_NOT_FOUND if version >= 6 else Error.NONE, "Dead", "", "")
    assert (described.group_id, described.members) == (group, [])
    assert group not in client.list_groups()


def test_a_group_that_only_commits_is_empty_and_has_no_protocol_type(client, group, module_topic):
    client.commit(group, module_topic, 1)
    assert summary(client.describe_group(group)) == (Error.NONE, "Empty", "", "")
    listed = client.list_groups()[group]
    assert (listed.protocol_type, listed.group_state) == ("", "Empty")


def test_a_groups_authorized_operations_are_given_only_on_request(client, group, member):
    stabilize(member())
    given = [client.describe_group(group, include_authorized_operations=asked) for asked in (False, True)]
    assert [each.authorized_operations for each in given] == [NOT_ASKED, ALL_GROUP_OPERATIONS]


@every_version("ListGroups")
def test_a_group_is_listed(client, group, member, version):
    stabilize(member())
    listed = client.list_groups(version)[group]
    assert (listed.protocol_type, listed.group_state) == ("test", "Stable" if version >= 4 else "")
    assert listed.group_type == ("classic" if version >= 5 else "")


@pytest.mark.parametrize(
    ("filters", "listed"),
    [
        ({"states_filter": ["Empty", "Stable"]}, True),
        ({"states_filter": ["STABLE"]}, True),
        ({"states_filter": ["Empty"]}, False),
        ({"states_filter": ["nonsense"]}, False),
        ({"types_filter": ["Classic"]}, True),
        ({"types_filter": ["consumer"]}, False),
        ({"types_filter": ["classic"], "states_filter": ["Empty"]}, False),
    ],
    ids=str,
)
def test_a_listing_is_filtered_by_state_and_type_in_any_case(client, group, member, filters, listed):
    stabilize(member())
    assert (group in client.list_groups(**filters)) == listed


@every_version("DeleteGroups")
def test_only_an_empty_group_can_be_deleted_and_its_offsets_go_with_it(client, group, member, module_topic, version):
    (leader,) = stabilize(member())
    leader.commit(module_topic, 3)
    assert client.delete_group(group, version) == Error.NON_EMPTY_GROUP
    assert client.all_committed(group) == {(module_topic.name, 0): 3}
    leader.leave()
    assert client.delete_group(group, version) == Error.NONE
    assert (client.all_committed(group), client.describe_group(group).group_state) == ({}, "Dead")
    assert client.delete_group(group, version) == Error.GROUP_ID_NOT_FOUND
    assert member().join().generation_id == 1


def test_each_group_of_a_deletion_has_one_result(client, group, module_topic):
    missing = unique_name("missing")
    client.commit(group, module_topic, 1)
    results = client.call("DeleteGroups", 3, groups_names=[group, missing, group]).results
    assert sorted((each.group_id, each.error_code) for each in results) == [
        (group, Error.NONE),
        (missing, Error.GROUP_ID_NOT_FOUND),
    ]
