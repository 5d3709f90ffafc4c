"""RankSim (Gong, Mori and Tung, 2022): rows whose labels are near should have features that are near."""

from dataclasses import dataclass
from functools import partial

from tailwise._methods.rebalancing.base import Regularise, Regulariser, RegulariserSetting


@dataclass(frozen=True)
class RankSim(Regulariser):
    weight: float = 1.0
    """Against a loss on the standardised target, so that it holds in any unit."""

    def __post_init__(self) -> None:
        self._require("weight", self.weight >= 0, "zero or more")

    def start(self, setting: RegulariserSetting) -> Regularise:
        from tailwise._methods.rebalancing.ranksim_loss import regularise  # it imports PyTorch

        return partial(regularise, self.weight)
