"""The ledger files that the event loop keeps open. Worker threads open their own, so that none is closed under them."""

import resource
from collections import OrderedDict
from contextlib import suppress

from kop.ledger.local.files import LedgerFiles
from kop.system.disk import Disk

_MAX_OPEN_FILES = 2048


class FilePool:
    def __init__(self, files: LedgerFiles, disk: Disk) -> None:
        self._files = files
        self._disk = disk
        self._open: OrderedDict[int, int] = OrderedDict()
        allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        # Connections need most of the descriptors that the process may have.
        self._capacity = _MAX_OPEN_FILES if allowed == resource.RLIM_INFINITY else min(allowed // 4, _MAX_OPEN_FILES)

    def get(self, ledger_id: int) -> int:
        """The descriptor is good until the next call."""
        file = self._open.get(ledger_id)
        if file is not None:
            self._open.move_to_end(ledger_id)
            return file
        if len(self._open) >= self._capacity:
            self.discard(next(iter(self._open)))
        file = self._open[ledger_id] = self._disk.open(self._files.path(ledger_id), write=True)
        return file

    def discard(self, ledger_id: int) -> None:
        file = self._open.pop(ledger_id, None)
        if file is not None:
            with suppress(OSError):  # The file's next sync reports what matters.
                self._disk.close(file)

    def close(self) -> None:
        for ledger_id in list(self._open):
            self.discard(ledger_id)
