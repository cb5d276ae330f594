"""The tables of docs/storage-format.md, and by their help the structures that some stored data holds."""

import json
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from tests.compatibility import plain_reader
from tests.compatibility.plain_reader import Bytes, Protobuf
from tests.compatibility.stage import read_json

TEXT = (Path(__file__).parents[2] / "docs/storage-format.md").read_text()
_ROWS = re.findall(r"^\| ([^|]+) \| (\d+) \|(.*)", TEXT, re.M)
VERSIONS = {name: int(version) for name, version, _ in _ROWS}
DESCRIPTIONS = {name: rest for name, _, rest in _ROWS}
MAGICS = {found[1].encode(): name for name, _, rest in _ROWS if (found := re.match(r" `(kop[A-Z])`[ ,]", rest))}
_KEYS = {
    re.sub("<[^>]*>", "[^/]+", key): name
    for name, _, rest in _ROWS
    for key in re.findall("`(/[^`]+)`", rest.split("|")[0])
}
_BY_KEY_TYPE = {1: "offset commit", 2: "classic group", 1000: "transaction"}


class Found(NamedTuple):
    name: str
    version: int
    fields: dict | None = None
    """Of a JSON structure."""


def in_json(name, data):
    fields = json.loads(data) if isinstance(data, bytes | str) else dict(data)
    return Found(name, fields.pop("format"), fields)


def in_envelope(data):
    return Found(MAGICS[data[:4]], int.from_bytes(data[4:6]))


def in_metadata(key, value):
    if value[:4] in MAGICS:
        return in_envelope(value)
    (name,) = (name for pattern, name in _KEYS.items() if re.fullmatch(pattern, key))
    return in_json(name, value)


def in_directory(path, s3):
    directory = plain_reader.Directory(path, s3)
    yield Found("metadata database", directory.version)
    yield from (in_metadata(key, value) for key, value in directory.values.items())
    for file in (path / "manifest", *path.glob("ledgers/*"), *path.glob("journal/*"), *s3.glob("*/*/*/*/*")):
        yield in_envelope(file.read_bytes())
    for topic in directory.children("/topics").values():
        for entry in directory.all_entries("/".join(topic["name"])):
            if entry.is_pulsar:
                yield Found("entry of Pulsar's format", entry.own.get(1000))
    for key, value in directory.coordinator_records().items():
        name = _BY_KEY_TYPE.get(int.from_bytes(key[:2]), "consumer group's record")
        yield Found(name, int.from_bytes(value[:2]))


def in_backup(place):
    yield in_json("record of the backups' cluster", (place / "kop-backups.json").read_bytes())
    yield from (in_envelope(file.read_bytes()) for file in place.glob("backups/*"))
    description, cut, _ = plain_reader.newest_backup(place)
    yield from (in_json("backup description", description), in_json("cut", cut))


class ClusterSample:
    def __init__(self, root):
        sample = read_json(root / "cluster.json")
        self.expected = sample["expected"]
        self.nodes = {path: data.encode("latin-1") for path, data in sample["nodes"].items()}
        self.entries = {int(id_): [each.encode("latin-1") for each in kept] for id_, kept in sample["entries"].items()}
        """As BookKeeper stores them: its header and digest take 36 bytes."""
        self.paths = {unquote(path[4:].replace("/=", "/")): path for path in self.nodes if re.search("/=[^/]+$", path)}
        self.values = {key: self._value(path) for key, path in self.paths.items()}

    def _value(self, path):
        data = Bytes(self.nodes[path])
        if data.numbers("BB")[1] == 0:
            return data.read()
        token, parts = data.numbers("8sI")
        return b"".join(self.nodes[f"{path}/{token.hex()}-{number}"] for number in range(parts))

    def frames(self, ledger_id):
        return b"".join(entry[36 + 5 :] for entry in self.entries[ledger_id])

    def structures(self):
        yield from (Found("ZooKeeper node", self.nodes[path][0]) for path in self.paths.values())
        yield from (in_metadata(key, value) for key, value in self.values.items() if value)
        yield from (Found("BookKeeper entry", entry[36]) for entries in self.entries.values() for entry in entries)
        for data in (data for path, data in self.nodes.items() if path.startswith("/ledgers/")):
            message = Bytes(data.partition(b"\n")[2])
            properties = (Protobuf(value) for number, value in Protobuf(message.read(message.varint())) if number == 11)
            yield from (in_json("site rule", each.get(2)) for each in properties if each.get(1) == b"kop.sites")


def in_spark(sample):
    yield from (in_json("export state", data) for data in sample["export"].values() if data)
    yield from (in_json("lease", data) for data in sample["lease"].values())
    yield from (in_json("stream's offset", each) for each in sample["stream_offsets"])


def in_fixture(root):
    yield from in_directory(root / "data", root / "s3")
    yield from in_backup(root / "backup")
    yield from ClusterSample(root).structures()
    yield from in_spark(read_json(root / "spark.json"))


def undescribed(structures):
    """The fields of present versions that the page does not name, with their structures."""
    nested = {"ledger list": "Field of a ledger", "topic record": "Field of a mirror"}
    missing = set()
    for name, version, fields in structures:
        if fields and version == VERSIONS[name]:
            text, names = DESCRIPTIONS[name], set(fields)
            if name in nested:
                text += TEXT.partition(nested[name])[2].partition("\n\n")[0]
                for part in fields.get("ledgers") or [fields.get("mirror") or {}]:
                    names |= {*part, *part.get("offloaded", ())}
            names |= {*fields.get("limits", ()), *(fields["source"] if name == "link record" else ())}
            missing |= {(name, each) for each in names if f"`{each}`" not in text}
    return missing
