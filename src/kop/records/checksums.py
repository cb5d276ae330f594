"""CRC32C arithmetic: the checksum of joined bytes from those of their parts, with no second pass over them.

A CRC is a remainder of polynomials, so `crc(a + b) == shifted(crc(a), len(b)) ^ crc(b)`. Bit 31 stands for x to the 0.
Compiled, the tables are C arrays. Every index into them is masked to their size.
"""

_POLYNOMIAL = 0x82F63B78
_ALL_BITS = 0xFFFFFFFF
_FOURTH_BITS = 0x1111111111111111


def shifted(checksum: int, size: int) -> int:
    checksum = _multiply(_SHORT_SHIFTS[size & 4095], checksum)
    size >>= 12
    power = 0
    while size:
        if size & 1:
            checksum = _multiply(_LONG_SHIFTS[power & 31], checksum)
        size >>= 1
        power += 1
    return checksum


def extended(checksum: int, value: int, size: int) -> int:
    """The checksum after `size` more bytes, which are `value` in big-endian order."""
    checksum ^= _ALL_BITS
    for index in range(size):
        checksum = _STEPS[(checksum ^ value >> (8 * (size - 1 - index))) & 255] ^ checksum >> 8
    return checksum ^ _ALL_BITS


def short_checksum(data: bytes, checksum: int) -> int:
    """As the library's `crc32c`. For a header, a call of that costs more than this takes."""
    memory, size, at = data, len(data), 0
    checksum ^= _ALL_BITS
    while at + 4 <= size:
        word = memory[at + 3]
        word = ((word << 8 | memory[at + 2]) << 8 | memory[at + 1]) << 8 | memory[at]
        checksum = _after_four_bytes(checksum ^ word)
        at += 4
    while at < size:
        checksum = _STEPS[(checksum ^ memory[at]) & 255] ^ checksum >> 8
        at += 1
    return checksum ^ _ALL_BITS


def _after_four_bytes(word: int) -> int:
    return (
        _STEPS[768 + (word & 255)]
        ^ _STEPS[512 + (word >> 8 & 255)]
        ^ _STEPS[256 + (word >> 16 & 255)]
        ^ _STEPS[word >> 24 & 255]
    )


def _multiply(left: int, right: int) -> int:
    """Bits that stand four apart can be multiplied as integers: no carry reaches the next one."""
    m0, m1, m2, m3 = _FOURTH_BITS, _FOURTH_BITS << 1, _FOURTH_BITS << 2, _FOURTH_BITS << 3
    a0, a1, a2, a3 = left & m0, left & m1, left & m2, left & m3
    b0, b1, b2, b3 = right & m0, right & m1, right & m2, right & m3
    product = (a0 * b0 ^ a1 * b3 ^ a2 * b2 ^ a3 * b1) & m0
    product |= (a0 * b1 ^ a1 * b0 ^ a2 * b3 ^ a3 * b2) & m1
    product |= (a0 * b2 ^ a1 * b1 ^ a2 * b0 ^ a3 * b3) & m2
    product |= (a0 * b3 ^ a1 * b2 ^ a2 * b1 ^ a3 * b0) & m3
    return product >> 31 ^ _after_four_bytes(product << 1 & _ALL_BITS)


def _steps() -> list[int]:
    """What each byte becomes after one, two, three and four bytes."""
    steps = list(range(256))
    for _ in range(8):
        steps = [step >> 1 ^ _POLYNOMIAL * (step & 1) for step in steps]
    for index in range(768):
        steps.append(steps[steps[index] & 255] ^ steps[index] >> 8)
    return steps


def _short_shifts() -> list[int]:
    shifts = [1 << 31]
    while len(shifts) < 4096:
        last = shifts[-1]
        shifts.append(_STEPS[last & 255] ^ last >> 8)
    return shifts


def _long_shifts() -> list[int]:
    """By 4,096 bytes, by twice that, and so on."""
    shifts = [_multiply(_SHORT_SHIFTS[2048], _SHORT_SHIFTS[2048])]
    while len(shifts) < 32:
        shifts.append(_multiply(shifts[-1], shifts[-1]))
    return shifts


_STEPS = _steps()
_SHORT_SHIFTS = _short_shifts()
_LONG_SHIFTS = _long_shifts()
