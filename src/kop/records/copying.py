"""Copies as they are made interpreted. Compiled, each gives way to its namesake in a .pxd, which calls `memcpy`."""


def uncleared(size: int) -> bytearray:
    """Compiled, it holds whatever the memory held, so each byte must be written before it is shown."""
    return bytearray(size)


def copy_bytes(target: memoryview, at: int, source: memoryview, start: int, size: int) -> None:
    target[at : at + size] = source[start : start + size]


def move_bytes(data: memoryview, at: int, start: int, size: int) -> None:
    data[at : at + size] = data[start : start + size]


def put_bytes(memory: bytearray, at: int, data: bytes, size: int) -> None:
    memory[at : at + size] = data


def bytes_between(memory: bytearray, start: int, end: int) -> bytes:
    return bytes(memory[start:end])


def joined(first: int, second: int, head: bytes, payload: memoryview) -> bytes:
    """Two big-endian 32-bit integers, and then the bytes."""
    return b"".join((first.to_bytes(4), second.to_bytes(4), head, payload))
