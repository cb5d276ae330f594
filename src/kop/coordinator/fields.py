"""Kafka's encodings of single fields, for stored records and for what consumers embed in the classic protocol."""

import struct
from collections.abc import Sequence
from typing import Self
from uuid import UUID

from kop.errors import MalformedError
from kop.formats import check_version
from kop.records.reader import Reader, put_uvarint


def open_value(data: bytes, version: int, what: str) -> Reader:
    reader = Reader(memoryview(data))
    found = reader.int16()
    check_version(found, version, what)
    if found != version:
        raise MalformedError(f"kop has never written version {found} of this value")
    return reader


def pack_string(text: str | None) -> bytes:
    if text is None:
        return struct.pack(">h", -1)
    encoded = text.encode()
    return struct.pack(">h", len(encoded)) + encoded


def read_string(reader: Reader) -> str:
    return read_text(reader, reader.int16())


def read_nullable_string(reader: Reader) -> str | None:
    size = reader.int16()
    return None if size == -1 else read_text(reader, size)


def read_text(reader: Reader, size: int) -> str:
    try:
        return str(reader.take(size), "utf-8")
    except UnicodeDecodeError as error:
        raise MalformedError("a string is not UTF-8") from error


def read_int32s(reader: Reader, count: int) -> Sequence[int]:
    data = reader.take(4 * count)
    return struct.unpack(f">{count}i", data)


class FlexibleWriter:
    """The encoding of KIP-482: sizes are varints, and each struct ends with its tagged fields."""

    def __init__(self) -> None:
        self._out = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self._out)

    def int8(self, value: int) -> Self:
        return self._raw(struct.pack(">b", value))

    def int16(self, value: int) -> Self:
        return self._raw(struct.pack(">h", value))

    def int32(self, value: int) -> Self:
        return self._raw(struct.pack(">i", value))

    def int64(self, value: int) -> Self:
        return self._raw(struct.pack(">q", value))

    def uuid(self, value: UUID) -> Self:
        return self._raw(value.bytes)

    def uvarint(self, value: int) -> Self:
        put_uvarint(self._out, value)
        return self

    def size(self, size: int) -> Self:
        return self.uvarint(size + 1)

    def data(self, data: bytes) -> Self:
        return self.size(len(data))._raw(data)

    def text(self, text: str | None) -> Self:
        return self.size(-1) if text is None else self.data(text.encode())

    def texts(self, texts: Sequence[str]) -> Self:
        self.size(len(texts))
        for text in texts:
            self.text(text)
        return self

    def int32s(self, values: Sequence[int]) -> Self:
        return self.size(len(values))._raw(struct.pack(f">{len(values)}i", *values))

    def tag_zero(self, content: bytes | None) -> Self:
        """Ends a struct, with tagged field 0 or with none."""
        return self.uvarint(0) if content is None else self.uvarint(1).uvarint(0).uvarint(len(content))._raw(content)

    def _raw(self, data: bytes) -> Self:
        self._out += data
        return self


class FlexibleReader:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.int8, self.int32, self.int64 = reader.int8, reader.int32, reader.int64

    def uuid(self) -> UUID:
        return UUID(bytes=bytes(self._reader.take(16)))

    def size(self) -> int:
        """-1 stands for null."""
        return self._reader.uvarint() - 1

    def data(self) -> bytes:
        return bytes(self._reader.take(self.size()))

    def text(self) -> str:
        return read_text(self._reader, self.size())

    def nullable_text(self) -> str | None:
        size = self.size()
        return None if size < 0 else read_text(self._reader, size)

    def texts(self) -> list[str]:
        return [self.text() for _ in range(self.size())]

    def int32s(self) -> Sequence[int]:
        return read_int32s(self._reader, self.size())

    def tag_zero(self) -> "FlexibleReader | None":
        """Ends a struct. Returns its tagged field 0, and passes over any other."""
        reader = self._reader
        tagged = {reader.uvarint(): reader.take(reader.uvarint()) for _ in range(reader.uvarint())}
        return FlexibleReader(Reader(tagged[0])) if 0 in tagged else None
