"""AlterUserScramCredentials."""

import hashlib
import logging
from collections import defaultdict

from kop.errors import AuthenticationError, KopError, NotAuthorizedError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError, error_code, error_message
from kop.protocol.kafka.scram_fields import MECHANISMS, is_within_reach
from kop.security.identity import MAX_ROLE_LENGTH, Identity, Principal, is_role, namespace_in
from kop.security.resources import Kind
from kop.security.scram import DIGESTS, Credential
from kop.security.scram_users import MAX_ITERATIONS, MAX_SALT_BYTES, MIN_ITERATIONS

log = logging.getLogger(__name__)

MESSAGES = Messages("AlterUserScramCredentials")
Result = MESSAGES.Response.AlterUserScramCredentialsResult


async def handle(context: RequestContext, request: Struct) -> Struct:
    results = []
    for user, changes in _by_user(request).items():
        try:
            await _alter(context, user, changes)
            results.append(Result(user=user, error_message=None))
        except KopError as error:
            results.append(_refusal(user, error))
    return MESSAGES.Response(results=results)


def refuse(context: RequestContext, request: Struct, error: NotAuthorizedError) -> Struct:
    return MESSAGES.Response(results=[_refusal(user, error) for user in _by_user(request)])


def _refusal(user: str, error: KopError) -> Struct:
    return Result(user=user, error_code=error_code(error), error_message=error_message(error))


def _by_user(request: Struct) -> dict[str, list[Struct]]:
    changes = defaultdict(list)
    for change in (*request.deletions, *request.upsertions):
        changes[change.name].append(change)
    return changes


async def _alter(context: RequestContext, user: str, changes: list[Struct]) -> None:
    if not _may_alter(context, user):
        raise NotAuthorizedError(Kind.CLUSTER.name, "Not authorized.")
    if len(changes) > 1:
        raise RefusedError(ErrorCode.DUPLICATE_RESOURCE, "A request may change a user only once.")
    _check_name(context, user)
    (change,), users = changes, context.service.authenticator.scram_users
    if (mechanism := MECHANISMS.get(change.mechanism)) is None:
        raise RefusedError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "That is no SCRAM mechanism.")
    is_deletion = isinstance(change, MESSAGES.Request.ScramCredentialDeletion)
    if not await users.change(user, mechanism, None if is_deletion else _credential(mechanism, change)):
        raise RefusedError(ErrorCode.RESOURCE_NOT_FOUND, "There is no such credential.")
    verb = "deleted" if is_deletion else "set"
    log.info("%r has %s the %s credential of %r", context.session.principal.role, verb, mechanism, user)


def _may_alter(context: RequestContext, user: str) -> bool:
    """Whoever sets a password can take the role, so the role must have no rank that the caller lacks."""
    session, settings, tenants = context.session, context.service.settings, context.service.tenants
    if session.may_do_anything:
        return True
    return (
        is_within_reach(context, user)
        and session.administers(session.namespace.tenant)
        and tenants.permissions.may_enter(session.principal.role, session.host, session.namespace)
        and user not in (*settings.super_user_roles, *settings.metrics_roles)
        and all(session.administers(name) for name in tenants.tenants() if user in tenants.tenant(name).admin_roles)
    )


def _check_name(context: RequestContext, user: str) -> None:
    if not is_role(user):
        raise _unacceptable(f"A user name has 1 to {MAX_ROLE_LENGTH} printable characters, and is not * or ANONYMOUS.")
    try:
        context.service.authenticator.namespace_of(Identity(Principal(user), namespace_in(user)))
    except AuthenticationError:
        raise _unacceptable("A user name with a '/' must start with tenant/namespace.") from None


def _credential(mechanism: str, upsertion: Struct) -> Credential:
    if not MIN_ITERATIONS <= upsertion.iterations <= MAX_ITERATIONS:
        raise _unacceptable(f"Use {MIN_ITERATIONS} to {MAX_ITERATIONS} iterations.")
    if not 0 < len(upsertion.salt) <= MAX_SALT_BYTES:
        raise _unacceptable(f"Use a salt of 1 to {MAX_SALT_BYTES} bytes.")
    if len(upsertion.salted_password) != hashlib.new(DIGESTS[mechanism]).digest_size:
        raise _unacceptable(f"The salted password does not have the size of a {mechanism} hash.")
    return Credential.derive(mechanism, upsertion.iterations, bytes(upsertion.salt), bytes(upsertion.salted_password))


def _unacceptable(reason: str) -> RefusedError:
    return RefusedError(ErrorCode.UNACCEPTABLE_CREDENTIAL, reason)
