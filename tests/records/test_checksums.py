import random

import pytest
from crc32c import crc32c

from kop.ledger.entry import EntryHeads
from kop.ledger.frames import frame_start, make_frame, verified_size
from kop.ledger.interceptors import append_index
from kop.records import Record, build_batch
from kop.records.batch import place_batch
from kop.records.checksums import extended, shifted, short_checksum

RANDOM = random.Random(5)


@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 4097, 131_071, 5_000_000])
def test_the_arithmetic_agrees_with_a_pass_over_the_bytes(size):
    first, second = RANDOM.randbytes(4), RANDOM.randbytes(size)
    assert shifted(crc32c(first), size) ^ crc32c(second) == crc32c(first + second)
    assert extended(crc32c(second), int.from_bytes(first), 4) == crc32c(second + first)


@pytest.mark.parametrize("seed", [0, 1, 2**32 - 1])
def test_a_short_checksum_is_the_librarys(seed):
    for size in range(70):
        data = RANDOM.randbytes(size)
        assert short_checksum(data, seed) == crc32c(data, seed)


@pytest.mark.parametrize(("size", "offset", "epoch"), [(0, 0, 0), (1000, 2**40 + 7, 3), (100_000, 2**62, -1)])
def test_a_batchs_entry_and_frame_have_the_checksums_that_a_pass_gives(size, offset, epoch):
    valid, heads = build_batch([Record(None, RANDOM.randbytes(size))]), EntryHeads((append_index,))
    head, rest = heads.for_valid_batch(valid.header, offset, epoch, 7), valid.checksummed
    frame = make_frame(3, 9, head, rest, valid.header.checksum)
    assert frame == frame_start(3, 9, head, rest, valid.header.checksum) + rest

    place_batch(valid.batch, offset, epoch)
    entry = heads.for_kafka_batch(valid.batch, offset, 1, valid.header.max_timestamp, 7) + valid.batch
    checksum_at = 8 + int.from_bytes(entry[2:6])
    assert int.from_bytes(entry[checksum_at : checksum_at + 4]) == crc32c(entry[checksum_at + 4 :])
    assert frame == make_frame(3, 9, b"", memoryview(entry))
    assert verified_size(memoryview(frame), 3, 9) == len(frame)


def test_a_run_of_frames_is_verified_up_to_the_first_damaged_one():
    run, starts = b"", []
    for size in (1, 300, 5000, 20):
        starts.append(len(run))
        run += make_frame(3, 9 + len(run), b"", memoryview(RANDOM.randbytes(size)))
    assert verified_size(memoryview(run), 3, 9) == len(run)
    for at in [*range(0, len(run), 97), *(start + each for start in starts for each in range(9))]:
        damaged = bytearray(run)
        damaged[at] ^= 4
        assert verified_size(memoryview(damaged), 3, 9) == max(start for start in starts if start <= at)
