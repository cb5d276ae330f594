"""An S3 whose requests take time, fail before or after their effect, and land after they have been given up."""

import asyncio

from kop.errors import StorageError
from tests.support.fake_s3 import FakeS3


class SimulatedS3(FakeS3):
    faults = None
    """Of the life under way."""

    async def around(self, action, key, effect):
        faults = self.faults
        await asyncio.sleep(faults.random.random() * 0.01)
        if action in ("put", "delete"):
            faults.step(f"s3 {action} {key}")
        if faults.strikes("s3-refusal"):
            raise StorageError("S3 refuses.")
        if action == "put" and faults.strikes("s3-late-write"):
            asyncio.get_running_loop().call_later(faults.random.random() * 2, effect)
            raise StorageError("S3 has not answered.")
        result = effect()
        if faults.strikes("s3-lost-reply"):
            raise StorageError("S3's answer was lost.")
        return result
