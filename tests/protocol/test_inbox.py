import struct

from hypothesis import given
from hypothesis import strategies as st

from kop.protocol.inbox import Inbox, StreamingPlaces
from kop.protocol.kafka.connection import FRAMING
from tests.support.wire import framed

SIZES = st.lists(st.sampled_from([10, 11, 100, 4092, 4093, 70_000]), max_size=12)


@given(SIZES, st.randoms(use_true_random=True), st.integers(0, 1))
def test_frames_come_out_whole_however_the_bytes_arrive_and_stay_valid_while_in_use(sizes, rng, free_places):
    places = StreamingPlaces()
    places.free = free_places
    sent = [rng.randbytes(size) for size in sizes]
    stream, received, in_use = memoryview(b"".join(map(framed, sent))), [], None
    inbox = Inbox(FRAMING, 100_000, places)
    while len(received) < len(sent):
        space = inbox.space(in_use is not None)
        assert space
        size = min(len(space), len(stream), rng.choice([1, 3, 5000, 1 << 20]))
        space[:size], stream = stream[:size], stream[size:]
        inbox.received(size)
        if rng.random() < 0.1:
            inbox.shrink()
        while rng.random() < 0.8:
            if in_use is not None:
                received.append(bytes(in_use))
            in_use = inbox.next_frame()
    assert received == sent
    inbox.discard()
    assert places.free == free_places


def test_the_buffer_follows_the_bytes_received_not_the_size_claimed():
    inbox = Inbox(FRAMING, 1 << 30, StreamingPlaces())
    inbox.space(False)[:4] = struct.pack(">i", 1 << 30)
    inbox.received(4)
    while len(inbox) < 3_000_000:
        assert inbox.next_frame() is None
        space = inbox.space(False)
        assert len(space) <= 4096 + 4 * len(inbox)
        inbox.received(len(space))


def space_after_a_flood(inbox):
    frames = framed(bytes(1020)) * 1024
    for _ in range(8):
        space = inbox.space(False)
        space[:] = frames[: len(space)]
        inbox.received(len(space))
        while inbox.next_frame() is not None:
            pass
    return len(inbox.space(False))


def test_only_sixteen_flooded_inboxes_grow_to_a_megabyte_until_one_goes_quiet():
    places = StreamingPlaces()
    inboxes = [Inbox(FRAMING, 1 << 30, places) for _ in range(20)]
    assert list(map(space_after_a_flood, inboxes)) == [1 << 20] * 16 + [1 << 16] * 4
    inboxes[0].shrink()
    assert list(map(space_after_a_flood, inboxes[16:])) == [1 << 20] + [1 << 16] * 3
