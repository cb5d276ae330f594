"""Every block of code in the manual is taken by a test, or is listed here with the reason why it cannot be."""

import ast
import re
import subprocess

import pytest

from tests.support.manual import PAGES, ROOT, example, examples
from tests.support.newcomer import Newcomer

# test_pages.py still checks the make targets, the extras and the kop commands in these.
NOT_RUN = {
    ("README.md", "make run"): "The targets would build a second environment, and one of them runs these tests",
    ("compatibility.md", "KGO_SEEDS"): "It is franz-go's own test suite",
    ("compatibility.md", "test-runner"): "It is librdkafka's own test suite, which needs a build of its source",
    ("operations.md", "systemctl"): "It needs root and systemd. tests/interop/test_deploy.py verifies the units",
    ("operations.md", "docker compose"): "It needs Docker's engine. tests/interop/test_deploy.py validates the file",
    ("operations.md", "docker build"): "It needs Docker's engine and a registry",
    ("spark-jobs.md", "spark-submit --master yarn"): "It needs a Spark cluster, YARN, HDFS and Amazon S3",
    ("performance.md", "-m benchmarks"): "They measure, and so need an idle machine",
    ("performance.md", "kop-load create"): "They measure, and so need an idle machine",
    ("bookkeeper.md", "networkTopologyScriptFileName"): "These settings are AutoRecovery's, and not kop's",
    ("security.md", "config.Net.SASL"): "It is a fragment of tests/interop/go/sarama-logins, with the values filled in",
}
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_CALL = re.compile(rf"""\bexample(\(\s*"[\w-]+\.md",\s*{_STRING},?\s*\))""")


def taken_by_tests():
    calls = (call for path in ROOT.glob("tests/**/test_*.py") for call in _CALL.findall(path.read_text()))
    return {example(*ast.literal_eval(call)) for call in calls}


def test_every_block_is_either_taken_by_a_test_or_excused():
    taken, excused = taken_by_tests(), {example(*key) for key in NOT_RUN}
    assert not taken & excused
    left = [each for page in PAGES for each in examples(page) if each not in taken | excused]
    assert [f"{each}: {each.text.splitlines()[0]}" for each in left] == [], "see tests/support/manual.py"


def test_a_shell_block_that_is_not_run_is_at_least_well_formed():
    for block in (example(*key) for key in NOT_RUN):
        if block.language == "sh":
            subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)


@pytest.mark.parametrize("text", ["kop topics list -b kafka-7:9092", "kop.example.com", "kop restore s3://other"])
def test_an_example_cannot_name_a_server_that_has_no_stand_in(tmp_path, text):
    with Newcomer(tmp_path) as user, pytest.raises(AssertionError, match="need a stand-in"):
        user.adapt(text)
