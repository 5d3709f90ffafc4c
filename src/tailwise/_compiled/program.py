"""A list of elementwise instructions, run on blocks of rows that stay in the processor's cache.

An instruction is its operation, the register that it writes, three that it may read, and two constants. One compiled
loop thus serves every model, and a row's answer does not depend on the rows beside it.
"""

import math
from enum import IntEnum, auto

import numpy as np

from tailwise._compiled import elementary
from tailwise._compiled.jit import compiled, inlined

_NEGLIGIBLE = -20.0  # where softplus(2x) / 2 is under the rounding error of 0.01


class Op(IntEnum):
    READ = auto()
    WRITE = auto()
    FILL = auto()
    AFFINE = auto()
    CLIP = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    LESS = auto()
    WHERE = auto()
    ABS = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    ASINH = auto()
    EXCESS = auto()


@inlined
def _log(x: float) -> float:
    return elementary.log(x) if 0 < x < np.inf else -np.inf if x == 0 else x if x > 0 else np.nan


@inlined
def _log1p(x: float) -> float:
    whole = 1 + x
    return _log(whole) + ((x - (whole - 1)) / whole if 0 < whole < np.inf else 0.0)


@inlined
def _excess(x: float) -> float:
    return 0.0 if x < _NEGLIGIBLE else max(x, 0.0) + elementary.log1p_of_share(elementary.exp(-2 * abs(x))) / 2


@compiled
def run(code: np.ndarray, constants: np.ndarray, n_registers: int, inputs: np.ndarray, outputs: np.ndarray) -> None:
    """`inputs` and `outputs` have the rows on their second axis."""
    n_lanes = 32 if inputs.shape[1] <= 32 else 128  # whole vectors. A constant would have the loops unrolled instead.
    storage = np.zeros((n_registers + 1) * n_lanes)
    skipped = -storage.ctypes.data % 64 // 8  # so that no vector straddles two lines of the cache
    r = storage[skipped : skipped + n_registers * n_lanes].reshape(n_registers, n_lanes)
    for start in range(0, inputs.shape[1], n_lanes):
        n_rows = min(n_lanes, inputs.shape[1] - start)
        for line in range(len(code)):
            op, to, a, b, c = code[line, 0], code[line, 1], code[line, 2], code[line, 3], code[line, 4]
            p, q = constants[line, 0], constants[line, 1]
            if op == Op.AFFINE:
                for k in range(n_lanes):
                    r[to, k] = r[a, k] * p + q
            elif op == Op.ADD:
                for k in range(n_lanes):
                    r[to, k] = r[a, k] + r[b, k]
            elif op == Op.SUBTRACT:
                for k in range(n_lanes):
                    r[to, k] = r[a, k] - r[b, k]
            elif op == Op.MULTIPLY:
                for k in range(n_lanes):
                    r[to, k] = r[a, k] * r[b, k]
            elif op == Op.DIVIDE:
                for k in range(n_lanes):
                    r[to, k] = r[a, k] / r[b, k]
            elif op == Op.CLIP:
                for k in range(n_lanes):
                    r[to, k] = p if r[a, k] < p else q if r[a, k] > q else r[a, k]
            elif op == Op.MINIMUM:
                for k in range(n_lanes):
                    r[to, k] = min(r[a, k], r[b, k])
            elif op == Op.MAXIMUM:
                for k in range(n_lanes):
                    r[to, k] = max(r[a, k], r[b, k])
            elif op == Op.LESS:
                for k in range(n_lanes):
                    r[to, k] = r[a, k] < r[b, k]
            elif op == Op.WHERE:
                for k in range(n_lanes):
                    if_so, if_not = r[b, k], r[c, k]
                    r[to, k] = if_so if r[a, k] else if_not
            elif op == Op.ABS:
                for k in range(n_lanes):
                    r[to, k] = abs(r[a, k])
            elif op == Op.SQRT:
                for k in range(n_lanes):
                    r[to, k] = math.sqrt(r[a, k])
            elif op == Op.EXP:
                for k in range(n_lanes):
                    r[to, k] = elementary.exp(r[a, k])
            elif op == Op.EXPM1:
                for k in range(n_lanes):
                    r[to, k] = elementary.expm1(r[a, k])
            elif op == Op.LOG:
                for k in range(n_lanes):
                    r[to, k] = _log(r[a, k])
            elif op == Op.LOG1P:
                for k in range(n_lanes):
                    r[to, k] = _log1p(r[a, k])
            elif op == Op.ASINH:
                for k in range(n_lanes):
                    r[to, k] = elementary.asinh(r[a, k])
            elif op == Op.EXCESS:
                n_near = 0
                for k in range(n_lanes):
                    n_near += r[a, k] >= _NEGLIGIBLE
                    r[to, k] = 0.0
                if n_near:
                    for k in range(n_lanes):
                        r[to, k] = _excess(r[a, k])
            elif op == Op.FILL:
                for k in range(n_lanes):
                    r[to, k] = p
            elif op == Op.READ:
                for k in range(n_rows):
                    r[to, k] = inputs[c, np.uint64(start + k)]
                for k in range(n_rows, n_lanes):
                    r[to, k] = r[to, 0]
            else:
                for k in range(n_rows):
                    outputs[c, np.uint64(start + k)] = r[a, k]
