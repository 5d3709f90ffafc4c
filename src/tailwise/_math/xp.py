"""Functions of NumPy arrays and of PyTorch tensors alike, so that a formula is written once.

Prediction passes arrays, and never imports PyTorch. Training passes tensors for their gradients, and export for their
trace. Operators, indexing, `clip`, `sum`, `mean` and `reshape` mean the same for both, and need nothing from here.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import scipy

Array: TypeAlias = Any
"""An array or a tensor."""

quiet = np.errstate(all="ignore")
"""A decorator. The formulas rely on infinities, and compute both sides of a `where`, so NumPy must not warn."""


def is_tensor(x: object) -> bool:
    return hasattr(x, "requires_grad")


def is_exporting(x: Array) -> bool:
    """Then no branch or loop may depend on a value."""
    return is_tensor(x) and sys.modules["torch"].compiler.is_compiling()


@functools.cache
def _of_torch(name: str) -> Callable[..., Array]:
    return attrgetter(name)(sys.modules["torch"])


def _either(name: str, of_arrays: Callable[..., Array]) -> Callable[..., Array]:
    """PyTorch's function of this name where the first argument is a tensor."""

    def function(x: Array, *others: Any) -> Array:
        return _of_torch(name)(x, *others) if is_tensor(x) else of_arrays(x, *others)

    return function


def _special(name: str) -> Callable[..., Array]:
    """SciPy's special functions are slow to import, and many models need none."""
    return lambda *arguments: getattr(scipy.special, name)(*arguments)


def _softplus(x: Array, beta: float = 1.0) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-beta * abs(x))) / beta


def _logsumexp(x: Array, axis: int, keepdims: bool = False) -> Array:
    top = x.max(axis, keepdims=True).clip(-1e300, 1e300)
    total = top + np.log(np.exp(x - top).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


def _softmax(x: Array, axis: int) -> Array:
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


exp = _either("exp", np.exp)
expm1 = _either("expm1", np.expm1)
log = _either("log", np.log)
log1p = _either("log1p", np.log1p)
sqrt = _either("sqrt", np.sqrt)
sin = _either("sin", np.sin)
sinh = _either("sinh", np.sinh)
asinh = _either("asinh", np.arcsinh)
tanh = _either("tanh", np.tanh)
sign = _either("sign", np.sign)
floor = _either("floor", np.floor)
ceil = _either("ceil", np.ceil)
isfinite = _either("isfinite", np.isfinite)
isinf = _either("isinf", np.isinf)
isnan = _either("isnan", np.isnan)
hypot = _either("hypot", np.hypot)
minimum = _either("minimum", np.minimum)
maximum = _either("maximum", np.maximum)
logaddexp = _either("logaddexp", np.logaddexp)
sigmoid = _either("sigmoid", lambda x: 1 / (1 + np.exp(-x)))
logit = _either("logit", lambda p: np.log(p / (1 - p)))
softplus = _either("nn.functional.softplus", _softplus)
logsigmoid = _either("nn.functional.logsigmoid", lambda x: -softplus(-x))
lgamma = _either("lgamma", _special("gammaln"))
digamma = _either("digamma", _special("psi"))
erf = _either("erf", _special("erf"))
erfc = _either("erfc", _special("erfc"))
ndtr = _either("special.ndtr", _special("ndtr"))
ndtri = _either("special.ndtri", _special("ndtri"))
log_ndtr = _either("special.log_ndtr", _special("log_ndtr"))
logsumexp = _either("logsumexp", _logsumexp)
softmax = _either("softmax", _softmax)
log_softmax = _either("log_softmax", lambda x, axis: x - _logsumexp(x, axis, True))
zeros_like = _either("zeros_like", lambda x: np.zeros(x.shape))
ones_like = _either("ones_like", lambda x: np.ones(x.shape))
full_like = _either("full_like", lambda x, value: np.full(x.shape, value, float))
permute = _either("permute", np.transpose)
repeat = _either("repeat_interleave", np.repeat)
take_along = _either("take_along_dim", np.take_along_axis)
broadcast_to = _either("broadcast_to", np.broadcast_to)
broadcast_arrays = _either("broadcast_tensors", np.broadcast_arrays)
nan_to_num = _either("nan_to_num", lambda x, *values: np.nan_to_num(x, True, *values))
detach = _either("detach", lambda x: x)


def excess(x: Array) -> Array:
    """max(x, 0), with its corner rounded. Far under 0 it may be given as 0, which saves most of its time."""
    if hasattr(x, "excess"):
        return x.excess()
    return softplus(x, 2) if is_tensor(x) or (x > -20).any() else np.zeros_like(x)


def where(condition: Array, x: Array, y: Array) -> Array:
    return _of_torch("where")(condition, x, y) if is_tensor(condition) else np.where(condition, x, y)


def concat(parts: Sequence[Array], axis: int = 0) -> Array:
    return _of_torch("cat")(parts, axis) if is_tensor(parts[0]) else np.concatenate(parts, axis)


def stack(parts: Sequence[Array], axis: int = 0) -> Array:
    return _of_torch("stack")(parts, axis) if is_tensor(parts[0]) else np.stack(parts, axis)


def array(values: Any, like: Array) -> Array:
    """Floats of the same kind as `like`, and on its device."""
    values = np.asarray(values, float)
    return _of_torch("tensor")(values, dtype=like.dtype, device=like.device) if is_tensor(like) else values


def to_numpy(x: Array) -> np.ndarray:
    return x.detach().cpu().numpy() if is_tensor(x) else x


def as_floats(x: Any) -> Any:
    """A tensor of any type, on any device, as a float64 array. Anything else is left as it is."""
    return x.detach().cpu().double().numpy() if is_tensor(x) else x


def flatten(x: Array, first: int = 0, last: int = -1) -> Array:
    """These axes, and those between them, as one."""
    if is_tensor(x):
        return x.flatten(first, last)
    end = last % x.ndim + 1
    return x.reshape(*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:])


def unflatten(x: Array, axis: int, sizes: tuple[int, int]) -> Array:
    """One axis as two, of which either size may be −1."""
    if is_tensor(x):
        return x.unflatten(axis, sizes)
    axis %= x.ndim
    known = [x.shape[axis] // max(sizes) if size < 0 else size for size in sizes]
    return x.reshape(*x.shape[:axis], *known, *x.shape[axis + 1 :])


def split(x: Array, sizes: Sequence[int]) -> list[Array]:
    """Along the first axis."""
    if is_tensor(x):
        return list(x.split(list(sizes)))
    return [x[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def columns(x: Array) -> list[Array]:
    """Each entry of the last axis, which is kept."""
    return [x[..., k : k + 1] for k in range(x.shape[-1])]


def lerp(start: Array, end: Array, share: Array) -> Array:
    return start + (end - start) * share


def runs(x: Array, size: int) -> list[Array]:
    """Consecutive pieces of the first axis, none longer than this."""
    return [x[start : start + size] for start in range(0, len(x), size)]


def is_module(x: object) -> bool:
    """Nothing can be one of PyTorch's modules before PyTorch is imported."""
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].nn.Module)


def as_tensors(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """For training. They share the arrays' memory."""
    return {name: _of_torch("from_numpy")(np.ascontiguousarray(x)) for name, x in arrays.items()}
