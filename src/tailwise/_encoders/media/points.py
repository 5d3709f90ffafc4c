"""Point clouds, by a network that ignores the order of the points.

Each point takes features from its nearest neighbours, filtered by distance (Schütt and others, 2017). The points are
pooled into features that are invariant to rotation and translation, and others that use the raw coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from tailwise._data.media.arrays import cloud
from tailwise._encoders.media.backbone import Backbone, BackboneRequest, Body, FinetuneSchedule
from tailwise._utils import InputError

_MAX_POINTS = 512
_N_NEIGHBOURS = 10
_N_SHELLS = 16
_WIDTH = 64
_N_HOPS = 3
_N_MOMENTS = 16


def _thinned(points: np.ndarray) -> np.ndarray:
    """In an order of their own, so that neither thinning nor a tie between neighbours depends on the file's."""
    ordered = points[np.lexsort(points.T[::-1])]
    if len(ordered) <= _MAX_POINTS:
        return ordered
    return ordered[np.random.default_rng(0).choice(len(ordered), _MAX_POINTS, replace=False)]


@dataclass(frozen=True)
class PointsBackbone(Backbone):
    finetune_schedule = FinetuneSchedule(batch=32, epochs=16, rate=3e-3, min_steps=400)
    items_per_pass = 64
    centre: np.ndarray
    scale: np.ndarray
    """Of each channel. The coordinates share one."""
    spacing: float
    """The usual distance between neighbours, on that scale."""
    usual_size: float

    @classmethod
    def suits(cls, request: BackboneRequest) -> bool:
        return request.kind == "points"

    @classmethod
    def choose(cls, request: BackboneRequest, items: np.ndarray) -> Self:
        if request.name is not None:
            raise InputError(f"column {request.column!r} holds point clouds, which have no encoder {request.name!r}.")
        clouds = [cloud(item) for item in items[:200]]
        usual = np.bincount([xyz.shape[1] for xyz in clouds]).argmax()
        size = np.median([len(xyz) for xyz in clouds])
        clouds = [_thinned(xyz) for xyz in clouds if xyz.shape[1] == usual]
        points = np.vstack(clouds)
        scale = np.where(points.std(0) > 0, points.std(0), 1)
        scale[:3] = np.sqrt(np.mean([xyz[:, :3].var(0) for xyz in clouds])) or 1
        gaps = (
            np.concatenate([scipy.spatial.KDTree(xyz[:, :3]).query(xyz[:, :3], [2])[0].ravel() for xyz in clouds])
            / scale[0]
        )
        gaps = gaps[(gaps > 0) & (gaps < np.inf)]
        return cls(points.mean(0), scale, float(np.median(gaps)) if len(gaps) else 1.0, float(size))

    def build(self, module: nn.Module | None) -> Body:
        return _CloudNetwork(self)

    @property
    def title(self) -> str:
        return f"a point network, on {len(self.centre)} channels"

    def check(self, item: Any) -> None:
        if (n_channels := cloud(item).shape[1]) != len(self.centre):
            raise ValueError(
                f"its points have {n_channels} channels, where the training clouds have {len(self.centre)}"
            )


def _layers(d_in: int, d_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(d_in, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, d_out))


class _Hop(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.say = nn.Linear(_WIDTH, _WIDTH)
        self.by_distance = nn.Linear(_N_SHELLS, _WIDTH, bias=False)
        self.update = _layers(2 * _WIDTH, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH)

    def forward(self, state: Tensor, neighbours: Tensor, shells: Tensor) -> Tensor:
        heard = (nn.functional.embedding(neighbours, self.say(state)) * self.by_distance(shells)).sum(1)
        return self.norm(state + self.update(torch.cat([state, heard], 1)))


class _CloudNetwork(Body):
    def __init__(self, backbone: PointsBackbone) -> None:
        super().__init__()
        self._backbone = backbone
        n_channels = len(backbone.centre)
        self.start = nn.Sequential(_layers(9 * max(n_channels - 3, 0) + 1, _WIDTH), nn.LayerNorm(_WIDTH))
        self.hops = nn.ModuleList(_Hop() for _ in range(_N_HOPS))
        self.charge = nn.Linear(_WIDTH, _N_MOMENTS)
        self.pose = _layers(n_channels, _WIDTH // 2)

    def blocks(self) -> Sequence[nn.Module]:
        return list(self.hops)

    def _graph(self, items: Sequence[Any]) -> list[Tensor]:
        """All points in one list, each with its neighbours, their distances and its cloud; and the clouds' sizes."""
        backbone = self._backbone
        parts = []
        sizes = []
        start = 0
        for number, whole in enumerate(map(cloud, items)):
            points = (_thinned(whole) - backbone.centre) / backbone.scale
            distances, near = scipy.spatial.KDTree(points[:, :3]).query(
                points[:, :3], list(range(2, _N_NEIGHBOURS + 2))
            )
            distances = (distances / backbone.spacing).clip(max=99)
            parts.append((points, start + near % len(points), distances, np.full(len(points), number)))
            sizes.append(len(whole) / backbone.usual_size)
            start += len(points)
        arrays = [*map(np.concatenate, zip(*parts, strict=True)), np.array(sizes)[:, None]]
        tensors = (torch.from_numpy(x if x.dtype.kind == "i" else x.astype(np.float32)) for x in arrays)
        return [tensor.to(self.device, non_blocking=True) for tensor in tensors]

    def forward(self, items: Sequence[Any]) -> Tensor:
        points, neighbours, distances, owner, sizes = self._graph(items)
        counts = torch.zeros_like(sizes).index_add(0, owner, torch.ones_like(points[:, :1]))

        def mean(values: Tensor) -> Tensor:
            return sizes.new_zeros(len(sizes), values.shape[1]).index_add(0, owner, values.float()) / counts

        def maximum(values: Tensor) -> Tensor:
            zeros = sizes.new_zeros(len(sizes), values.shape[1])
            return zeros.scatter_reduce(0, owner[:, None].expand_as(values), values.float(), "amax", include_self=False)

        # Waves of each channel let near values, such as the codes of two elements, mean quite different things.
        waves = (points[:, 3:, None] * torch.arange(1, 9, 2, device=points.device)).flatten(1)
        state = self.start(torch.cat([torch.ones_like(points[:, :1]), points[:, 3:], waves.sin(), waves.cos()], 1))
        middles = torch.linspace(0.3, 1.9, _N_SHELLS, device=points.device)
        shells = (-(9 * (distances.sqrt()[..., None] - middles)).square()).clamp(min=-30).exp()
        for hop in self.hops:
            state = hop(state, neighbours, shells)

        offset = points[:, :3] - mean(points[:, :3])[owner]
        charge = self.charge(state)
        first = mean((charge[..., None] * offset[:, None]).flatten(1)).unflatten(1, (_N_MOMENTS, -1))
        dipoles = (first.square().sum(2) + 1e-6).sqrt() * 4 * sizes.clamp(max=3)
        moments = [dipoles, mean(charge * offset.square().sum(1, True)) / 3]
        pose = self.pose(points)
        return torch.cat([mean(state), maximum(state) / 2, *moments, mean(pose) / 2, maximum(pose) / 4, sizes.log()], 1)
