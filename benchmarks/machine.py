"""What Linux tells about processes and the hardware, and the state of the page cache."""

import os
import platform
import tempfile
from contextlib import suppress
from pathlib import Path

TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")
# Positions in a stat file, counted from the field after the command name.
_USER_TICKS, _SYSTEM_TICKS = 11, 12


def cpu_seconds_in(stat: str) -> float:
    fields = stat.rpartition(")")[2].split()  # The command name may hold spaces and brackets.
    return (int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS])) * TICK_SECONDS


def cpu_seconds(pid: int) -> float:
    """User and system time of all the process's threads."""
    return cpu_seconds_in(Path(f"/proc/{pid}/stat").read_text())


def _compiler_threads(pid: int) -> dict[int, str]:
    """The stat file of each of a JVM's compiler threads, by its id. Any other process has none."""
    stats = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            stats[int(task.name)] = (task / "stat").read_text()
    return {thread: stat for thread, stat in stats.items() if "CompilerThre" in stat}


def jit_seconds(pid: int) -> float:
    return sum(map(cpu_seconds_in, _compiler_threads(pid).values()))


def pin_jit(pid: int, cpus: set[int]) -> None:
    for thread in _compiler_threads(pid):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cpus)


def _proc_value(path: str, key: str) -> str:
    for line in Path(path).read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == key:
            return value.strip()
    return ""


def rss_bytes(pid: int) -> int:
    return int(_proc_value(f"/proc/{pid}/status", "VmRSS").removesuffix("kB")) * 1024


def touch_page_cache(directory: Path, size: int) -> None:
    """Fill `size` bytes of page cache and free them, so that the next writer gets pages that were just in use.

    In a virtual machine the first touch of a page faults in the host, and costs several times the write itself.
    """
    block = bytes(1 << 20)
    with tempfile.TemporaryFile(dir=directory, buffering=0) as scratch:
        for _ in range(size // len(block)):
            scratch.write(block)


def drop_from_page_cache(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def describe_hardware() -> str:
    processor = _proc_value("/proc/cpuinfo", "model name") or platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    virtual = " in a virtual machine" if "hypervisor" in _proc_value("/proc/cpuinfo", "flags").split() else ""
    return (
        f"{os.cpu_count()} cores of {processor}{virtual}, {memory_gib:.0f} GiB of memory, "
        f"Linux {platform.release().partition('-')[0]}, Python {platform.python_version()}"
    )
