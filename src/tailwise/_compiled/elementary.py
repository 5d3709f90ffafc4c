"""Elementary functions to a few units in the last place, with no branch or call, so that loops over them vectorise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.polynomial import chebyshev

from tailwise._compiled.jit import inlined

_LOG_TWO_HIGH = 0.6931471803691238  # its last bits are zero, so that multiples of it are exact
_LOG_TWO_LOW = 1.9082149292705877e-10
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ROUNDER = 1.5 * 2.0**52  # a sum with it is whole, and holds that number in its last bits
_FURTHEST_Z = 37.0


def _reinterpretation(source: types.Type, result: types.Type) -> Any:
    def cast(typing: Any, x: Any) -> Any:
        return result(source), lambda context, builder, _, values: builder.bitcast(
            values[0], context.get_value_type(result)
        )

    return intrinsic(cast)


_bits = _reinterpretation(types.float64, types.int64)
_float = _reinterpretation(types.int64, types.float64)
_single = _reinterpretation(types.int32, types.float32)


def _polynomial(coefficients: Any) -> Callable[[float], float]:
    """From the constant term up. The even and the odd terms are two chains, which a processor runs side by side."""
    terms = np.pad(np.array(coefficients, float), (0, len(coefficients) % 2))[::-1].copy()
    n_pairs = len(terms) // 2

    def value(x: float) -> float:
        square = x * x
        odd, even = terms[0], terms[1]
        for k in range(1, n_pairs):
            odd = odd * square + terms[2 * k]
            even = even * square + terms[2 * k + 1]
        return even + x * odd

    return inlined(value)


def _scaled_tail(x: float) -> float:
    """P(Z > z) exp(z² / 2) / t, where t = 5 / (5 + z), and x runs from −1 to 1 with t."""
    t = (x + 1) / _T_STRETCH + _LEAST_T
    z = 5 / t - 5
    return math.erfc(z / math.sqrt(2)) / 2 * math.exp(z * z / 2) / t


_LEAST_T = 5 / (5 + _FURTHEST_Z)
_T_STRETCH = 2 / (1 - _LEAST_T)
_exp_series = _polynomial([1 / math.factorial(k) for k in range(14)])
_expm1_series = _polynomial([1 / math.factorial(k + 1) for k in range(14)])
_SINGLE_SERIES = np.array([1 / math.factorial(k) for k in reversed(range(8))], np.float32)
_atanh_series = _polynomial([2 / (2 * k + 3) for k in range(10)])
_tail_series = _polynomial(chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(_scaled_tail), 19)))


@inlined
def exp(x: float) -> float:
    """It is 0 under about 1e-307, and stops growing near 1e307."""
    inside = min(max(x, -708.0), 708.0)
    rounded = inside * (1 / math.log(2)) + _ROUNDER
    power = _float(_bits(rounded)) - _ROUNDER
    rest = inside - power * _LOG_TWO_HIGH - power * _LOG_TWO_LOW
    value = _exp_series(rest) * _float((_bits(rounded) + 1023) << 52)
    return 0.0 if x < -708.0 else value


@inlined
def expm1(x: float) -> float:
    return x * _expm1_series(x) if abs(x) < 0.35 else exp(x) - 1


@inlined
def _log_near_one(s: float) -> float:
    """log((1 + s) / (1 − s)), for |s| under 0.172."""
    square = s * s
    return 2 * s + s * square * _atanh_series(square)


@inlined
def log(x: float) -> float:
    """Of a positive, finite number."""
    power = (_bits(x) - _ROOT_HALF_BITS) >> 52
    mantissa = _float(_bits(x) - (power << 52))
    return _log_near_one((mantissa - 1) / (mantissa + 1)) + np.int32(power) * math.log(2)


@inlined
def log1p_of_share(x: float) -> float:
    """log(1 + x), for x from 0 to 1."""
    is_large = x > math.sqrt(2) - 1
    return _log_near_one((x - is_large) / (x + (3.0 if is_large else 2.0))) + is_large * math.log(2)


@inlined
def log_ratio(y: float, x: float) -> float:
    """log(y / x) for positive numbers, with all its digits where they are close."""
    power = (_bits(y) - _bits(x) + (1 << 51)) >> 52
    near = _float(_bits(x) + (power << 52))
    return _log_near_one((y - near) / (y + near)) + np.int32(power) * math.log(2)


@inlined
def asinh(x: float) -> float:
    size = min(abs(x), 1e150)
    above = size + size * size / (1 + math.sqrt(1 + size * size))  # the log's argument, less 1
    whole = 1 + above
    return math.copysign(log(whole) + (above - (whole - 1)) / whole, x)


@inlined
def normal_tail(z: float) -> tuple[float, float]:
    """P(Z > z) and the density, for z ≥ 0."""
    t = 5 / (5 + min(z, _FURTHEST_Z + 1))
    kernel = exp(-0.5 * z * z)
    return kernel * t * _tail_series((t - _LEAST_T) * _T_STRETCH - 1), kernel * (1 / math.sqrt(2 * math.pi))


@inlined
def silu(x: Any) -> Any:
    """x / (1 + exp(−x)), in float32."""
    one = np.float32(1)
    inside = min(max(-x, np.float32(-80)), np.float32(80))
    power = np.rint(inside * np.float32(1 / math.log(2)))
    rest = inside - power * np.float32(355 / 512) - power * np.float32(math.log(2) - 355 / 512)
    series = _SINGLE_SERIES[0]
    for k in range(1, 8):
        series = series * rest + _SINGLE_SERIES[k]
    return x / (one + series * _single(np.int32(np.int32(power + np.float32(127)) << 23)))
