"""Operations that ONNX Runtime lacks in float64, or would do too roughly, written with ones that it has."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tailwise._export.features import constant
from tailwise._export.quadrature import log_gamma, lower_gamma


def _log1p(x: Tensor) -> Tensor:
    return torch.where(x.abs() < 1e-4, x * (1 - x * (0.5 - x / 3)), (1 + x).log())


def _expm1(x: Tensor) -> Tensor:
    return torch.where(x.abs() < 1e-4, x * (1 + x * (0.5 + x / 6)), x.exp() - 1)


def _softplus(x: Tensor, beta: float = 1.0) -> Tensor:
    return x.clamp(min=0) + _log1p((-beta * x.abs()).exp()) / beta


def _repeated(x: Tensor, count: int, dim: int) -> Tensor:
    dim %= x.ndim
    return x.unsqueeze(dim + 1).expand(*x.shape[: dim + 1], count, *x.shape[dim + 1 :]).flatten(dim, dim + 1)


_STAND_INS: dict[str, Callable[..., Tensor]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "softplus": _softplus,
    "lgamma": log_gamma,
    "igamma": lower_gamma,
    "log_sigmoid": lambda x: -_softplus(-x),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "silu": lambda x, inplace=False: x / (1 + (-x).exp()),
    "logaddexp": lambda a, b: torch.maximum(a, b) + _log1p((-(a - b).abs()).exp()),
    "atanh": lambda x: (_log1p(x) - _log1p(-x)) / 2,
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "asinh": lambda x: x.sign() * _log1p(x.abs() + x * x / (1 + (1 + x * x).sqrt())),
    "tanh": lambda x: x.sign() * -_expm1(-2 * x.abs()) / (1 + (-2 * x.abs()).exp()),
    "exp2": lambda x: (x * constant(math.log(2))).exp(),
    "erfc": lambda x: 1 - x.float().erf().double(),
    "digamma": lambda x: (log_gamma(x * 1.001) - log_gamma(x * 0.999)) / (x * 0.002),
    "special_ndtr": lambda x: (1 + (x.float() * 0.5**0.5).erf().double()) / 2,
    "repeat_interleave": lambda x, count, dim=None: _repeated(x.flatten() if dim is None else x, count, dim or 0),
    "take_along_dim": lambda x, index, dim: x.gather(dim, index.expand(*x.shape[:dim], -1, *x.shape[dim + 1 :])),
}
_ARITHMETIC = {"add", "sub", "mul", "div", "rsub", "truediv", "radd", "rmul", "rdiv", "rtruediv"}


class InFloat64(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        options = options or {}
        if name.strip("_") in _ARITHMETIC and getattr(arguments[0], "dtype", None) == torch.float64:
            arguments = [constant(x) if isinstance(x, float) and x != float(np.float32(x)) else x for x in arguments]
        if (stand_in := _STAND_INS.get(name.removesuffix("_"))) is None:
            return function(*arguments, **options)
        result = stand_in(*arguments, **options)
        return arguments[0].copy_(result) if name.endswith("_") else result
