from kop.errors import StorageError
from kop.ledger.waiters import Waiters


def waiting(*end_offsets):
    waiters, calls = Waiters(), []
    for end_offset in end_offsets:
        waiters.add(end_offset, lambda error, end_offset=end_offset: calls.append((end_offset, error)))
    return waiters, calls


def test_each_is_called_once_and_only_when_its_offset_is_reached():
    waiters, calls = waiting(1, 3, 3, 4)
    waiters.settle(0, None)
    assert calls == []
    waiters.settle(3, None)
    waiters.settle(3, None)
    assert calls == [(1, None), (3, None), (3, None)]


def test_a_waiter_may_add_another_and_fail_the_rest():
    (waiters, calls), failure = waiting(1), StorageError("full")

    def fail_the_rest(_error):
        waiters.add(9, lambda error: calls.append((9, error)))
        waiters.settle(9, failure)

    waiters.add(2, fail_the_rest)
    waiters.add(5, lambda error: calls.append((5, error)))
    waiters.settle(2, None)
    waiters.settle(9, None)
    assert calls == [(1, None), (5, failure), (9, failure)]
