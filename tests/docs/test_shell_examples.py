"""The manual's commands, in a real shell and against brokers that are started as it says."""

import pytest

from tests.support.manual import example

pytestmark = pytest.mark.docs


def test_the_readme_starts_a_broker_and_writes_to_it(user):
    _install, start = example("README.md", "pip install .").commands
    user.start_broker(start)
    assert "orders" in user.sh(example("README.md", "kop topics list")).splitlines()[-1]
    assert (user.directory / "data" / "metadata.db").exists()
