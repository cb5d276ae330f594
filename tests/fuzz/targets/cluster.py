"""What a broker reads from bookies, from ZooKeeper and from other brokers."""

from asyncio import IncompleteReadError
from struct import pack
from types import SimpleNamespace

from crc32c import crc32c

from kop.broker.peers import channel
from kop.ledger.bookkeeper import wire
from kop.ledger.bookkeeper.metadata import Fragment, LedgerMetadata, _Registration, rpc_address
from kop.ledger.bookkeeper.pieces import piece_header, piece_in
from kop.ledger.bookkeeper.quorum import Quorum
from kop.metadata.zookeeper import layout
from tests.fuzz.target import accepted, choose, finish, unless_none

_KEY = b"key"


def bookie_reply(data):
    """The connection refuses a shorter reply by its size alone."""
    key, status, body = wire.parse_reply(memoryview(data.ljust(wire.MIN_REPLY_SIZE)))
    entries = list(wire.verified_entries(body, key[1], wire.LAST_ENTRY))
    return key, status, unless_none([(*each[:3], bytes(each.payload)) for each in entries] or None)


def bookie_reply_seeds():
    entries = (wire.entry_header(3, number, number - 1, 5, b"entry") + b"entry" for number in (0, 1))
    head = pack(">BBHiqqq", 2, wire.BATCH_READ, 0, wire.OK, 3, 0, 77)
    return [head + b"".join(len(each).to_bytes(4) + each for each in entries)]


def bookie_entry(data):
    header, payload = data[:32].ljust(32), data[32:]
    mended = header + crc32c(payload, crc32c(header)).to_bytes(4) + payload
    with accepted():
        entry = unless_none(wire.verified_entry(memoryview(mended), int.from_bytes(header[:8], signed=True), -1))
    piece = piece_in(entry, 3)
    return *piece[:3], bytes(piece.data)


def bookie_entry_seeds():
    return [pack(">4q", 3, 0, -1, 11) + piece_header(2) + b"frames"]


def ledger_metadata(data):
    read = LedgerMetadata.unpack(data, 0, "")
    with accepted():
        read.quorum.rules_out(read.quorum.write_set(0), [], read.last_racks)
        return read.bookies_at(5), read.pack()


def ledger_metadata_seeds():
    fragments = (Fragment(0, ("a:1", "b:1")), Fragment(4, ("a:1", "c:1")))
    sited = LedgerMetadata(Quorum(2, 2, 2, 2), fragments, {"a:1": "east", "c:1": "west"}, {"owner": b"log"})
    return [sited.pack(), LedgerMetadata(Quorum(2, 2, 1), fragments).closed(9, 100).pack()]


def registration(data):
    address = unless_none(rpc_address(data))
    assert isinstance(address[0], str) and 0 < address[1] < 2**16
    return address


def registration_seeds():

    return [_Registration(endpoints=[{"host": "bookie", "port": 3181, "protocol": "bookie-rpc"}]).SerializeToString()]


def znode_seeds():
    return [layout.pack(b"value"), layout.pack(layout.Chunks(b"12345678", 3))]


def peer_message(data):
    is_signed, data = choose((True, False), data)
    rest = _signed(data) if is_signed else data

    async def read_exactly(size):
        nonlocal rest
        if size > len(rest):
            raise IncompleteReadError(rest, size)
        taken, rest = rest[:size], rest[size:]
        return taken

    return finish(channel.Channel(SimpleNamespace(readexactly=read_exactly), None, b"", _KEY).receive())


def _signed(body):
    return len(body).to_bytes(4) + body + channel._mac(_KEY, bytes(8), body)


def peer_message_seeds():
    return [b'\0[1,"ping",{"a":[1,"b"]}]', b'\0[1,null,["StorageError","It failed."]]', b"\1" + _signed(b"[1,2,null]")]
