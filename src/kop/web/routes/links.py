"""Cluster links. No answer holds a credential, and no request can name a file."""

from dataclasses import replace
from http import HTTPStatus
from typing import Any

from kop.broker.links.records import SYNC_INTERVALS_MS, Link, LinkState, Selection
from kop.broker.links.registry import FAILOVER, PROMOTE, STATUS
from kop.broker.links.source import Source
from kop.errors import InUseError, NotOwnerError
from kop.names import TopicNames
from kop.web import bodies
from kop.web.call import Call
from kop.web.messages import HttpError

_SOURCE_TEXTS = {
    "bootstrapServers": "bootstrap_servers",
    "trustedCertificates": "trusted_certificates",
    "certificate": "certificate",
    "key": "key",
    "saslMechanism": "sasl_mechanism",
    "username": "username",
    "password": "password",
}
_CHANGEABLE = ("source", "topics", "excludeTopics", "groups", "excludeGroups", "syncIntervalMs")
_LEADER_TIMEOUT_MS = 120_000
_NEEDS_KAFKA = "This needs kafka in the broker's messagingProtocols."


async def listing(call: Call) -> object:
    links = call.service.links
    return [_description(links.get(name)) for name in links.names()]


async def describe(call: Call) -> object:
    status = await _ask_leader(call, STATUS)
    return _description(call.service.links.get(call.parts["link"])) | status


async def create(call: Call) -> None:
    if "kafka" not in call.service.settings.messaging_protocols:
        raise HttpError(HTTPStatus.PRECONDITION_FAILED, _NEEDS_KAFKA)
    given = bodies.fields(call.json(), (*_CHANGEABLE, "namespace"))
    namespace = given.get("namespace", str(call.service.names.home))
    if not (isinstance(namespace, str) and namespace.count("/") == 1):
        raise bodies.bad_request("Write the namespace as tenant/namespace.")
    home = TopicNames(call.service.settings).parse(f"{namespace}/topic").home
    link = Link(call.parts["link"], home, _source(given.get("source")), Selection())
    await call.service.links.create(_changed(link, given))


async def update(call: Call) -> None:
    given = bodies.fields(call.json(), _CHANGEABLE)
    await call.service.links.update(call.parts["link"], lambda link: _changed(link, given))


async def delete(call: Call) -> None:
    await call.service.links.delete(call.parts["link"])


async def pause(call: Call) -> None:
    await call.service.links.update(call.parts["link"], lambda link: _in_state(link, LinkState.PAUSED))


async def resume(call: Call) -> None:
    await call.service.links.update(call.parts["link"], lambda link: _in_state(link, LinkState.ACTIVE))


async def promote(call: Call) -> object:
    return await _ask_leader(call, PROMOTE, topics=_named_topics(call))


async def fail_over(call: Call) -> object:
    return await _ask_leader(call, FAILOVER, topics=_named_topics(call))


async def _ask_leader(call: Call, name: str, **request: object) -> Any:
    service = call.service
    await service.links.settle()
    link = service.links.get(call.parts["link"])
    if (offsets_topic := service.topics.get(service.names.offsets_topic)) is None:
        raise HttpError(HTTPStatus.PRECONDITION_FAILED, _NEEDS_KAFKA)
    try:
        leader = service.owner_of(offsets_topic, 0)
        reply = await service.peers.call(leader, name, {"link": link.name, **request}, timeout_ms=_LEADER_TIMEOUT_MS)
    except NotOwnerError:
        raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "The links are moving to another broker: try again.") from None
    await service.links.settle()
    return reply


def _named_topics(call: Call) -> list[str] | None:
    body = call.json()
    if "topics" not in (given := bodies.fields({} if body is None else body, ("topics",))):
        return None
    if not (topics := bodies.texts(given["topics"], "topics")):
        raise bodies.bad_request("Name at least one topic, or leave topics out to mean all.")
    return topics


def _in_state(link: Link, state: LinkState) -> Link:
    if link.state is LinkState.ENDED:
        raise InUseError(f"The link {link.name!r} has ended, and can only be deleted.")
    return replace(link, state=state)


def _changed(link: Link, given: dict[str, Any]) -> Link:
    """The source is replaced as a whole, so that stored credentials cannot be sent to a new address."""

    def patterns(key: str, present: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(bodies.texts(given[key], key)) if key in given else present

    interval_ms = given.get("syncIntervalMs", link.sync_interval_ms)
    return replace(
        link,
        source=_source(given["source"]) if "source" in given else link.source,
        topics=Selection(patterns("topics", link.topics.allow), patterns("excludeTopics", link.topics.deny)),
        groups=Selection(patterns("groups", link.groups.allow), patterns("excludeGroups", link.groups.deny)),
        sync_interval_ms=bodies.whole_number(
            interval_ms, "syncIntervalMs", SYNC_INTERVALS_MS[0], SYNC_INTERVALS_MS[-1]
        ),
    )


def _source(value: object) -> Source:
    given = bodies.fields(value, (*_SOURCE_TEXTS, "tls"), "source")
    texts = {key: given[key] for key in _SOURCE_TEXTS if given.get(key) is not None}
    for key in {"bootstrapServers", *texts}:
        if not isinstance(texts.get(key), str):
            raise bodies.bad_request(f"The source's {key} must be a string.")
    if not isinstance(tls := given.get("tls", False), bool):
        raise bodies.bad_request("The source's tls must be true or false.")
    return Source(tls=tls, **{_SOURCE_TEXTS[key]: text for key, text in texts.items()})


def _description(link: Link) -> dict[str, Any]:
    source = link.source
    return {
        "name": link.name,
        "state": link.state,
        "namespace": str(link.namespace),
        "source": {
            "bootstrapServers": source.bootstrap_servers,
            "tls": source.tls,
            "saslMechanism": source.sasl_mechanism,
        },
        "topics": link.topics.allow,
        "excludeTopics": link.topics.deny,
        "groups": link.groups.allow,
        "excludeGroups": link.groups.deny,
        "syncIntervalMs": link.sync_interval_ms,
    }
