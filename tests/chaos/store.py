"""A run's blob store: a folder, or an S3 server that each of Tailrace's servers reaches through a proxy."""

from contextlib import ExitStack

from tests.support.blob_stores import Bucket, Folder, Seaweed
from tests.support.proxy import Proxy


class Store(ExitStack):
    def __init__(self, folder, on_s3):
        super().__init__()
        self._folder, self._on_s3, self.links = folder / "blobs", on_s3, []

    def __enter__(self):
        self._folder.mkdir()
        self.place = (
            Bucket(self.enter_context(Seaweed(self._folder))) if self._on_s3 else Folder(self._folder)
        )
        return self

    def environment(self):
        """For one more server."""
        if not self._on_s3:
            return {}
        self.links.append(link := self.enter_context(Proxy(self.place.server)))
        return self.place.options["env"] | {"AWS_ENDPOINT_URL": link.url}
