"""Feature distribution smoothing (Yang, Zha, Chen, Wang and Katabi, 2021)."""

from dataclasses import dataclass

from tailwise._methods.rebalancing.base import Regularise, Regulariser, RegulariserSetting, gaussian_window
from tailwise._methods.rebalancing.weights import Window


@dataclass(frozen=True)
class FDS(Window, Regulariser):
    momentum: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("momentum", 0 <= self.momentum < 1, "from 0 to under 1")

    def start(self, setting: RegulariserSetting) -> Regularise:
        from tailwise._methods.rebalancing.fds_smoother import Smoother  # it imports PyTorch

        window = gaussian_window(len(setting.target.histogram.counts), self.window, self.sigma)
        return Smoother(window, self.momentum, setting)
