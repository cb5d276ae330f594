"""Takes a backup."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from kop import formats
from kop.backup import Progress
from kop.backup.archive import Archive, piece_of
from kop.backup.claims import claimed
from kop.backup.description import Description, Piece, SavedLedger
from kop.backup.source import CUT_ATTEMPTS, Source, take_cut
from kop.backup.threads import Crew
from kop.config import Settings
from kop.errors import DamageError, LedgerGoneError, NewerFormatError, StorageError
from kop.metadata.keys import CLUSTER, TOPICS

PIECE_SIZE = 16 * 1024 * 1024


class Saved(NamedTuple):
    description: Description
    copied_bytes: int


def save(settings: Settings, archive: Archive, progress: Progress, *, full: bool, timeout_s: float) -> Saved:
    """With `full`, nothing that the archive holds is relied on, and a damaged piece is written again.

    Objects in S3 cannot be pinned. If the broker deletes one that the cut lists, a later cut takes its place, and needs
    only what is new since.
    """
    with ExitStack() as claim:
        copier = None
        for _ in range(CUT_ATTEMPTS):
            with take_cut(settings, timeout_s) as source:
                archive.adopt(_cluster_id(source))
                if copier is None:
                    check_claim = claim.enter_context(claimed(archive.shelf, "backup"))
                    copier = _Copier(archive, progress, full)
                description = copier.copy_all(source)
            if description is not None:
                check_claim()
                archive.add(description)
                return Saved(description, sum(copier.written))
    raise StorageError("The broker deletes offloaded ledgers too fast for a backup; try again.")


def _cluster_id(source: Source) -> str:
    for row in source.cut.rows:
        if row.key == CLUSTER:
            return str(formats.CLUSTER.unpack(row.value, row.key)["id"])
    raise StorageError("No broker has finished starting on this data directory, so there is nothing to back up.")


class _Copier:
    def __init__(self, archive: Archive, progress: Progress, full: bool) -> None:
        self.written: list[int] = []
        self._archive = archive
        self._progress = progress
        self._crew = Crew()
        self._present = {} if full else archive.piece_sizes()
        self._earlier = {} if full else self._newest_ledgers()
        self._gone: set[int] = set()

    def copy_all(self, source: Source) -> Description | None:
        """None if a ledger has gone. All the others have then been copied."""
        cut = source.cut
        name = self._archive.next_name(cut.taken_ms)
        ledgers = tuple(filter(None, self._crew.map(partial(self._copy, source), source.ledgers)))
        if len(ledgers) < len(source.ledgers):
            return None
        packed = cut.pack()
        metadata = tuple(self._store(packed[at : at + PIECE_SIZE]) for at in range(0, len(packed), PIECE_SIZE))
        return Description(name, cut.taken_ms, sum(row.parent == TOPICS for row in cut.rows), metadata, ledgers)

    def _newest_ledgers(self) -> dict[int, SavedLedger]:
        for name in reversed(self._archive.names()):
            try:
                return {ledger.info.ledger_id: ledger for ledger in self._archive.description(name).ledgers}
            except NewerFormatError:
                raise
            except DamageError:
                continue  # The one before it serves as well.
        return {}

    def _copy(self, source: Source, ledger: SavedLedger) -> SavedLedger | None:
        info, pieces, position = ledger.info, [], 0
        if (earlier := self._earlier.get(info.ledger_id)) and earlier.begins_like(ledger):
            for piece in earlier.pieces:
                if position + piece.size > info.length or self._present.get(piece.digest) != piece.size:
                    break
                pieces.append(piece)
                position += piece.size
        try:
            while position < info.length:
                self._crew.carry_on()
                pieces.append(self._store(bytes(source.read(info, position, PIECE_SIZE))))
                position += pieces[-1].size
        except LedgerGoneError as error:
            if info.ledger_id in self._gone:
                raise DamageError(f"The broker still lists ledger {info.ledger_id}. {error}") from error
            self._gone.add(info.ledger_id)
            return None
        source.release(info)
        saved = self._earlier[info.ledger_id] = ledger._replace(pieces=tuple(pieces))
        return saved

    def _store(self, data: bytes) -> Piece:
        """An interrupted backup may have left the piece."""
        piece = piece_of(data)
        if self._present.get(piece.digest) != piece.size:
            self._archive.write(piece, data)
            self._present[piece.digest] = piece.size
            self.written.append(piece.size)
        self._progress(piece.size)
        return piece
