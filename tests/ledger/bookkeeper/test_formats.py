"""After changing bookkeeper.proto, run `python -m tests.ledger.bookkeeper.test_formats` to compile it."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2

from kop.errors import DamageError, NewerFormatError
from kop.ledger.bookkeeper import wire
from kop.ledger.bookkeeper.metadata import Fragment, LedgerMetadata, rpc_address
from kop.ledger.bookkeeper.pieces import piece_in
from kop.ledger.bookkeeper.quorum import Quorum
from kop.ledger.bookkeeper.spans import Spans

DIRECTORY = Path(wire.__file__).parent
COMPILED = DIRECTORY / "bookkeeper.binpb"
METADATA = LedgerMetadata(
    Quorum(2, 2, 2, ack_racks=2), (Fragment(0, ("a", "b")), Fragment(9, ("a", "c"))), {"a": "x", "c": "y"}, {"k": b"v"}
)


def compile_to(path):
    options = [f"--proto_path={DIRECTORY}", f"--descriptor_set_out={path}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, "bookkeeper.proto"], check=True)


def entry_with(payload):
    return memoryview(wire.entry_header(1, 0, -1, len(payload), payload) + payload)


def test_the_compiled_messages_are_those_of_the_proto_file(tmp_path):
    compile_to(tmp_path / "fresh")
    read = descriptor_pb2.FileDescriptorSet.FromString
    assert read(COMPILED.read_bytes()) == read((tmp_path / "fresh").read_bytes()), __doc__


def test_metadata_comes_back_with_its_site_rule_and_damage_raises_one_kind_of_error():
    packed = METADATA.closed(11, 500).pack()
    assert LedgerMetadata.unpack(packed, 0, "here") == METADATA.closed(11, 500)
    for at in range(len(packed)):
        with pytest.raises(DamageError):
            LedgerMetadata.unpack(packed[:at], 0, "here")
        with suppress(DamageError):
            LedgerMetadata.unpack(packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :], 0, "here")


def test_an_entry_counts_only_where_it_belongs():
    entry = entry_with(b"hello")
    assert wire.verified_entry(entry, 1, 0).payload == b"hello"
    assert wire.verified_entry(entry, 2, 0) is wire.verified_entry(entry, 1, 1) is None
    assert wire.verified_entry(entry[:-1], 1, 0) is wire.verified_entry(entry[:9], 1, 0) is None


def test_an_entry_of_a_newer_release_is_refused_by_name():
    with pytest.raises(NewerFormatError, match="Entry 0 of ledger 1 has format version 2"):
        piece_in(wire.verified_entry(entry_with(b"\2\0\0\0\0data"), 1, 0), 1)


def test_the_read_cache_drops_the_oldest_to_keep_its_limit():
    spans = Spans(25_000)
    for ledger_id in range(3):
        spans.add(ledger_id, 100, memoryview(bytes(10_000)))
    assert [spans.get(ledger_id, 101) for ledger_id in range(3)] == [None, bytes(9999), bytes(9999)]


@pytest.mark.parametrize(
    ("sound", "spoilt"),
    [
        (b"\n\x01b", b"\n\x01\xa8"),
        (b'"ack_racks":2', b'"ack_racks":9'),
        (b'"a":"x"', b'"a":[1]'),
        (b"\n\x01k", b"\n\x01\xff"),
    ],
)
def test_metadata_that_could_not_be_used_or_written_again_is_damage(sound, spoilt):
    with pytest.raises(DamageError):
        LedgerMetadata.unpack(METADATA.pack().replace(sound, spoilt), 0, "")


def test_a_registration_with_an_impossible_address_names_none():
    def registration(host, port):
        endpoint = b"\x10" + port + b"\x1a\x01" + host + b"\x22\x0abookie-rpc"
        return bytes([0x32, len(endpoint)]) + endpoint

    assert rpc_address(registration(b"h", b"\x07")) == ("h", 7)
    assert rpc_address(registration(b"\xff", b"\x07")) is rpc_address(registration(b"h", b"\x80\x80\x04")) is None


if __name__ == "__main__":
    compile_to(COMPILED)
