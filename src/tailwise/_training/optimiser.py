"""SOAP (Vyas and others, 2024): AdamW, run for each weight matrix in the eigenbasis of its gradients.

On tables it gets as far as AdamW does in several times the steps. All parameters share one flat buffer, which
makes a step, an average and a checkpoint a few operations each. Nothing here reads a value back from the device.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import Parameter

_MOMENTUM, _MEMORY = 0.9, 0.98
_DECAY = 0.05
_LARGEST_NORM = 3.0
_WIDEST = 512  # a side longer than this keeps the plain basis
_REFRESH = 20


class _Basis:
    """For one (members, d_in, d_out) matrix, which lies at `place` in the flat buffer."""

    def __init__(self, place: slice, shape: torch.Size) -> None:
        self._place, self._shape = place, shape
        self._sides = [side for side in (1, 2) if shape[side] <= _WIDEST]
        self._products: dict[int, Tensor] = {}
        self._axes: dict[int, Tensor] = {}

    def _view(self, flat: Tensor) -> Tensor:
        return flat[self._place].view(self._shape)

    def learn(self, gradient: Tensor, variance: Tensor, step: int) -> None:
        for side in self._sides:
            g = self._view(gradient).transpose(1, side)
            if step == 1:
                self._products[side] = g @ g.mT + 1e-8 * torch.eye(g.shape[1], device=g.device)
                self._axes[side] = torch.linalg.eigh(self._products[side].double()).eigenvectors.flip(2).to(g)
            elif step % 2:
                self._products[side].baddbmm_(g, g.mT, beta=0.95)
            elif step % _REFRESH == 0 or step in (4, 10):  # one power iteration, strongest axes first
                turned = self._products[side] @ self._axes[side]
                order = (turned * self._axes[side]).sum(1).argsort(1, descending=True)
                v = self._view(variance).transpose(1, side)
                v.copy_(v.take_along_dim(order[:, :, None], 1))
                turned = turned + 1e-20 * self._axes[side]
                self._axes[side] = torch.linalg.qr(turned.take_along_dim(order[:, None], 2)).Q

    def rotate(self, flat: Tensor, back: bool = False) -> None:
        rotated = self._view(flat)
        for side, axes in self._axes.items():
            axes = axes.mT if back else axes
            rotated = axes.mT @ rotated if side == 1 else rotated @ axes
        self._view(flat).copy_(rotated)


class Optimiser:
    """Parameters named `matrix` are preconditioned. They, and those named `…table`, decay."""

    def __init__(self, named: Sequence[tuple[str, Parameter]], precondition: bool) -> None:
        self._parameters = [parameter for _, parameter in named]
        self.weights = torch.cat([parameter.detach().ravel() for parameter in self._parameters])
        self._mean, self._variance, self._decay = (torch.zeros_like(self.weights) for _ in range(3))
        self._bases: list[_Basis] = []
        self._step, start = 0, 0
        for name, parameter in named:
            place = slice(start, start := start + parameter.numel())
            parameter.data = self.weights[place].view_as(parameter)
            self._decay[place] = _DECAY * name.endswith(("matrix", "table"))
            if precondition and name.endswith("matrix"):
                self._bases.append(_Basis(place, parameter.shape))

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        self._step += 1
        with torch.no_grad():
            gradient = torch.cat([part.ravel() for part in gradients]).nan_to_num_(0, 0, 0)
            gradient.mul_((_LARGEST_NORM / gradient.norm()).clamp(max=1))
            update = self._mean.lerp_(gradient, 1 - _MOMENTUM).clone()
            for basis in self._bases:
                basis.learn(gradient, self._variance, self._step)
                basis.rotate(gradient)
                basis.rotate(update)
            self._variance.lerp_(gradient.square_(), 1 - _MEMORY)
            update.mul_((self._variance / (1 - _MEMORY**self._step)).add_(1e-16).rsqrt_())
            for basis in self._bases:
                basis.rotate(update, back=True)
            self.weights.addcmul_(self.weights, self._decay, value=-rate)
            self.weights.add_(update.mul_(rate / (1 - _MOMENTUM**self._step)), alpha=-1)
