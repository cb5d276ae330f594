import pytest

from tests.fuzz.targets.keystores import java_store, java_store_seeds

TRUST_STORE, KEY_STORE = java_store_seeds()


@pytest.mark.parametrize(
    "spoilt",
    [
        pytest.param(
            TRUST_STORE.replace(b"\xa0\3\2\1\2", b"\xa0\3\2\1\x22"), id="a version of X.509 that there is not"
        ),
        pytest.param(KEY_STORE[:27] + bytes(4) + KEY_STORE[31 + KEY_STORE[30] :], id="an empty key"),
    ],
)
def test_a_java_store_with_a_good_digest_and_bad_content_is_refused(spoilt):
    with pytest.raises(ValueError):
        java_store(spoilt)
