import pytest

from kop.coordinator.groups.consumer.patterns import Scan, problem_with
from tests.coordinator.consumer_stage import ConsumerStage


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "a" * 8193, r"\pL" * 33, "(a{1000}){1000}", "[a-z]{1000}" * 100])
def test_a_pattern_that_is_invalid_or_too_costly_is_refused(pattern):
    assert problem_with(pattern)


def test_a_pattern_that_would_backtrack_for_ever_is_matched():
    scan = Scan("(a+)+b", ["a" * 249, "aab", "aabc"])
    assert (scan.advance(), scan.found) == (True, {"aab"})


def test_many_topics_are_matched_over_several_steps():
    stage = ConsumerStage()
    for number in range(5000):
        stage.do_create_topic(f"topic-{number}")
    assert stage.perform("beat a topics= pattern=topic-(0|4999)")[-1] == "a: epoch 2 has nothing"
    stage.perform("advance 10")
    assert stage.perform("beat a")[-1] == "a: epoch 3 has topic-0:0 topic-4999:0"
