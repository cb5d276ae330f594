"""A data directory that a real broker has written, and ways to damage a copy of it."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from kop import Broker
from tests.cli.running import Kop
from tests.support.batches import batch
from tests.support.client import Client, Topic
from tests.support.group_client import GroupClient
from tests.support.kop_process import KopProcess

END = 30
LEDGER_HEADER_SIZE = 18


def value(offset):
    return b"value-%03d" % offset


def write(directory):
    """Three ledgers of five entries of two records. The broker is killed with the last one open, all of it a tail."""
    broker = KopProcess(directory)
    for first in range(0, END, 10):
        with broker, GroupClient(broker.port) as client:
            if first == 0:
                topic = client.create_topic(name="orders")
                client.append(client.create_topic(name="other"), batch(b"untouched"))
            client.wait_for_leaders(topic)
            client.append(topic, *(batch(value(n), value(n + 1)) for n in range(first, first + 10, 2)))
            if first == END - 10:
                client.wait_for_coordinator()
                assert client.commit("readers", topic, END - 2) == 0
                broker.kill()
    # Whether it had been renewed before the kill is luck, and it is a witness to offsets.
    (broker.data_directory / "manifest").unlink()
    return broker.data_directory


class Stored:
    def __init__(self, original, path):
        self.path = Path(shutil.copytree(original, path))
        self.kop = Kop("--data-directory", path)
        self.ledgers = [
            Path(each["file"]) for each in self.kop("ledger", "list", "orders", "--json").json[0]["ledgers"]
        ]
        self.entries = self.kop("ledger", "dump", "orders", "--json").json_lines
        self.journal = max((path / "journal").iterdir())

    def position(self, offset):
        return self.entries[offset // 2]["position"]

    def group_of(self, offset):
        """Where the journal's group with this record starts."""
        journal = self.journal.read_bytes()
        return journal.rindex(journal[10:18], 0, journal.index(value(offset)))

    def sql(self, statement):
        with closing(sqlite3.connect(self.path / "metadata.db")) as connection, connection:
            connection.execute(statement)

    def contents(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    @contextmanager
    def served(self):
        with Broker(data_directory=self.path) as broker:
            yield broker

    def assert_serves_all_but(self, lost):
        """And that the next record gets the offset that it would have got without the damage."""
        with self.served() as broker, Client(int(broker.bootstrap_servers.rpartition(":")[2])) as client:
            assert client.append(Topic("orders", None), batch(value(END))) == END
            read = Kop("-b", broker.bootstrap_servers)("consume", "orders", "--from-beginning", "-e", "--json")
            assert client.read_values(Topic("other", None)) == [b"untouched"]
        expected = [(offset, value(offset).decode()) for offset in range(END + 1) if offset not in lost]
        assert [(each["offset"], each["value"]) for each in read.json_lines] == expected


def overwrite(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def spoil(path, offset):
    overwrite(path, path.read_bytes().index(value(offset)), b"X")


def lost_offsets(report):
    spans = (each["lost_offsets"] for each in report["damage"] if each["lost_offsets"])
    return [offset for span in spans for offset in range(span["first"], span["last"] + 1)]
