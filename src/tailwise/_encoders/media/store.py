"""A frozen backbone's outputs on disk, by the content of what it read. Trouble with the disk only costs time."""

import hashlib
import sqlite3
from typing import Any

from tailwise._encoders.media.backbone import fingerprint
from tailwise._utils import cache_folder, require, warn

_MAX_BYTES = 4 << 30
_LAYOUT = 1  # raise it when a backbone's vector changes its meaning


class Store:
    def __init__(self, source: object, active: bool, folder: str = "embeddings") -> None:
        """The `repr` of `source` says what made the outputs."""
        self._prefix = hashlib.sha256(f"{_LAYOUT} {source!r}".encode()).digest()
        self._cache = None
        if active:
            try:
                diskcache = require("diskcache", "media", "a pretrained encoder")
                self._cache = diskcache.Cache(cache_folder(folder), size_limit=_MAX_BYTES)
            except (OSError, sqlite3.Error) as error:
                self._give_up(error)

    def get(self, item: Any) -> bytes | None:
        return None if self._cache is None else self._cache.get(self._prefix + fingerprint(item))

    def put(self, item: Any, data: bytes) -> None:
        try:
            if self._cache is not None:
                self._cache.set(self._prefix + fingerprint(item), data)
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)

    def close(self) -> None:
        if self._cache is not None:
            self._cache.close()

    def _give_up(self, error: Exception) -> None:
        self._cache = None
        warn(f"embeddings are not being cached ({error}). Set TAILWISE_CACHE to a folder that can be written.")
