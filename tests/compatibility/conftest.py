import pytest

from tests.compatibility.seals import FIXTURES, SEALS, copy_of
from tests.compatibility.stage import read_json


@pytest.fixture(params=SEALS)
def release(request):
    return request.param


@pytest.fixture
def root(release, tmp_path):
    """A copy of the release's fixture."""
    return copy_of(release, tmp_path)


@pytest.fixture
def expected(release):
    return read_json(FIXTURES / release / "expected.json")
