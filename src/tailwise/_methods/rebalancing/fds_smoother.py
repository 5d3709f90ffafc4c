"""FDS's training step."""

import numpy as np
import torch
from torch import Tensor

from tailwise._methods.rebalancing.base import RegulariserSetting

_WARM_UP = 0.1  # the share of training in which statistics are only gathered


class Smoother:
    def __init__(self, window: np.ndarray, momentum: float, setting: RegulariserSetting) -> None:
        self._window = torch.as_tensor(window)
        self._momentum = momentum
        self._setting = setting

    def __call__(
        self, features: Tensor, y: Tensor, bins: Tensor, train_mask: Tensor, progress: float
    ) -> tuple[Tensor, float]:
        each_epoch = self._setting.conventions.fds_each_epoch
        with torch.no_grad():
            window = self._window = self._window.to(features)
            in_bin = bins == torch.arange(len(window), device=bins.device)[:, None]
            belongs = (in_bin & train_mask[:, None]).to(features)
            fresh = belongs @ torch.cat([torch.ones_like(features[..., :1]), features, features.square()], -1)
            fresh = self._setting.processes.sum(fresh)
            seen, mean, variance = self._by_epoch(fresh, progress) if each_epoch else self._by_step(fresh)
            smooth_mean, smooth_variance = (window @ x / (window @ seen).clamp(min=1e-12) for x in (mean, variance))
            varies = variance > 1e-5 * (variance + mean.square()) + 1e-12  # under that, it is rounding
            stretch = torch.where(varies, (smooth_variance / variance).clamp(0.1, 10).sqrt(), 1.0)
            shift = torch.where(varies, smooth_mean - mean * stretch, 0.0)
        waits = progress < _WARM_UP and not each_epoch
        return (features if waits else features * stretch[:, bins] + shift[:, bins]), 0.0

    def _by_step(self, fresh: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From running sums, which fade by the momentum at every step that adds to them."""
        state = self._setting.state
        state["fds"] = fresh + state.get("fds", 0.0) * torch.where(fresh[..., :1] > 0, self._momentum, 1.0)
        return _statistics(state["fds"])

    def _by_epoch(self, fresh: Tensor, progress: float) -> tuple[Tensor, Tensor, Tensor]:
        """Running means of the finished epochs' statistics. No bin is seen in the first."""
        state = self._setting.state
        # With int(), torch.compile would compile again for every value of progress.
        n_done = torch.ones((), dtype=torch.float64, device="cpu") * progress * self._setting.n_epochs
        epoch = fresh.new_zeros(()) + n_done.floor().to(fresh.dtype)
        ended = epoch > state.get("fds.epoch", epoch)
        sums = state.get("fds", torch.zeros_like(fresh))
        running = state.get("fds.running", torch.zeros_like(fresh))
        latest = torch.cat(_statistics(sums), -1)
        running = running.lerp(latest, ended * latest[..., :1] * (1 - self._momentum * running[..., :1]))
        state |= {"fds": sums * ~ended + fresh, "fds.running": running, "fds.epoch": epoch}
        mean, variance = running[..., 1:].chunk(2, -1)
        return running[..., :1], mean, variance


def _statistics(sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each member and bin: whether it has rows, and each feature's mean and variance."""
    mean, square = (sums[..., 1:] / sums[..., :1].clamp(min=1e-12)).chunk(2, -1)
    return (sums[..., :1] > 0).to(sums), mean, (square - mean.square()).clamp(min=0)
