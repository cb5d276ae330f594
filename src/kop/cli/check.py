"""`kop-broker --check`: finds what would stop a start. It writes nothing, binds no port and connects to nothing."""

import asyncio
import os
from importlib import import_module
from pathlib import Path

from kop.cli.ledger_checks import verify_directory
from kop.cli.output import say
from kop.config import Settings
from kop.errors import StorageError
from kop.ledger.local.cuts import refuse_unfinished_restore
from kop.ledger.offload.s3 import open_s3
from kop.metadata.sqlite import SqliteMetadataStore
from kop.offline.directory import is_data_directory
from kop.protocol.host import ProtocolHost
from kop.security import authorization_settings
from kop.security.authenticator import Authenticator
from kop.security.tls import Tls
from kop.system import System
from kop.system.disk import Disk, as_storage_error


def check_settings(settings: Settings) -> None:
    """Loads the plugins, and reads the files that the settings name."""
    for warning in settings.warnings():
        say(f"Warning: {warning}")
    ProtocolHost(settings).check_listeners()
    authorization_settings.check_settings(settings)
    asyncio.run(_load_keys(settings))
    if settings.metadata_store_url is not None:
        import_module("kop.metadata.zookeeper.connection")  # It says what to install, if its library is missing.
    if settings.managed_ledger_offload_driver:
        open_s3(settings, f"s3://{settings.s3_managed_ledger_offload_bucket}")
    say("The settings are valid.")


def check_data(settings: Settings) -> None:
    if settings.metadata_store_url is not None:
        say("A broker of a cluster has no data directory. ZooKeeper and the bookies were not contacted.")
        return
    directory = settings.data_directory.absolute()
    with as_storage_error("use the data directory", directory):
        _check_access(directory)
        if directory.exists():
            refuse_unfinished_restore(directory, Disk())
        if is_data_directory(directory):
            verify_directory(settings, None, None, as_json=False)
        else:
            say(f"{str(directory)!r} holds no data, so a broker would start empty.")


async def _load_keys(settings: Settings) -> None:
    system = System()
    if tls := await Tls.open(settings, system):
        await tls.close()
    metadata = await SqliteMetadataStore.open(Path(":memory:"), system)
    try:
        await Authenticator(settings, metadata, system.clock).close()
    finally:
        await metadata.close()


def _check_access(directory: Path) -> None:
    """A backup or a repair that ran as another user is the usual cause."""
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise StorageError(f"The data directory cannot be {str(directory)!r}: {str(nearest)!r} is no directory.")
    for path in (nearest, *(directory / name for name in ("lock", "metadata.db", "ledgers", "journal"))):
        if path.exists() and not os.access(path, os.R_OK | os.W_OK):
            raise StorageError(f"This user cannot read and write {str(path)!r}.")
