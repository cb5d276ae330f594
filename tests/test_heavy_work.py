import asyncio
import threading

import pytest

from kop.system.heavy_work import JOBS_AT_ONCE, run_heavy


async def test_jobs_take_turns_even_when_their_callers_give_up():
    may_end, begun = threading.Event(), threading.Semaphore(0)
    started = []

    def work(number):
        started.append(number)
        begun.release()
        may_end.wait(30)
        return number

    callers = [asyncio.create_task(run_heavy(work, number)) for number in range(JOBS_AT_ONCE + 2)]
    try:
        for _ in range(JOBS_AT_ONCE):
            assert await asyncio.to_thread(begun.acquire, timeout=30)
        for caller in callers[:JOBS_AT_ONCE]:
            caller.cancel()
        assert not await asyncio.to_thread(begun.acquire, timeout=0.1)
        assert sorted(started) == list(range(JOBS_AT_ONCE))
    finally:
        may_end.set()
    assert await asyncio.gather(*callers[JOBS_AT_ONCE:]) == [JOBS_AT_ONCE, JOBS_AT_ONCE + 1]


async def test_a_job_that_fails_gives_its_turn_back():
    for _ in range(JOBS_AT_ONCE + 1):
        with pytest.raises(ValueError, match="invalid literal"):
            await run_heavy(int, "x")
