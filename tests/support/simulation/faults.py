"""Decides, step by step, what goes wrong in one life of a broker process."""

import math
from dataclasses import dataclass, field
from random import Random


class Crash(SystemExit):
    """The process has ended. It is a SystemExit because asyncio lets that leave the loop at once."""


@dataclass
class Faults:
    """The defaults inject nothing."""

    random: Random = field(default_factory=lambda: Random(0))
    trace: list[str] = field(default_factory=list)
    steps_until_crash: float = math.inf
    rates: dict[str, float] = field(default_factory=dict)
    """The chance that each kind of step fails."""
    is_low_on_room: bool = False
    is_full: bool = False
    has_crashed: bool = False

    def step(self, description):
        """Comes before everything that can change what is stored, so a crashed process changes nothing."""
        self.steps_until_crash -= 1
        if self.has_crashed or self.steps_until_crash < 0:
            self.has_crashed = True
            raise Crash
        self.trace.append(description)

    def strikes(self, kind):
        struck = kind in self.rates and self.random.random() < self.rates[kind]
        if struck:
            self.trace.append(f"fault: {kind}")
        return struck

    def stop(self):
        self.trace.append("faults stop")
        self.steps_until_crash, self.rates = math.inf, {}
        self.is_low_on_room = self.is_full = False
