import pytest

from tests.support.newcomer import Newcomer


@pytest.fixture
def user(tmp_path):
    with Newcomer(tmp_path) as newcomer:
        yield newcomer
