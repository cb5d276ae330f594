"""The backups of one cluster on a shelf.

A backup is a description that names pieces, and backups share the pieces that they have in common. The description is
written last, and no file ever changes its content, so no backup that fails or overlaps can spoil another.
"""

import re
import secrets
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from kop import formats
from kop.backup.claims import claimed
from kop.backup.description import Description, Piece
from kop.backup.shelves import Shelf
from kop.errors import DamageError, InvalidArgumentError, NotFoundError

_OWNER, _BACKUPS, _PIECES = "kop-backups.json", "backups", "pieces"
_NAME = re.compile(r"[0-9]{7}-[0-9]{8}T[0-9]{6}Z-[0-9a-f]{6}")


class Pruned(NamedTuple):
    removed: list[str]
    freed_bytes: int


class Archive:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.url = shelf.url

    def adopt(self, cluster_id: str) -> None:
        """Makes sure that the shelf is this cluster's."""
        if self.shelf.is_empty():
            self.shelf.put(_OWNER, formats.BACKUP_OWNER.pack(cluster_id=cluster_id), replace=False)
        owner = self._owner()
        if owner is None:
            raise InvalidArgumentError(f"{self.url!r} holds other files than backups; name an empty place.")
        if owner != cluster_id:
            raise InvalidArgumentError(
                f"{self.url!r} holds the backups of the cluster {owner!r}, and this is {cluster_id!r}; "
                "give each cluster a place of its own."
            )

    def names(self) -> list[str]:
        """Oldest first."""
        if self._owner() is None:
            raise NotFoundError(f"{self.url!r} holds no backups of kop.")
        return sorted(filter(_NAME.fullmatch, self.shelf.list(_BACKUPS)))

    def next_name(self, taken_ms: int) -> str:
        """A number leads, so that no wrong clock can make a prune take the newest backup for the oldest."""
        number = max((int(name.partition("-")[0]) for name in self.names()), default=0) + 1
        return f"{number:07d}-{datetime.fromtimestamp(taken_ms // 1000, UTC):%Y%m%dT%H%M%S}Z-{secrets.token_hex(3)}"

    def find(self, name: str | None) -> Description:
        """None stands for the newest."""
        names = self.names()
        if not names:
            raise NotFoundError(f"No backup to {self.url!r} has finished.")
        if name is not None and name not in names:
            raise NotFoundError(f"{self.url!r} has no backup {name!r}; `kop backup list` shows those that it has.")
        return self.description(name or names[-1])

    def description(self, name: str) -> Description:
        data = self.shelf.get(f"{_BACKUPS}/{name}")
        if data is None:
            raise NotFoundError(f"The backup {name} has just been removed.")
        return Description.unpack(data, repr(f"{self.url}/{_BACKUPS}/{name}"))._replace(name=name)

    def add(self, description: Description) -> None:
        self.check_is_complete(description, self.piece_sizes())
        self._put_checked(f"{_BACKUPS}/{description.name}", description.pack())

    def piece_sizes(self) -> dict[str, int]:
        return {digest: listed.size for digest, listed in self.shelf.list(_PIECES).items()}

    def check_is_complete(self, description: Description, sizes: dict[str, int]) -> None:
        for piece in description.pieces():
            if sizes.get(piece.digest) != piece.size:
                raise DamageError(f"The backup {description.name} lacks all or part of {self._place(piece)}.")

    def read(self, piece: Piece) -> bytes:
        data = self.shelf.get(f"{_PIECES}/{piece.digest}")
        if data is None or piece_of(data) != piece:
            raise DamageError(f"The piece {self._place(piece)} {'is missing' if data is None else 'is damaged'}.")
        return data

    def write(self, piece: Piece, data: bytes) -> None:
        self._put_checked(f"{_PIECES}/{piece.digest}", data)

    def prune(self, keep: int) -> Pruned:
        """Removes all but the newest backups, and then the pieces that no backup names."""
        assert keep > 0
        self.names()
        with claimed(self.shelf, "prune") as check_claim:
            names, sizes = self.names(), self.piece_sizes()
            needed: set[str] = set()
            for name in names[-keep:]:
                try:
                    description = self.description(name)
                    self.check_is_complete(description, sizes)
                except DamageError as error:
                    raise DamageError(f"{error} Nothing is pruned while such a backup would be kept.") from error
                needed.update(piece.digest for piece in description.pieces())
            for name in names[:-keep]:
                self.shelf.delete(f"{_BACKUPS}/{name}")
            unneeded = sizes.keys() - needed
            for digest in unneeded:
                check_claim()
                self.shelf.delete(f"{_PIECES}/{digest}")
        return Pruned(names[:-keep], sum(sizes[digest] for digest in unneeded))

    def _put_checked(self, name: str, data: bytes) -> None:
        self.shelf.put(name, data)
        if self.shelf.get(name) != data:
            self.shelf.delete(name)  # Or the next backup would rely on it.
            raise DamageError(f"{f'{self.url}/{name}'!r} does not read back as it was written.")

    def _owner(self) -> str | None:
        if (data := self.shelf.get(_OWNER)) is None:
            return None
        return str(formats.BACKUP_OWNER.unpack(data, repr(f"{self.url}/{_OWNER}")).get("cluster_id"))

    def _place(self, piece: Piece) -> str:
        return repr(f"{self.url}/{_PIECES}/{piece.digest}")


def piece_of(data: bytes) -> Piece:
    return Piece(sha256(data).hexdigest(), len(data))
