import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kop.errors import MalformedError
from kop.records.reader import Reader, Writer, put_varint
from tests.support.batches import varint


def signed(bits):
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return st.sampled_from([low, -2, -1, 0, high]) | st.integers(low, high)


@given(signed(8), signed(16), signed(32), signed(64), st.integers(0, 2**32 - 1))
def test_fixed_width_integers_match_struct(tiny, short, medium, long, unsigned):
    packed = struct.pack(">bhiqI", tiny, short, medium, long, unsigned)
    reader = Reader(memoryview(packed))
    read = (reader.int8(), reader.int16(), reader.int32(), reader.int64(), reader.uint32())
    assert read == (tiny, short, medium, long, unsigned)
    writer = Writer()
    for value, size in zip(read, (1, 2, 4, 8, 4), strict=True):
        writer.integer(value, size)
    assert writer.take() == packed


@given(signed(32), signed(64))
def test_varints_are_zigzag_encoded(small, large):
    written = bytearray()
    put_varint(written, small)
    put_varint(written, large)
    assert written == varint(small) + varint(large)
    reader = Reader(memoryview(written))
    assert (reader.varint(), reader.varlong()) == (small, large)


@pytest.mark.parametrize(
    ("method", "data"),
    [
        ("int64", b"\0" * 7),
        ("varint", b"\x80"),
        ("varint", b"\xff\xff\xff\xff\x1f"),
        ("varint", b"\x80\x80\x80\x80\x80\x00"),
        ("varlong", b"\xff" * 9 + b"\x02"),
        ("varlong", b"\x80" * 11),
    ],
)
def test_a_field_that_is_cut_short_or_too_long_is_malformed(method, data):
    with pytest.raises(MalformedError):
        getattr(Reader(memoryview(data)), method)()


@pytest.mark.parametrize("size", [-1, 4, 2**62])
def test_a_length_must_fit_the_bytes_that_follow(size):
    with pytest.raises(MalformedError, match="does not fit"):
        Reader(memoryview(b"abc")).take(size)


@given(st.lists(st.tuples(st.binary(max_size=300), st.integers(0, 2**63 - 1))))
def test_a_writer_grows_as_needed(fields):
    writer = Writer()
    for data, number in fields:
        writer.raw(data)
        writer.uvarint(number)
    reader = Reader(memoryview(writer.take()))
    assert [(reader.take(len(data)), reader.uvarlong()) for data, _ in fields] == fields
    assert reader.position == reader.end
