"""The few requests that the broker makes of S3. They run on obstore's own threads."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from kop.config.settings import Settings
from kop.errors import StorageError
from kop.ledger.offload.s3 import as_s3_error, open_s3

if TYPE_CHECKING:
    from obstore.store import S3Store

T = TypeVar("T")


class Objects(Protocol):
    """Any call may raise StorageError. A `put` that does may still take effect, even much later."""

    async def put(self, bucket: str, key: str, data: bytes | bytearray) -> None: ...

    async def get(self, bucket: str, key: str, span: tuple[int, int] | None = None) -> bytes:
        """Returns less than the span if the object ends within it. Raises MissingObjectError if there is nothing."""

    async def sizes(self, bucket: str, prefix: str) -> dict[str, int]:
        """Of the objects under `prefix/`, by key."""

    async def delete(self, bucket: str, keys: Sequence[str]) -> None: ...

    def close(self) -> None:
        """Fails the calls under way and all later ones, so that a stop never waits for S3."""


class S3Objects:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients: dict[str, S3Store] = {}
        self._closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._client(settings.s3_managed_ledger_offload_bucket)  # A missing library stops start-up.

    async def put(self, bucket: str, key: str, data: bytes | bytearray) -> None:
        await self._request("write", bucket, key, self._client(bucket).put_async(key, data, use_multipart=False))

    async def get(self, bucket: str, key: str, span: tuple[int, int] | None = None) -> bytes:
        client = self._client(bucket)

        async def download() -> bytes:
            if span is None:
                return bytes(await (await client.get_async(key)).bytes_async())
            return bytes(await client.get_range_async(key, start=span[0], end=span[1]))

        return await self._request("read", bucket, key, download())

    async def sizes(self, bucket: str, prefix: str) -> dict[str, int]:
        found = await self._request("list", bucket, prefix, self._client(bucket).list_with_delimiter_async(prefix))
        return {each["path"]: each["size"] for each in found["objects"]}

    async def delete(self, bucket: str, keys: Sequence[str]) -> None:
        await self._request("delete", bucket, keys[0], self._client(bucket).delete_async(list(keys)))

    def close(self) -> None:
        self._closed.cancel()

    def _client(self, bucket: str) -> "S3Store":
        """A ledger stays in the bucket that it went to, even if the settings name another by now."""
        if bucket not in self._clients:
            self._clients[bucket] = open_s3(self._settings, f"s3://{bucket}")
        return self._clients[bucket]

    async def _request(self, action: str, bucket: str, key: str, work: Awaitable[T]) -> T:
        request = asyncio.ensure_future(work)
        try:
            if not self._closed.done():
                either: list[asyncio.Future[Any]] = [request, self._closed]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not request.done():
                raise StorageError("The broker is stopping.")
            with as_s3_error(action, f"s3://{bucket}/{key}"):
                return request.result()
        finally:
            request.cancel()
