import pytest

from kop.config import load_settings
from kop.errors import ConfigError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads the given text or bytes as ./broker.conf."""
    monkeypatch.chdir(tmp_path)

    def load(content="", overrides=None, environ=None):
        (tmp_path / "broker.conf").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings("broker.conf", overrides, environ or {})

    return load


@pytest.fixture
def refusal(load):
    """The message with which loading fails."""

    def refusal(*args, **kwargs):
        with pytest.raises(ConfigError) as caught:
            load(*args, **kwargs)
        return str(caught.value)

    return refusal
