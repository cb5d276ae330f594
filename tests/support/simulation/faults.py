"""Decides, step by step, what goes wrong in one life of a broker process."""

import math
from dataclasses import dataclass, field
from random import Random

from tests.support.simulation.tally import (
    CRASH,
    FAILED_FILE_CALL,
    FAILED_METADATA_COMMIT,
    FAILED_S3_REQUEST,
    FAILED_SYNC,
    FAILED_WRITE,
    FULL_DISK,
    Tally,
)

_COUNTED_AS = {
    "write": FAILED_WRITE,
    "no-room": FULL_DISK,
    **dict.fromkeys(("sync", "sync-directory"), FAILED_SYNC),
    **dict.fromkeys(("create", "read", "truncate", "rename", "remove"), FAILED_FILE_CALL),
    **dict.fromkeys(("before-commit", "after-commit"), FAILED_METADATA_COMMIT),
}
DISK_FAULTS = tuple(_COUNTED_AS)
S3_FAULTS = ("s3-refusal", "s3-lost-reply", "s3-late-write")
_COUNTED_AS |= dict.fromkeys(S3_FAULTS, FAILED_S3_REQUEST)


class Crash(SystemExit):
    """The process has ended. It is a SystemExit because asyncio lets that leave the loop at once."""


@dataclass
class Faults:
    """The defaults inject nothing."""

    random: Random = field(default_factory=lambda: Random(0))
    trace: list[str] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    steps_until_crash: float = math.inf
    rates: dict[str, float] = field(default_factory=dict)
    """The chance that each kind of step fails."""
    is_low_on_room: bool = False
    is_full: bool = False
    has_crashed: bool = False
    interrupted: set[str] = field(default_factory=set)
    """The operations that were under way at the crash."""

    def step(self, description):
        """Comes before everything that can change what is stored, so a crashed process changes nothing."""
        self.steps_until_crash -= 1
        if self.has_crashed:
            raise Crash
        if self.steps_until_crash < 0:
            self.has_crashed, self.interrupted = True, self.tally.under_way()
            self.tally.struck(CRASH)
            raise Crash
        self.trace.append(description)

    def strikes(self, kind):
        struck = kind in self.rates and self.random.random() < self.rates[kind]
        if struck:
            self.trace.append(f"fault: {kind}")
            if kind in _COUNTED_AS:
                self.tally.struck(_COUNTED_AS[kind])
        return struck

    def refuses_room(self):
        """Asked by a step that needs some. A disk that is all but full has room for one write and not for the next."""
        if not self.is_full:
            return self.strikes("no-room")
        self.trace.append("fault: no-room")
        self.tally.struck(FULL_DISK)
        return True

    def stop(self):
        self.trace.append("faults stop")
        self.steps_until_crash, self.rates = math.inf, {}
        self.make_room()

    def make_room(self):
        self.is_low_on_room = self.is_full = False
