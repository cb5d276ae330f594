"""The data directory that a migration copies. Nothing here writes to it. Every call blocks."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kop import formats
from kop.config.settings import Settings
from kop.direct.local import open_directory
from kop.errors import DamageError, StorageError
from kop.ledger.local.manifest import StoreState
from kop.ledger.offload.pending import PENDING
from kop.metadata.keys import CHAINS, CLUSTER
from kop.names import OFFSETS_TOPIC, TopicNames
from kop.offline.directory import LOCAL_STORE, DataDirectory, require_data_directory
from kop.system.disk import Disk, as_storage_error


class Source:
    def __init__(self, settings: Settings) -> None:
        directory = DataDirectory(settings.data_directory)
        _check(directory, TopicNames(settings))
        rows = {f"{parent}/{name}": value for parent, named in directory.rows.items() for name, value in named.items()}
        rows = {key: value for key, value in sorted(rows.items()) if not key.startswith(f"{LOCAL_STORE}/")}
        self.partitions = directory.partitions
        self.ledgers = open_directory(directory.path, settings=settings).ledgers
        self.id: str = formats.CLUSTER.unpack(rows.get(CLUSTER, b""), CLUSTER)["id"]
        self.fingerprint = _fingerprint(rows)
        """It changes whenever a broker runs on the directory."""
        self.values = {key: value for key, value in rows.items() if _is_copied_as_it_is(key)}


@contextmanager
def stopped_directory(settings: Settings) -> Iterator[Source]:
    """Holds the lock that a broker takes, so that none can start meanwhile."""
    path, disk = settings.data_directory, Disk()
    require_data_directory(path)
    with ExitStack() as stack:
        with as_storage_error("lock", path):
            lock = path / "lock"  # A copy of a directory may lack it.
            if lock.exists() and not disk.try_lock(stack.enter_context(disk.opened(lock))):
                raise StorageError(f"The data directory {str(path)!r} is in use: stop the broker, and then migrate it.")
        yield Source(settings)


def _check(directory: DataDirectory, names: TopicNames) -> None:
    where = repr(str(directory.path))
    if not directory.metadata_is_whole:
        raise DamageError(f"The metadata in {where} is damaged; `kop ledger verify` tells more.")
    is_sealed = all(ledger.sealed for partition in directory.partitions for ledger in partition.chain.ledgers)
    if not (is_sealed and _was_stopped_cleanly(directory)):
        raise StorageError(
            f"The broker of {where} did not stop cleanly: start it once on this directory, stop it, and migrate again."
        )
    for partition in directory.partitions:
        if partition.topic.local_name == OFFSETS_TOPIC and partition.topic != names.offsets_topic:
            raise StorageError(
                f"The groups of {where} are in {str(partition.topic)!r}, where the cluster would not look: "
                "give it the broker's kafkaMetadataTenant and kafkaMetadataNamespace."
            )


def _was_stopped_cleanly(directory: DataDirectory) -> bool:
    try:
        return directory.manifest.read().state is StoreState.STOPPED
    except StorageError:
        return False


def _is_copied_as_it_is(key: str) -> bool:
    """The directory's objects in S3 stay its own. The cluster writes under its own id, and sweeps none of them."""
    return key != CLUSTER and not key.startswith((f"{CHAINS}/", f"{PENDING}/"))


def _fingerprint(rows: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for key, value in rows.items():
        digest.update(hashlib.sha256(key.encode()).digest() + hashlib.sha256(value).digest())
    return digest.hexdigest()
