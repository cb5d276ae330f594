"""Readings of the broker, from Linux and from its own metrics."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from benchmarks import machine
from benchmarks.soak.judgement import Sample
from benchmarks.soak.records import SoakError
from tests.support.http import Http
from tests.support.kop_process import KopProcess


def sample(broker: KopProcess, began: float) -> Sample:
    page = Http(broker.admin_url).send("GET", "/metrics").body.decode()
    stall = re.search(r"^kop_event_loop_longest_stall_seconds (\S+)$", page, re.MULTILINE)
    if stall is None:
        raise SoakError(f"/metrics answered {page[:200]!r}")
    return Sample(
        at_s=time.monotonic() - began,
        memory=machine.rss_bytes(broker.pid),
        descriptors=len(os.listdir(f"/proc/{broker.pid}/fd")),
        disk=disk_bytes(broker.data_directory),
        stall_s=float(stall[1]),
    )


def disk_bytes(directory: Path) -> int:
    total = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def device_reads(pid: int) -> int:
    """Bytes that the process has read from a device, and not from the page cache."""
    return int(re.findall(r"^read_bytes: (\d+)", Path(f"/proc/{pid}/io").read_text(), re.MULTILINE)[0])
