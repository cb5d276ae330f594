"""In a transcript, `>` starts a command for the stage, `#` a comment, and the other lines are what must come of it.

`KOP_REWRITE_TRANSCRIPTS=1` writes the actual output into the files, to be reviewed as a diff.
"""

import os
from pathlib import Path

import pytest

from tests.coordinator.consumer_stage import ConsumerStage
from tests.coordinator.stage import Stage

TRANSCRIPTS = Path(__file__).parent / "transcripts"


@pytest.mark.parametrize("path", sorted(TRANSCRIPTS.rglob("*.txt")), ids=lambda path: path.stem)
def test_transcript(path):
    expected = path.read_text().splitlines()
    stage, actual = ConsumerStage() if path.parent.name == "consumer" else Stage(), []
    for line in expected:
        if line.startswith(">"):
            actual += [line, *stage.perform(line[1:])]
        elif not line or line.startswith("#"):
            actual.append(line)
    if os.environ.get("KOP_REWRITE_TRANSCRIPTS"):
        path.write_text("\n".join(actual) + "\n")
    assert actual == expected
    assert not stage.unanswered
