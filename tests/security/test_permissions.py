"""The permission model by itself. What it shares with Kafka is in conformance/test_acls.py."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kop.config.settings import Settings
from kop.errors import ConfigError
from kop.names import Namespace
from kop.security import permissions as permissions_module
from kop.security.acl_index import AclIndex
from kop.security.acls import Acl, Effect, Pattern
from kop.security.grants import Action, Grant, Rules, grants_in
from kop.security.permissions import Permissions
from kop.security.resources import BROKER, Kind, Operation, Resource

HOME, OTHER = Namespace("acme", "prod"), Namespace("acme", "test")
HOST = "127.0.0.1"
READ, WRITE = Operation.READ, Operation.WRITE
PRODUCE, CONSUME = Action


def acl(name, operation=READ, effect=Effect.ALLOW, pattern=Pattern.LITERAL, kind=Kind.TOPIC, host="*"):
    return Acl(kind, name, pattern, "User:alice", host, operation, effect)


def guarded(**more):
    secure = {"authentication_enabled": True, "authorization_enabled": True, "super_user_roles": ("root",)}
    return Permissions(Settings(**secure | more))


def allowed(rules):
    index = AclIndex(rules.acls)
    return {
        f"{operation.name} {kind.name} {name}"
        for operation, kind, name in product(Operation, Kind, "tu")
        if index.allows("alice", HOST, operation, kind, name) and (name == "t" or kind is Kind.TOPIC)
    }


USE_OF_IDS = {"WRITE TRANSACTIONAL_ID t", "DESCRIBE TRANSACTIONAL_ID t"}
USE_OF_GROUPS = {"READ GROUP t", "DESCRIBE GROUP t"}


@pytest.mark.parametrize(
    ("action", "topic", "operations", "rest"),
    [
        (PRODUCE, "t", "WRITE DESCRIBE", USE_OF_IDS),
        (PRODUCE, "*", "WRITE DESCRIBE CREATE", USE_OF_IDS),
        (CONSUME, "t", "READ DESCRIBE", USE_OF_GROUPS),
        (CONSUME, "*", "READ DESCRIBE", USE_OF_GROUPS),
    ],
)
def test_a_grant_allows_this_and_no_more(action, topic, operations, rest):
    rules = Rules().granting("alice", [action], topic)
    names = "tu" if topic == "*" else "t"
    assert allowed(rules) == rest | {f"{each} TOPIC {name}" for each in operations.split() for name in names}
    assert grants_in(rules.acls) == [Grant("alice", action, topic)]


def test_the_use_of_groups_lasts_until_the_last_grant_goes_in_whatever_way():
    rules = Rules().granting("alice", [CONSUME], "t").granting("alice", [CONSUME], "u").granting("alice", [], "u")
    assert allowed(rules) >= USE_OF_GROUPS
    assert rules.granting("alice", [], "t") == rules.removing([acl("t")]) == rules.without_grants_on("t") == Rules()


def test_a_rule_that_was_written_is_not_taken_away_with_a_grant_that_needed_it():
    groups = acl("*", kind=Kind.GROUP)
    assert Rules().adding([groups]).granting("alice", [CONSUME], "t").granting("alice", [], "t").acls == {groups}


def test_only_a_rule_that_allows_a_whole_topic_from_anywhere_is_a_grant():
    lesser = [acl("t", host=HOST), acl("t", pattern=Pattern.PREFIXED), acl("t", effect=Effect.DENY)]
    assert grants_in([*lesser, acl("t", Operation.DESCRIBE), acl("t", kind=Kind.GROUP)]) == []
    rules = Rules().adding([acl("t", Operation.ALL)])
    assert {grant.action for grant in grants_in(rules.acls)} == {PRODUCE, CONSUME}
    assert allowed(rules.granting("alice", [CONSUME], "t")) == {"READ TOPIC t", "DESCRIBE TOPIC t"} | USE_OF_GROUPS


_RULES = st.builds(
    acl,
    st.sampled_from(["*", "a", "aa", "ab", "b"]),
    st.sampled_from([READ, WRITE, Operation.ALL]),
    st.sampled_from(Effect),
    st.sampled_from(Pattern),
)


@settings(max_examples=150)
@given(st.lists(_RULES, max_size=6), st.sampled_from([WRITE, Operation.DESCRIBE]))
def test_some_topic_is_allowed_if_a_search_finds_one(acls, operation):
    index = AclIndex(acls)
    names = [start + end for start in ("*", "a", "aa", "ab", "b", "c") for end in ("", "z")]
    found = any(index.allows("alice", HOST, operation, Kind.TOPIC, name) for name in names)
    assert index.allows_some("alice", HOST, operation, Kind.TOPIC) == found


@pytest.mark.parametrize(
    ("written", "client", "is_denied"),
    [
        ("0:0:0:0:0:0:0:1", "::1", True),
        ("10.0.0.1", "::ffff:10.0.0.1", True),
        ("10.0.0.0/8", "::ffff:10.0.0.1", True),
        ("fe80::/10", "fe80::1%eth0", True),
        ("::/0", "10.0.0.1", False),
        ("10.0.0.1", "", False),
    ],
)
def test_a_host_matches_however_it_is_spelt(written, client, is_denied):
    index = AclIndex([acl("t"), acl("t", effect=Effect.DENY, host=written)])
    assert index.allows("alice", client, READ, Kind.TOPIC, "t") is not is_denied


def test_no_rule_reaches_another_namespace_the_broker_or_the_offsets():
    permissions, default, own = guarded(), Namespace("public", "default"), Namespace("public", "__kafka")
    for namespace in (HOME, default, own):
        permissions.set_acls(namespace, [acl("*", Operation.ALL, kind=kind) for kind in Kind])
    permissions.set_acls(OTHER, [])
    permissions.set_admins("public", ["alice"])
    closed = [
        BROKER,
        *(Resource(kind, namespace, "t") for kind in Kind for namespace in (OTHER, own)),
        *(Resource(Kind.TOPIC, namespace, "__consumer_offsets") for namespace in (default, own)),
    ]
    for operation in Operation:
        assert permissions.allows("alice", HOST, operation, Resource(Kind.CLUSTER, HOME))
        assert [each for each in closed if permissions.allows("alice", HOST, operation, each)] == []
        assert all(permissions.allows("root", HOST, operation, each) for each in closed)


def test_no_rule_binds_a_tenants_admin_within_it():
    permissions = guarded()
    permissions.set_acls(HOME, [acl("*", Operation.ALL, Effect.DENY)])
    permissions.set_admins("acme", ["alice"])
    assert permissions.allows("alice", HOST, READ, Resource(Kind.TOPIC, HOME, "t"))
    assert not permissions.allows("alice", HOST, READ, Resource(Kind.GROUP, OTHER, "of-no-namespace"))
    permissions.set_admins("acme", [])
    assert not permissions.allows("alice", HOST, READ, Resource(Kind.TOPIC, HOME, "t"))


def test_a_client_cannot_grow_the_decisions_without_bound(monkeypatch):
    monkeypatch.setattr(permissions_module, "MAX_CACHED_DECISIONS", 10)
    permissions = guarded()
    for name in (*map(str, range(25)), "g" * 30_000):
        assert not permissions.allows("alice", HOST, READ, Resource(Kind.GROUP, HOME, name))
    assert len(permissions._decisions) == 5


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"authentication_enabled": False}, "authorizationEnabled is set, but no client would have a role"),
        ({"authentication_enabled": False, "authorization_enabled": False}, "superUserRoles is set, but"),
        ({"super_user_roles": ("*",)}, "no wildcard"),
    ],
)
def test_settings_that_promise_too_much_are_refused(more, message):
    with pytest.raises(ConfigError, match=message):
        guarded(**more)


def test_super_users_without_authorization_are_warned_about(caplog):
    guarded(authorization_enabled=False)
    assert "every role may do everything" in caplog.text


def test_a_change_to_one_grant_does_not_rebuild_the_others(monkeypatch):
    grants = [Grant(role, CONSUME, f"t{number}") for number in range(100) for role in ("alice", f"role{number}")]
    rules = Rules(granted=frozenset(acl for grant in grants for acl in (grant.acl, *grant.companions)))
    built, allow = [], Grant._allow
    monkeypatch.setattr(Grant, "_allow", lambda *arguments: built.append(arguments) or allow(*arguments))
    revoked = rules.granting("alice", [], "t7")
    assert len(built) == 1
    assert rules.acls - revoked.acls == {Grant("alice", CONSUME, "t7").acl}
