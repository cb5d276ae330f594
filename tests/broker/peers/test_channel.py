import pytest

from kop.errors import AuthenticationError
from tests.fuzz.targets.cluster import peer_message


@pytest.mark.parametrize("body", [b"", b"\x82", b"[" * 100_000], ids=["empty", "not text", "nested"])
def test_a_signed_message_that_is_not_json_ends_the_connection_like_a_forged_one(body):
    with pytest.raises(AuthenticationError, match="not JSON"):
        peer_message(b"\0" + body)
