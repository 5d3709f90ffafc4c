"""Where work that can be done again is kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("TAILWISE_CACHE") or user_cache_path("tailwise")) / name
