"""DescribeUserScramCredentials."""

from collections import Counter

from kop.errors import NotAuthorizedError, StorageError
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.error_codes import ErrorCode, error_code, error_message
from kop.protocol.kafka.scram_fields import MECHANISMS, is_within_reach
from kop.security.scram_users import Credentials

MESSAGES = Messages("DescribeUserScramCredentials")
Result = MESSAGES.Response.DescribeUserScramCredentialsResult


async def handle(context: RequestContext, request: Struct) -> Struct:
    try:
        users = await context.service.authenticator.scram_users.all()
    except StorageError as error:
        return MESSAGES.Response(error_code=error_code(error), error_message=error_message(error))
    visible = {user: users[user] for user in sorted(users) if is_within_reach(context, user)}
    asked = Counter(each.name for each in request.users or ()) or dict.fromkeys(visible, 1)
    results = [_result(user, times, visible.get(user)) for user, times in asked.items()]
    return MESSAGES.Response(error_message=None, results=results)


def refuse(_context: RequestContext, request: Struct, error: NotAuthorizedError) -> Struct:
    failure = {"error_code": error_code(error), "error_message": error_message(error)}
    return MESSAGES.Response(results=[Result(user=each.name, **failure) for each in request.users or ()], **failure)


def _result(user: str, times: int, credentials: Credentials | None) -> Struct:
    if times > 1:
        return Result(user=user, error_code=ErrorCode.DUPLICATE_RESOURCE, error_message="The user is named twice.")
    if credentials is None:
        return Result(user=user, error_code=ErrorCode.RESOURCE_NOT_FOUND, error_message="There is no such user.")
    infos = [
        Result.CredentialInfo(mechanism=number, iterations=credentials[name].iterations)
        for number, name in MECHANISMS.items()
        if name in credentials
    ]
    return Result(user=user, error_message=None, credential_infos=infos)
