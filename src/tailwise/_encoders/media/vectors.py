"""Running a backbone over many items, a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from tailwise._data.media.pixels import Pixel, by_image
from tailwise._encoders.media.backbone import Backbone
from tailwise._encoders.media.store import Store

_ITEMS_PER_WINDOW = 1024
_PIXELS_PER_PASS = 16_384
Build = Callable[[], Any]


def mixed_precision(device: torch.device, on_cpu: bool = False) -> Any:
    """bfloat16, where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        usable = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        usable = on_cpu and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16) if usable else nullcontext()


def _precision(device: torch.device) -> torch.dtype:
    """What a frozen backbone computes in. Its vectors differ with it, so each precision has its own in the store."""
    with mixed_precision(device):
        return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32


def at_pixels(maps: Sequence[Tensor], pixels: Sequence[Pixel]) -> Tensor:
    """Each pixel's place, and what one image's maps, each (channels, height, width), hold there."""
    coordinates = torch.tensor([pixel[1:] for pixel in pixels]).to(maps[0].device, non_blocking=True)
    sampled = (grid_sample(x[None], coordinates[None, None], padding_mode="border", align_corners=False) for x in maps)
    return torch.cat([coordinates, *(values[0, :, 0].T for values in sampled)], 1)


def vectors(
    backbone: Backbone,
    body: Build,
    device: torch.device,
    items: np.ndarray,
    keep: bool,
    on_progress: Callable[[float], None],
) -> Iterator[np.ndarray]:
    """The items' vectors, in order, some rows at a time. The body is not even built if all are in the store."""
    with closing(Store((backbone, _precision(device)), keep)) as store:
        if isinstance(items[0], Pixel):
            runs = by_image(items)
            for number, run in enumerate(runs):
                on_progress(number / len(runs))
                yield from _of_pixels(body, store, run)
            return
        for start in range(0, len(items), _ITEMS_PER_WINDOW):
            window = items[start : start + _ITEMS_PER_WINDOW]
            embedded = {k: np.frombuffer(data, np.float32) for k, data in enumerate(map(store.get, window)) if data}
            missing = sorted(set(range(len(window))) - set(embedded), key=lambda k: _length(window[k]))
            for first in range(0, len(missing), backbone.items_per_pass):
                on_progress((start + len(embedded)) / len(items))
                some = missing[first : first + backbone.items_per_pass]
                with torch.no_grad(), mixed_precision(body().device):
                    embedded.update(zip(some, body()(window[some]).float().cpu().numpy(), strict=True))
                for k in some:
                    store.put(window[k], embedded[k].tobytes())
            yield np.stack([embedded[k] for k in range(len(window))])


def _length(item: Any) -> int:
    """Texts of like length go together, which saves padding."""
    return len(str(item)) if isinstance(item, str | tuple) else 0


def _of_pixels(body: Build, store: Store, pixels: list[Pixel]) -> Iterator[np.ndarray]:
    if (data := store.get(pixels[0].image)) is None:
        with torch.no_grad(), mixed_precision(body().device):
            maps = {str(k): layer[0].cpu().contiguous() for k, layer in enumerate(body().maps([pixels[0].image]))}
        data = safetensors.torch.save(maps)
        store.put(pixels[0].image, data)
    maps = safetensors.torch.load(data)
    for start in range(0, len(pixels), _PIXELS_PER_PASS):
        yield at_pixels([maps[key] for key in sorted(maps)], pixels[start : start + _PIXELS_PER_PASS]).numpy()
