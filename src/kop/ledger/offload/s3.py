"""Makes obstore's S3 clients. obstore is an extra, and is imported only here and only when a client is wanted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from kop.config.settings import Settings
from kop.errors import ConfigError, StorageError

if TYPE_CHECKING:
    from obstore.store import S3Store

_REQUEST_TIMEOUT = timedelta(minutes=2)
_RETRY_FOR = timedelta(seconds=10)
_MAX_REASON_LENGTH = 400


class MissingObjectError(StorageError):
    """S3 answered, and has no such object or no such bytes in it."""


def open_s3(settings: Settings, url: str) -> "S3Store":
    """A client for `s3://bucket[/prefix]`, whose keys are relative to the prefix. It makes no request yet.

    The endpoint, region and keys are those of the `s3ManagedLedgerOffload...` settings, with or without a driver. What
    they leave out comes from the `AWS_...` variables, and then from the machine's role. Raises ConfigError.
    """
    try:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store
    except ImportError as error:
        raise ConfigError("S3 needs kop's s3 extra: in a clone, pip install '.[s3]'.") from error

    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    if not url.startswith("s3://") or not bucket:
        raise ConfigError(f"{url!r} names no bucket; write s3://bucket or s3://bucket/prefix.")
    given = {
        "endpoint": settings.s3_managed_ledger_offload_service_endpoint,
        "region": settings.s3_managed_ledger_offload_region,
        "access_key_id": settings.s3_managed_ledger_offload_credential_id,
        "secret_access_key": settings.s3_managed_ledger_offload_credential_secret,
    }
    config: Any = {key: str(value) for key, value in given.items() if value}
    try:
        return S3Store(
            bucket,
            prefix=prefix.strip("/") or None,
            config=config,
            # Plain HTTP is used only if an endpoint asks for it.
            client_options={"allow_http": True, "timeout": _REQUEST_TIMEOUT},
            retry_config={"max_retries": 2, "retry_timeout": _RETRY_FOR},
        )
    except (BaseError, ValueError) as error:
        raise ConfigError(f"Cannot use {url!r}: {_reason(error)}") from None


@contextmanager
def as_s3_error(action: str, url: str) -> Iterator[None]:
    """Turns obstore's errors into MissingObjectError, or else into a StorageError that is worth a retry."""
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        is_missing = isinstance(error, FileNotFoundError) or "<Code>InvalidRange<" in str(error)
        raise (MissingObjectError if is_missing else StorageError)(
            f"Cannot {action} {url!r}: {_reason(error)}"
        ) from None


def _reason(error: Exception) -> str:
    """Of S3's answer only the code and the message are kept, since the rest may quote the request's credentials."""
    text = str(error).partition("\n\nDebug source")[0]
    summary, _, answer = text.partition("<")
    # Without the time it took, a failure that repeats is logged once.
    summary = re.sub(r" in [0-9.]+.?s\b", "", summary)
    details = (answer.partition(f"{tag}>")[2].partition("<")[0] for tag in ("Code", "Message"))
    return " ".join(" ".join((summary[:_MAX_REASON_LENGTH], *details)).split()).rstrip(".") + "."
