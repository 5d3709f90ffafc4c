"""Feature distribution smoothing (Yang, Zha, Chen, Wang and Katabi, 2021)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise._data.target.stats import TargetStats
from tailwise._methods.rebalancing.base import Regularise, Regulariser, gaussian_window
from tailwise._methods.rebalancing.weights import Window
from tailwise._utils import ProcessGroup

_WARM_UP = 0.1  # the share of training in which statistics are only gathered


@dataclass(frozen=True)
class FDS(Window, Regulariser):
    momentum: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("momentum", 0 <= self.momentum < 1, "from 0 to under 1")

    def start(self, target: TargetStats, state: dict[str, Tensor], processes: ProcessGroup) -> Regularise:
        window = gaussian_window(len(target.histogram.counts), self.window, self.sigma)
        return _Smoother(window, self.momentum, state, processes)


class _Smoother:
    """Running sums for each member and bin, which fade by the momentum at every step that adds to them."""

    def __init__(self, window: np.ndarray, momentum: float, state: dict[str, Tensor], processes: ProcessGroup) -> None:
        self._window = torch.tensor(window)
        self._momentum = momentum
        self._state = state
        self._processes = processes

    def __call__(
        self, features: Tensor, y: Tensor, bins: Tensor, train_mask: Tensor, progress: float
    ) -> tuple[Tensor, float]:
        with torch.no_grad():
            window = self._window = self._window.to(features)
            in_bin = bins == torch.arange(len(window), device=bins.device)[:, None]
            belongs = (in_bin & train_mask[:, None]).to(features)
            fresh = belongs @ torch.cat([torch.ones_like(features[..., :1]), features, features.square()], -1)
            fresh = self._processes.sum(fresh)
            faded = self._state.get("fds", 0.0) * torch.where(fresh[..., :1] > 0, self._momentum, 1.0)
            sums = self._state["fds"] = fresh + faded
            seen = (sums[..., :1] > 0).to(features)
            mean, square = (sums[..., 1:] / sums[..., :1].clamp(min=1e-12)).chunk(2, -1)
            variance = (square - mean.square()).clamp(min=0)
            smooth_mean, smooth_variance = (window @ x / (window @ seen).clamp(min=1e-12) for x in (mean, variance))
            varies = variance > 1e-5 * square + 1e-12  # under that, it is rounding
            stretch = torch.where(varies, (smooth_variance / variance).clamp(0.1, 10).sqrt(), 1.0)
            shift = torch.where(varies, smooth_mean - mean * stretch, 0.0)
        return (features if progress < _WARM_UP else features * stretch[:, bins] + shift[:, bins]), 0.0
