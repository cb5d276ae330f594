"""The contract of a metadata store."""

from typing import Final, NamedTuple, Protocol

ABSENT: Final = -1
"""The version of a key that does not exist."""


class Versioned(NamedTuple):
    value: bytes
    version: int


class MetadataStore(Protocol):
    """Keys are paths such as `/topics/orders`. Calls take effect in the order in which they begin.

    A write is durable when it returns. VersionConflictError means that nothing changed. Any other StorageError
    leaves the outcome unknown, and the caller reads the key again to learn it.
    """

    async def get(self, key: str) -> Versioned | None: ...

    async def children(self, parent: str) -> dict[str, Versioned]:
        """Returns the keys directly under `parent`, by their last segment."""

    async def put(self, key: str, value: bytes, expected_version: int | None = None) -> int:
        """Returns the new version. With `expected_version`, it is a compare-and-set."""

    async def delete(self, key: str, expected_version: int | None = None) -> None:
        """Without `expected_version`, a missing key is no error."""

    async def close(self) -> None: ...
