"""Takes a request through its checks to its route, and turns whatever goes wrong into a reason."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable
from http import HTTPStatus

from kop import errors
from kop.broker.service import BrokerService
from kop.security.identity import ANONYMOUS, Principal
from kop.security.tls import certificate_principal
from kop.system.tasks import Tasks
from kop.web.browsers import BrowserGuard
from kop.web.call import Call
from kop.web.checks import OPEN
from kop.web.messages import NO_CONTENT, HttpError, Reply, Request, json_reply, refusal
from kop.web.metrics.monitor import Monitor
from kop.web.redirects import redirect
from kop.web.table import Route, find_routes

log = logging.getLogger(__name__)

_STATUSES: dict[type[Exception], HTTPStatus] = {
    errors.UnverifiableError: HTTPStatus.SERVICE_UNAVAILABLE,
    errors.AuthenticationError: HTTPStatus.UNAUTHORIZED,
    errors.NotAuthorizedError: HTTPStatus.FORBIDDEN,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.UnknownTopicError: HTTPStatus.NOT_FOUND,
    errors.AlreadyExistsError: HTTPStatus.CONFLICT,
    errors.TopicExistsError: HTTPStatus.CONFLICT,
    errors.InUseError: HTTPStatus.CONFLICT,
    errors.ConsumerBusyError: HTTPStatus.CONFLICT,
    errors.KopError: HTTPStatus.PRECONDITION_FAILED,  # As Pulsar answers a bad name or value, or a limit.
}
"""The first that fits."""
_NO_TOKEN = "Send a token, in the header Authorization: Bearer <token>."


class Dispatcher:
    def __init__(self, service: BrokerService) -> None:
        self._service = service
        self._settings = service.settings
        self._browsers = BrowserGuard(service.settings)
        self._monitor = Monitor(service)
        self._tasks = Tasks()
        self._running: Counter[str] = Counter()  # By role.
        # Connections that are at work give way to nobody, so one role must not have them all.
        most = self._settings.max_http_server_connections
        self._most_per_role = max(most // 4, 1) if self._settings.authentication_enabled else most

    async def answer(self, request: Request) -> Reply:
        return await _as_reply(self._answer(request))

    async def close(self) -> None:
        await self._tasks.stop()
        self._monitor.close()

    async def _answer(self, request: Request) -> Reply:
        deadline = asyncio.get_running_loop().time() + self._settings.http_server_idle_timeout / 1000
        try:
            async with asyncio.timeout_at(deadline):
                route, call, is_proven = await self._admit(request)
        except TimeoutError:
            return refusal(HTTPStatus.REQUEST_TIMEOUT, "The request did not arrive in time.")
        request.begin_work()
        if route.check is OPEN:
            return await _as_reply(route.handle(call))
        # Work is never cancelled, which could lose the outcome of a write. So it can outlive its connection.
        role, most = call.session.principal.role, self._settings.max_http_server_connections
        if self._running[role] >= self._most_per_role or self._running.total() >= most or self._tasks.stopping:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The broker is busy or stopping; nothing was changed.")
        self._running[role] += 1
        work = self._tasks.start(self._run(request, route, call, is_proven))
        try:
            async with asyncio.timeout_at(deadline):
                return await asyncio.shield(work)
        except TimeoutError:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The broker is too slow; a change may still take effect.")

    async def _admit(self, request: Request) -> tuple[Route, Call, bool]:
        """The last value says whether the caller has proved who it is. A stranger's body is never read."""
        routes = find_routes(request.path)
        route, parts = routes.get("GET" if request.method == "HEAD" else request.method, (None, {}))
        principal, is_proven = ANONYMOUS, False
        if route is None or not route.check.is_waived(self._settings):
            principal, is_proven = await self._identify(request)
        elif route.check is not OPEN:
            self._browsers.check(request)
        if route is None and routes:
            methods = ", ".join(routes)
            raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, f"This path takes {methods}.", Allow=methods)
        if route is None:
            raise HttpError(HTTPStatus.NOT_FOUND, "kop has no such route.")
        body = b"" if route.method == "GET" else await request.read_body()
        session = self._service.open_session(principal, None, request.client_host)
        return route, Call(self._service, self._monitor, session, parts, request.query, body), is_proven

    async def _identify(self, request: Request) -> tuple[Principal, bool]:
        authenticator = self._service.authenticator
        if self._settings.authentication_enabled and "Authorization" in request.headers:
            scheme, _, token = request.headers["Authorization"].partition(" ")
            try:
                if scheme.lower() != "bearer" or not token.isascii():
                    raise errors.AuthenticationError(_NO_TOKEN)
                return await authenticator.verify_token(token.strip()), True
            except errors.AuthenticationError:
                self._service.metrics.failed_logins["http"] += 1
                raise
        certified = certificate_principal(request.transport) if request.transport else None
        if certified and certified.expires_ms is not None and certified.expires_ms <= self._service.clock.now_ms():
            raise errors.AuthenticationError("The client certificate has expired.")
        if (principal := certified or authenticator.anonymous) is None:
            raise errors.AuthenticationError(_NO_TOKEN)
        self._browsers.check(request)
        return principal, certified is not None

    async def _run(self, request: Request, route: Route, call: Call, is_proven: bool) -> Reply:
        try:
            if route.check.is_waived(self._settings) or route.check.allows(call):
                return await _as_reply(_handle(request, route, call))
            if self._settings.authentication_enabled and not is_proven:
                return refusal(HTTPStatus.UNAUTHORIZED, _NO_TOKEN)
            return refusal(HTTPStatus.FORBIDDEN, f"This needs {route.check.who}.")
        finally:
            self._running -= Counter([call.session.principal.role])


async def _handle(request: Request, route: Route, call: Call) -> object:
    return (redirect(call, request) if route.at_owner else None) or await route.handle(call)


async def _as_reply(work: Awaitable[object]) -> Reply:
    try:
        result = await work
        return result if isinstance(result, Reply) else NO_CONTENT if result is None else json_reply(result)
    except HttpError as error:
        return refusal(error.status, str(error), **error.headers)
    except (errors.NotOwnerError, errors.UnreachableError) as error:
        log.warning("An HTTP request could not reach a partition's owner: %s", error)
        reason = "A partition is changing hands or its broker is away, so a change may be only partly made. Try again."
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, reason)
    except errors.StorageError as error:
        log.error("An HTTP request met a storage failure: %s", error)
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "Storage failed, so a change may or may not have been made.")
    except errors.KopError as error:
        return refusal(next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), str(error))
    except Exception:
        log.exception("An HTTP request failed")
        return refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "The request failed; the broker's log says why.")
