"""Brokers, bundles and bookies. A broker on its own has one bundle for each namespace, which stays where it is."""

from collections import Counter
from http import HTTPStatus
from typing import Any

from kop.broker.ownership import operations
from kop.broker.ownership.bundles import Bundle, boundary_text, even_bundles, point_of
from kop.broker.ownership.cluster import ClusterOwnership
from kop.broker.ownership.operations import SplitAlgorithm
from kop.broker.service import BrokerInfo
from kop.errors import NotFoundError
from kop.names import Namespace
from kop.web.call import Call
from kop.web.messages import HttpError


async def overview(call: Call) -> object:
    service, ownership = call.service, call.service.ownership
    bundles = [each for namespace in service.tenants.namespaces() for each in _describe_bundles(call, namespace)]
    brokers = []
    for broker in service.brokers():
        own = [each for each in bundles if each["owner"] == broker.id]
        counts = {"bundles": len(own), "partitions": sum(each["partitions"] for each in own)}
        brokers.append({"id": broker.id, "addresses": dict(broker.advertised), **counts})
    is_settled = not isinstance(ownership, ClusterOwnership) or (
        ownership.problem is None and ownership.is_at_rest() and all(map(ownership.is_served, service.topics))
    )
    return {
        "clusterId": service.cluster_id,
        "settled": is_settled,
        "problems": service.problems(),
        "brokers": brokers,
        "bundles": bundles,
        "bookies": [{"id": name, "rack": rack, "writable": writable} for name, rack, writable in _bookies(call)],
    }


async def brokers(call: Call) -> object:
    _check_cluster(call)
    return [_pulsar_id(broker) for broker in call.service.brokers()]


async def owned_bundles(call: Call) -> object:
    _check_cluster(call)
    broker_id = _broker_id(call, call.parts["broker"])
    return {
        f"{namespace}/{each['bundle']}": {
            "broker_assignment": "shared",
            "is_controlled": False,
            "is_active": each["movingTo"] is None,
        }
        for namespace in call.service.tenants.namespaces()
        for each in _describe_bundles(call, namespace)
        if each["owner"] == broker_id
    }


async def bookies(call: Call) -> object:
    return {"bookies": [{"bookieId": name} for name, _, _ in _bookies(call)]}


async def racks(call: Call) -> object:
    return {"default": {name: {"rack": rack} for name, rack, _ in _bookies(call)}}


async def boundaries(call: Call) -> object:
    bundles = _bundles(call, _namespace(call))
    points = [*(bundle.start for bundle in bundles), bundles[-1].end]
    return {"boundaries": list(map(boundary_text, points)), "numBundles": len(bundles)}


async def bundle_of_partition(call: Call) -> object:
    topic = call.topic()
    index = call.partition_index or 0
    call.service.known_partition(topic, index)
    point = point_of(topic.name, index)
    return next(bundle.name for bundle in _bundles(call, topic.name.home) if bundle.start <= point < bundle.end)


async def unload_namespace(call: Call) -> None:
    namespace = _namespace(call)
    await operations.unload_namespace(_in_cluster(call), namespace)


async def unload_bundle(call: Call) -> None:
    namespace = _namespace(call)
    await operations.unload_bundle(_in_cluster(call), namespace, call.parts["bundle"], _destination(call))


async def unload_topic(call: Call) -> None:
    topic, index, ownership = call.topic(), call.partition_index, _in_cluster(call)
    call.service.known_partition(topic, index or 0)
    indexes = range(len(topic.partitions)) if index is None else [index]
    await operations.unload_partitions(ownership, topic, indexes, _destination(call))


async def split_bundle(call: Call) -> None:
    algorithm = call.query.get("splitAlgorithmName") or SplitAlgorithm.RANGE
    if algorithm not in set(SplitAlgorithm):
        raise HttpError(HTTPStatus.PRECONDITION_FAILED, f"splitAlgorithmName is {' or '.join(SplitAlgorithm)}.")
    namespace, ownership, unload = _namespace(call), _in_cluster(call), call.flag("unload", default=False)
    await operations.split_bundle(ownership, namespace, call.parts["bundle"], SplitAlgorithm(algorithm), unload)


def _in_cluster(call: Call) -> ClusterOwnership:
    if not isinstance(call.service.ownership, ClusterOwnership):
        raise HttpError(HTTPStatus.PRECONDITION_FAILED, "This needs a cluster, which metadataStoreUrl selects.")
    return call.service.ownership


def _check_cluster(call: Call) -> None:
    name = call.service.settings.cluster_name
    if call.parts.get("cluster", name) != name:
        raise NotFoundError(f"The only cluster is {name!r}.")


def _namespace(call: Call) -> Namespace:
    call.service.tenants.policies(call.namespace)  # Raises if there is no such namespace.
    return call.namespace


def _bookies(call: Call) -> list[tuple[str, str, bool]]:
    bookkeeper = call.service.ownership.bookkeeper
    return list(bookkeeper.bookies()) if bookkeeper else []


def _bundles(call: Call, namespace: Namespace) -> list[Bundle]:
    ownership = call.service.ownership
    return operations.bundles_of(ownership, namespace) if isinstance(ownership, ClusterOwnership) else even_bundles(1)


def _describe_bundles(call: Call, namespace: Namespace) -> list[dict[str, Any]]:
    """Leaves out a namespace that has never had a topic."""
    ownership = call.service.ownership
    points = operations.points_in(ownership, namespace)
    if not isinstance(ownership, ClusterOwnership):
        row = {"namespace": str(namespace), "bundle": even_bundles(1)[0].name, "owner": ownership.this_broker.id}
        return [row | {"movingTo": None, "partitions": len(points)}] if points else []
    table = ownership.table
    counts = Counter(bundle.start for point in points if (bundle := table.holding(namespace, point)))
    ids: dict[str | None, int] = {token: member.info.id for token, member in ownership.members.items()}
    described = []
    for bundle in table.namespaces.get(namespace, ()):
        rates = ownership.rates_of(namespace, bundle)
        described.append(
            {
                "namespace": str(namespace),
                "bundle": bundle.name,
                "owner": ids.get(bundle.owner),
                "movingTo": ids.get(bundle.heir),
                "partitions": counts[bundle.start],
                "msgRateIn": rates.records_in,
                "msgRateOut": rates.records_out,
                "msgThroughputIn": rates.bytes_in,
                "msgThroughputOut": rates.bytes_out,
            }
        )
    return described


def _pulsar_id(broker: BrokerInfo) -> str:
    """Pulsar names a broker by the address of its web service."""
    url = broker.advertised.get("http") or broker.advertised.get("https")
    return url.partition("://")[2] if url else str(broker.id)


def _broker_id(call: Call, text: str) -> int:
    running = call.service.brokers()
    for broker in running:
        if text.rpartition("://")[2] in (str(broker.id), _pulsar_id(broker)):
            return broker.id
    raise NotFoundError(
        f"No broker {text[:100]!r} is running; there are {', '.join(str(each.id) for each in running)}."
    )


def _destination(call: Call) -> int | None:
    text = call.query.get("destinationBroker")
    return _broker_id(call, text) if text else None
