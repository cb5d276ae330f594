"""What one backup consists of."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from kop import formats
from kop.ledger.chain import LedgerInfo


class Piece(NamedTuple):
    """Bytes that are kept under their SHA-256. Those of a ledger are whole frames."""

    digest: str
    size: int


class SavedLedger(NamedTuple):
    log_name: str
    info: LedgerInfo
    """As the log listed it, but with the length that it had in the cut."""
    pieces: tuple[Piece, ...] = ()

    def begins_like(self, later: "SavedLedger") -> bool:
        """Whether the two have the same bytes as far as both reach.

        The id alone does not tell, since a copy of a data directory goes on to give out the same ids as its original.
        """
        mine, theirs = self.info, later.info
        return (
            (self.log_name, mine.ledger_id, mine.epoch) == (later.log_name, theirs.ledger_id, theirs.epoch)
            and (mine.first_offset, mine.created_ms) == (theirs.first_offset, theirs.created_ms)
            and (not (mine.sealed and theirs.sealed) or mine == theirs)
        )


class Description(NamedTuple):
    name: str
    taken_ms: int
    topics: int
    metadata: tuple[Piece, ...]
    ledgers: tuple[SavedLedger, ...]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces())

    def pieces(self) -> Iterator[Piece]:
        yield from self.metadata
        for ledger in self.ledgers:
            yield from ledger.pieces

    def pack(self) -> bytes:
        ledgers = [(log_name, info.fields(), pieces) for log_name, info, pieces in self.ledgers]
        return formats.BACKUP_ENVELOPE.pack(formats.BACKUP_DESCRIPTION.pack(**self._asdict() | {"ledgers": ledgers}))

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.BACKUP_DESCRIPTION.reading(formats.BACKUP_ENVELOPE.unpack(data, where), where) as fields:
            ledgers = tuple(
                SavedLedger(log_name, LedgerInfo.from_fields(info), tuple(map(_piece, pieces)))
                for log_name, info, pieces in fields["ledgers"]
            )
            metadata = tuple(map(_piece, fields["metadata"]))
            if not all(isinstance(each.info.ledger_id, int) and isinstance(each.info.length, int) for each in ledgers):
                raise TypeError
            return cls(fields["name"], fields["taken_ms"], fields["topics"], metadata, ledgers)


def _piece(fields: Any) -> Piece:
    """The digest becomes the name of a file, so nothing else may pass for one."""
    piece = Piece._make(fields)
    if not (re.fullmatch("[0-9a-f]{64}", piece.digest) and isinstance(piece.size, int)):
        raise ValueError
    return piece
