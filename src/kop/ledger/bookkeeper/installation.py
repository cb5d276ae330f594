"""Ties a cluster to one BookKeeper installation. In another, the ids in its ledger lists would name other ledgers."""

from contextlib import suppress

from kop import formats
from kop.errors import ConfigError, VersionConflictError
from kop.metadata.store import ABSENT, MetadataStore
from kop.metadata.zookeeper.znodes import NoNodeError, Znodes

_KEY = "/bookkeeper/installation"


async def check_installation(znodes: Znodes, root: str, metadata: MetadataStore, *, adopt: bool = False) -> None:
    """Raises ConfigError. With `adopt`, a cluster that has no installation yet takes this one for good."""
    try:
        found = (await znodes.get(f"{root}/INSTANCEID")).data.decode(errors="replace")
    except NoNodeError:
        return
    while (stored := await metadata.get(_KEY)) is None:
        if not adopt:
            return
        with suppress(VersionConflictError):
            await metadata.put(_KEY, formats.INSTALLATION.pack(instance_id=found), ABSENT)
    if (expected := formats.INSTALLATION.unpack(stored.value, _KEY)["instance_id"]) != found:
        raise ConfigError(
            f"The cluster's ledgers are in the BookKeeper with the instance id {expected!r}, but the one at {root!r} "
            f"has {found!r}. Correct bookkeeperMetadataServiceUri, or name a new root in metadataStoreUrl."
        )
