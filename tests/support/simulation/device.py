"""What outlives a process: the page cache, and the device beneath it, which alone outlives a power loss."""

from collections import defaultdict

from tests.support.simulation.tally import LOST_WRITE, TORN_WRITE


class File:
    def __init__(self, sector_size):
        self.cached = bytearray()
        self._durable = bytearray()
        self._sector_size = sector_size
        self._dirty = defaultdict(list)  # Each sector's contents since the last sync. Any of them may have got out.
        self._unsynced = []  # The span of each write since the last sync.
        self._abandoned = set()  # Sectors that a failed sync marked clean without writing them.

    def write(self, position, data):
        _put(self.cached, position, data)
        self._soil(position, position + len(data))
        self._unsynced.append(slice(position, position + len(data)))

    def truncate(self, size):
        end = len(self.cached)
        _resize(self.cached, size)
        self._soil(size, end)

    def sync(self):
        if self._abandoned:
            self._write_back(len(self.cached), {sector: versions[-1] for sector, versions in self._dirty.items()})
        else:
            self._durable = bytearray(self.cached)
            self._dirty.clear()
        self._unsynced.clear()

    def fail_sync(self, random):
        written = {sector: versions[-1] for sector, versions in self._dirty.items() if random.random() < 0.3}
        self._abandoned |= self._dirty.keys() - written.keys()
        self._write_back(len(self.cached), written)

    def evict(self):
        """From here on, reads show that the abandoned sectors were never written."""
        for sector in self._abandoned:
            span = self._span(sector)
            size = len(self.cached[span])
            self.cached[span] = self._durable[span].ljust(size, b"\0")[:size]
        self._abandoned.clear()

    def lose_power(self, random):
        """Returns a fault for each write that has not survived whole."""
        share = random.choice([0, 0.5, 0.9, 1])
        kept = {sector: random.choice(versions) for sector, versions in self._dirty.items() if random.random() < share}
        sizes = sorted([len(self._durable), len(self.cached)])
        old, new = bytes(self._durable), self.cached
        self._write_back(random.choice([*sizes, random.randint(*sizes)]), kept)
        left = self.cached = bytearray(self._durable)
        self._abandoned.clear()
        harmed, self._unsynced = [span for span in self._unsynced if left[span] != new[span]], []
        return [LOST_WRITE if left[span].rstrip(b"\0") == old[span].rstrip(b"\0") else TORN_WRITE for span in harmed]

    def _soil(self, start, end):
        if start < end:
            size, cached, dirty = self._sector_size, self.cached, self._dirty
            sectors = range(start // size, (end - 1) // size + 1)
            for sector in sectors:
                dirty[sector].append(cached[sector * size : (sector + 1) * size])
            if self._abandoned:
                self._abandoned.difference_update(sectors)

    def _write_back(self, size, sectors):
        for sector, data in sectors.items():
            _put(self._durable, sector * self._sector_size, data.ljust(self._sector_size, b"\0"))
        _resize(self._durable, size)
        self._dirty.clear()

    def _span(self, sector):
        return slice(sector * self._sector_size, (sector + 1) * self._sector_size)


class Directory:
    def __init__(self):
        self.files = {}
        self._durable = {}
        self._unsynced = []

    def change(self, names):
        """Points names at files, or at None to remove them, in one atomic step."""
        _change(self.files, names)
        self._unsynced.append(names)

    def sync(self):
        self._durable, self._unsynced = self.files.copy(), []

    def lose_power(self, random):
        share = random.choice([0, 0.5, 1])
        self.files = self._durable
        for names in self._unsynced:
            if random.random() < share:
                _change(self.files, names)
        self.sync()
        return [fault for file in self.files.values() for fault in file.lose_power(random)]


class Device:
    def __init__(self, sector_size):
        self.sector_size = sector_size
        self.directories = {}
        """By path, as text."""

    def lose_power(self, random):
        return [fault for directory in self.directories.values() for fault in directory.lose_power(random)]


def _change(files, names):
    for name, file in names.items():
        if file is None:
            files.pop(name, None)
        else:
            files[name] = file


def _resize(data, size):
    data[size:] = b""
    data.extend(bytes(size - len(data)))


def _put(data, position, part):
    if len(data) < position:
        _resize(data, position)
    data[position : position + len(part)] = part
