"""UVOTE's two experts as one learner in the pool: a second network, whose heads each give a median and a scale."""

from dataclasses import dataclass

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.kernels import UnboundedKernel
from tailwise._methods.families.laplace import Laplace
from tailwise._methods.rebalancing.uvote import UVOTE
from tailwise._methods.recipe import assemble
from tailwise._model.architecture import Architecture

_FAMILY = Laplace()
PARTS = (_FAMILY, UVOTE(experts=2))
RECIPE = assemble(PARTS)
N_OUTPUTS = 4  # both locations, then both log scales


@dataclass(frozen=True)
class Experts:
    """Their network has the main one's encoders and members."""

    architecture: Architecture
    weights: dict[str, np.ndarray]


def joined(raw: Array, of_experts: Array) -> Array:
    """The main network's outputs, then the experts' as outputs of its one head."""
    return xp.concat([raw, xp.flatten(xp.permute(of_experts, (0, 2, 1, 3)), 0, 1)[:, :, None]])


def vote(outputs: Array, kernel: UnboundedKernel, target: TargetStats) -> tuple[Array, Array]:
    """The location and the log deviation, on the kernel's scale, by the expert that is the less uncertain."""
    raw = xp.unflatten(outputs, 0, (2, 2))
    fitted = _FAMILY._fitted(xp.where(raw[1, 1] < raw[1, 0], raw[:, 1], raw[:, 0]), None, target)
    median = target.plain.centre + target.plain.scale * fitted._loc
    scale = target.plain.scale * fitted._scale
    if not kernel.is_signed(target):  # an expert does not know that no label is negative
        median = xp.maximum(median, scale / 2)
    location = kernel.locate(median, target)
    return location, xp.log((kernel.locate(median + scale, target) - location).clip(min=1e-12))
