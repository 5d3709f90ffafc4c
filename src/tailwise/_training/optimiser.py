"""SOAP (Vyas and others, 2024): AdamW, run for each weight matrix in the eigenbasis of its gradients.

On tables it gets as far as AdamW does in several times the steps. All parameters share one flat buffer, which
makes a step, an average and a checkpoint a few operations each. Nothing here reads a value back from the device.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from tailwise._methods.part import Conventions
from tailwise._model.network import TrainedParameter
from tailwise._utils import ProcessGroup

_MOMENTUM = 0.9
_WIDEST = 512  # a side longer than this is not rotated
_REFRESH = 20


class _Basis:
    """For one matrix, which lies at `span` in the flat buffer."""

    def __init__(self, span: slice, matrix: Tensor) -> None:
        self._span = span
        self._shape = matrix.shape
        sides = [side for side in (1, 2) if matrix.shape[side] <= _WIDEST]
        self.products = {side: matrix.new_zeros(len(matrix), *[matrix.shape[side]] * 2) for side in sides}
        self.axes = {side: torch.zeros_like(products) for side, products in self.products.items()}

    def _view(self, flat: Tensor) -> Tensor:
        return flat[self._span].view(self._shape)

    def learn(self, gradient: Tensor, mean: Tensor, variance: Tensor, step: int) -> None:
        """The mean and the variance are in this basis, and follow it when it turns."""
        is_turning = step % _REFRESH == 0 or step in (1, 2, 4, 10)
        if is_turning:
            self.rotate(mean, back=True)
        for side, products in self.products.items():
            g = self._view(gradient).transpose(1, side)
            axes = self.axes[side]
            if step == 1:
                axes.copy_(torch.eye(g.shape[1], device=g.device))
                products.copy_(g @ g.mT + 1e-8 * axes)
            if is_turning:  # one power iteration, strongest axes first
                turned = products @ axes
                order = (turned * axes).sum(1).argsort(dim=1, descending=True, stable=True)
                v = self._view(variance).transpose(1, side)
                v.copy_(v[torch.arange(len(v), device=v.device)[:, None], order])
                axes.copy_(torch.linalg.qr((turned + 1e-20 * axes).take_along_dim(order[:, None], 2)).Q)
            elif step % 2:
                products.baddbmm_(g, g.mT, beta=0.95)
        if is_turning:
            self.rotate(mean)

    def rotate(self, flat: Tensor, back: bool = False) -> None:
        rotated = matrix = self._view(flat)
        for side, axes in self.axes.items():
            pair = (axes if back else axes.mT, rotated) if side == 1 else (rotated, axes.mT if back else axes)
            rotated = torch.bmm(*pair)
        matrix.copy_(rotated)


class Optimiser:
    def __init__(
        self, trained: Sequence[TrainedParameter], precondition: bool, conventions: Conventions, processes: ProcessGroup
    ) -> None:
        self._conventions = conventions
        self._parameters = [one.parameter for one in trained]
        self._processes = processes
        weights = torch.cat([parameter.detach().ravel() for parameter in self._parameters])
        self.weights = processes.sum(weights * (processes.rank == 0))
        self._mean, self._variance, self._decay, self._lr_scale = (torch.zeros_like(weights) for _ in range(4))
        self._bases: list[_Basis] = []
        self.n_steps = 0
        start = 0
        for parameter, lr_scale, decays, is_matrix in trained:
            span = slice(start, start + parameter.numel())
            start = span.stop
            parameter.data = self.weights[span].view_as(parameter)
            self._decay[span] = lr_scale * decays
            self._lr_scale[span] = lr_scale
            if precondition and is_matrix:
                self._bases.append(_Basis(span, parameter.data))
        self.state = {"weights": self.weights, "mean": self._mean, "variance": self._variance}
        for number, basis in enumerate(self._bases):
            self.state |= {f"products.{number}.{side}": tensor for side, tensor in basis.products.items()}
            self.state |= {f"axes.{number}.{side}": tensor for side, tensor in basis.axes.items()}

    def restart(self, weights: Tensor) -> None:
        self.n_steps = 0
        for tensor in self.state.values():
            tensor.zero_()
        self.weights.copy_(weights)

    def step(self, loss: Tensor, rate: float, decay: float) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        self.n_steps += 1
        beta2 = self._conventions.beta2
        with torch.no_grad():
            gradient = self._processes.sum(torch.cat([part.ravel() for part in gradients]).nan_to_num_(0, 0, 0))
            gradient.mul_((self._conventions.max_gradient_norm / gradient.norm()).clamp(max=1))
            for basis in self._bases:
                basis.learn(gradient, self._mean, self._variance, self.n_steps)
                basis.rotate(gradient)
            self._mean.lerp_(gradient, 1 - _MOMENTUM)
            self._variance.lerp_(gradient.square_(), 1 - beta2)
            seen = 1 - beta2**self.n_steps
            update = torch.add(self._variance, 1e-16 * seen, out=gradient).rsqrt_().mul_(self._mean)
            for basis in self._bases:
                basis.rotate(update, back=True)
            self.weights.addcmul_(self.weights, self._decay, value=-rate * decay)
            size = rate * seen**0.5 / (1 - _MOMENTUM**self.n_steps)
            self.weights.addcmul_(update, self._lr_scale, value=-min(size, 1e30))
