import subprocess
import sys

import pytest

from kop.cli.heap import IS_GLIBC

# In a process of its own, since the heap is the whole process's.
BURST = """
from kop.cli.heap import Trimmer, keep_freed_memory, resident_bytes

keep_freed_memory()
trimmer, before = Trimmer(), resident_bytes()
blocks = [bytearray(1 << 20) for _ in range(200)]
del blocks[:-1]
for busy_share in (0.9, 0.0):
    trimmer.check(busy_share)
    print((resident_bytes() - before) >> 20)
"""


@pytest.mark.skipif(not IS_GLIBC, reason="only glibc is trimmed")
def test_what_a_burst_freed_is_kept_while_busy_and_given_back_when_idle():
    output = subprocess.run([sys.executable, "-c", BURST], check=True, capture_output=True, text=True).stdout
    while_busy, when_idle = map(int, output.split())
    assert while_busy > 150
    assert when_idle < 50
