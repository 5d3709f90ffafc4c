"""Running a backbone over many items, a few at a time, with a frozen one's vectors kept on disk."""

import hashlib
import itertools
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from typing import Any

import numpy as np
import torch

from tailwise._encoders.media.backbone import Backbone, Body, fingerprint
from tailwise._errors import require, warn
from tailwise._files.cache import cache_folder
from tailwise._media.pixels import Pixel

_CACHE_BYTES = 4 << 30
_LAYOUT = 1  # raise it when a backbone's vector changes its meaning
_ITEMS_A_WINDOW, _PIXELS_A_PASS = 1024, 32_768


def mixed_precision(device: torch.device) -> Any:
    usable = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda", torch.bfloat16) if usable else nullcontext()


def _run(body: Body, items: Any) -> np.ndarray:
    with torch.no_grad(), mixed_precision(body.device):
        return body(items).float().cpu().numpy()


def vectors(
    backbone: Backbone, body: Callable[[], Body], items: np.ndarray, keep: bool, report: Callable[[float], None]
) -> Iterator[np.ndarray]:
    """The items' vectors, in order, some rows at a time. The body is not even built if all are in the cache."""
    if isinstance(items[0], Pixel):
        ends = list(
            itertools.accumulate(len(list(run)) for _, run in itertools.groupby(items, lambda pixel: id(pixel.image)))
        )
        cuts = sorted(
            {
                *ends[backbone.items_a_pass - 1 :: backbone.items_a_pass],
                *range(0, len(items), _PIXELS_A_PASS),
                len(items),
            }
        )
        for start, end in itertools.pairwise(cuts):
            report(start / len(items))
            yield _run(body(), items[start:end])
        return
    with ExitStack() as stack:
        store = _store(stack) if keep else None
        prefix = hashlib.sha256(f"{_LAYOUT} {backbone!r}".encode()).digest()
        for start in range(0, len(items), _ITEMS_A_WINDOW):
            window = items[start : start + _ITEMS_A_WINDOW]
            keys = [] if store is None else [prefix + fingerprint(item) for item in window]
            found = (
                {}
                if store is None
                else {k: np.frombuffer(data, np.float32) for k, key in enumerate(keys) if (data := store.get(key))}
            )
            # Texts of like length go together, which saves padding.
            missing = sorted(
                set(range(len(window))) - set(found),
                key=lambda k: len(str(window[k])) if isinstance(window[k], str | tuple) else 0,
            )
            for first in range(0, len(missing), backbone.items_a_pass):
                report((start + len(found)) / len(items))
                some = missing[first : first + backbone.items_a_pass]
                found.update(zip(some, _run(body(), window[some]), strict=True))
                store = store if store is None or _kept(store, {keys[k]: found[k] for k in some}) else None
            yield np.stack([found[k] for k in range(len(window))])


def _store(stack: ExitStack) -> Any:
    diskcache = require("diskcache", "media", "a pretrained encoder")
    try:
        return stack.enter_context(diskcache.Cache(cache_folder("embeddings"), size_limit=_CACHE_BYTES))
    except (OSError, sqlite3.Error) as fault:
        return _warn(fault)


def _kept(store: Any, fresh: dict[bytes, np.ndarray]) -> bool:
    try:
        with store.transact():
            return all(store.set(key, vector.tobytes()) for key, vector in fresh.items())
    except (OSError, sqlite3.Error) as fault:
        _warn(fault)
        return False


def _warn(fault: Exception) -> Any:
    warn(f"embeddings are not being cached ({fault}). Set TAILWISE_CACHE to a folder that can be written.")
