"""Turning a NumPy formula into a `program`, by calling it once on arrays that record what is done to them.

So the formulas that training differentiates are also the ones that prediction runs at compiled speed.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tailwise._compiled.program import Op, run


class _Node(NamedTuple):
    op: Op
    reads: tuple[int, ...] = ()
    p: float = 0.0
    q: float = 0.0


Value = int | float
"""The number of a node, or a constant."""


class _Graph:
    """Equal nodes are one, so nothing is computed twice."""

    def __init__(self) -> None:
        self.numbers: dict[_Node, int] = {}

    def add(self, op: Op, *values: Value, p: float = 0.0, q: float = 0.0) -> int:
        reads = tuple(x if isinstance(x, int) else self.add(Op.FILL, p=x) for x in values)
        return self.numbers.setdefault(_Node(op, reads, p, q), len(self.numbers))

    def affine(self, x: Value, slope: float, offset: float) -> Value:
        if not slope:
            return offset
        return x if (slope, offset) == (1, 0) else self.add(Op.AFFINE, x, p=slope, q=offset)

    def apply(self, function: np.ufunc, *values: Value) -> Value:
        if all(isinstance(x, float) for x in values):
            return float(function(*values))
        op = _OPS[function]
        if op == Op.SUBTRACT and isinstance(values[0], float):
            return self.affine(values[1], -1.0, values[0])
        if op in (Op.ADD, Op.MULTIPLY, Op.MINIMUM, Op.MAXIMUM) and isinstance(values[0], float):
            values = values[::-1]
        x, constant = values[0], values[-1]
        if isinstance(constant, int) or op == Op.LESS:
            return self.add(op, *values)
        if op in (Op.MINIMUM, Op.MAXIMUM):
            low, high = (constant, math.inf) if op == Op.MAXIMUM else (-math.inf, constant)
            return self.add(Op.CLIP, x, p=low, q=high)
        if op in (Op.ADD, Op.SUBTRACT):
            return self.affine(x, 1.0, constant if op == Op.ADD else -constant)
        return self.affine(x, constant if op == Op.MULTIPLY else 1 / constant, 0.0)

    def where(self, condition: Value, if_so: Value, if_not: Value) -> Value:
        if isinstance(condition, int):
            return self.add(Op.WHERE, condition, if_so, if_not)
        return if_so if condition else if_not


_OPS: dict[np.ufunc, Op] = {
    np.add: Op.ADD,
    np.subtract: Op.SUBTRACT,
    np.multiply: Op.MULTIPLY,
    np.divide: Op.DIVIDE,
    np.minimum: Op.MINIMUM,
    np.maximum: Op.MAXIMUM,
    np.less: Op.LESS,
    np.absolute: Op.ABS,
    np.sqrt: Op.SQRT,
    np.exp: Op.EXP,
    np.expm1: Op.EXPM1,
    np.log: Op.LOG,
    np.log1p: Op.LOG1P,
    np.arcsinh: Op.ASINH,
}
_DERIVED: dict[np.ufunc, Callable[..., Any]] = {
    np.negative: lambda x: x * -1,
    np.greater: lambda x, y: np.less(y, x),
    np.sign: lambda x: (x > 0) - (x < 0),
    np.power: lambda x, power: {2: x * x, 0.5: np.sqrt(x)}[power],
    np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    np.tanh: lambda x: np.sign(x) * -np.expm1(-2 * abs(x)) / (2 + np.expm1(-2 * abs(x))),
    np.logaddexp: lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))),
}


def _values(x: Any) -> np.ndarray:
    return x.values if isinstance(x, Traced) else np.asarray(x, float).astype(object)


class Traced(NDArrayOperatorsMixin):
    """An array of `Value`s. Whatever it cannot record, such as a branch on a value, raises an error."""

    def __init__(self, graph: _Graph, values: np.ndarray) -> None:
        self.graph = graph
        self.values = np.asarray(values, object)
        self.shape = self.values.shape
        self.ndim = self.values.ndim

    def _like(self, values: Any) -> "Traced":
        return Traced(self.graph, values)

    def _each(self, function: Callable[..., Value], *arrays: Any) -> "Traced":
        return self._like(np.frompyfunc(function, len(arrays), 1)(*map(_values, arrays)))

    def __array_ufunc__(self, function: np.ufunc, method: str, *arrays: Any) -> "Traced":
        assert method == "__call__"
        if function in _DERIVED:
            return _DERIVED[function](*arrays)
        return self._each(functools.partial(self.graph.apply, function), *arrays)

    def __array_function__(self, function: Callable[..., Any], types: Any, arguments: Any, options: Any) -> "Traced":
        first, *others = arguments
        if function is np.where:
            return self._each(self.graph.where, *arguments)
        if function in (np.stack, np.concatenate):
            return self._like(function(list(map(_values, first)), *others, **options))
        if function in (np.broadcast_to, np.repeat, np.transpose):
            return self._like(function(first.values, *others, **options))
        return NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("a traced formula cannot branch on a value")

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> "Traced":
        return self._like(self.values[key])

    def reshape(self, *shape: Any) -> "Traced":
        return self._like(self.values.reshape(*shape))

    def squeeze(self, axis: int) -> "Traced":
        return self._like(self.values.squeeze(axis))

    def clip(self, min: Any = None, max: Any = None) -> Any:
        raised: Any = self
        raised = raised if min is None else np.maximum(raised, min)
        return raised if max is None else np.minimum(raised, max)

    def _reduced(self, function: np.ufunc, start: float, axis: int, keepdims: bool) -> "Traced":
        combine = np.frompyfunc(functools.partial(self.graph.apply, function), 2, 1)
        return self._like(combine.reduce(self.values, axis, keepdims=keepdims, initial=start))

    def sum(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced(np.add, 0.0, axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced(np.maximum, -math.inf, axis, keepdims)

    def mean(self, axis: int, keepdims: bool = False) -> "Traced":
        return self.sum(axis, keepdims) / self.shape[axis]

    def excess(self) -> "Traced":
        """See `xp.excess`."""
        return self._each(functools.partial(self.graph.add, Op.EXCESS), self)


class Program(NamedTuple):
    code: np.ndarray
    constants: np.ndarray
    n_registers: int
    shapes: list[tuple[int, ...]]
    """Of the results, but for their rows."""

    @classmethod
    def trace(cls, function: Callable[..., Sequence[Any]], arrays: Sequence[np.ndarray]) -> "Program":
        """The function takes and gives arrays that have rows on their last axis, and treats each row alone."""
        graph = _Graph()
        inputs = []
        for array in arrays:
            numbers = [graph.add(Op.READ, p=len(graph.numbers)) for _ in range(math.prod(array.shape[:-1]))]
            inputs.append(Traced(graph, np.array(numbers, object).reshape(*array.shape[:-1], 1)))
        results = [_values(result) for result in function(*inputs)]
        outputs = np.concatenate([result.ravel() for result in results])
        writes = [graph.add(Op.WRITE, value, p=place) for place, value in enumerate(outputs)]
        return cls(*_assemble(list(graph.numbers), writes), [result.shape[:-1] for result in results])

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        n_rows = arrays[0].shape[-1]
        inputs = np.concatenate([array.reshape(-1, n_rows) for array in arrays]) if arrays[1:] else arrays[0]
        sizes = [math.prod(shape) for shape in self.shapes]
        outputs = np.empty((sum(sizes), n_rows))
        run(
            self.code,
            self.constants,
            self.n_registers,
            np.ascontiguousarray(inputs, float).reshape(-1, n_rows),
            outputs,
        )
        results = []
        for size, shape in zip(sizes, self.shapes, strict=True):
            results.append(outputs[:size].reshape(*shape, n_rows))
            outputs = outputs[size:]
        return results


def _needed(nodes: list[_Node], writes: list[int]) -> list[int]:
    """Depth first, so that few values wait in registers."""
    order: dict[int, None] = {}
    waiting = writes[::-1]
    while waiting:
        missing = [number for number in nodes[waiting[-1]].reads if number not in order]
        if missing:
            waiting.append(missing[0])
        else:
            order[waiting.pop()] = None
    return list(order)


def _assemble(nodes: list[_Node], writes: list[int]) -> tuple[np.ndarray, np.ndarray, int]:
    order = _needed(nodes, writes)
    last_reader = {read: number for number in order for read in nodes[number].reads}
    registers: dict[int, int] = {}
    free: list[int] = []
    n_registers = 0
    code = np.zeros((len(order), 5), np.uint32)
    for line, number in enumerate(order):
        node = nodes[number]
        if not free:
            free.append(n_registers)
            n_registers += 1
        # Its inputs are freed only afterwards, since a loop that writes what it reads is not vectorised.
        registers[number] = free[-1] if node.op == Op.WRITE else free.pop()
        code[line, : 2 + len(node.reads)] = node.op, registers[number], *(registers[read] for read in node.reads)
        if node.op in (Op.READ, Op.WRITE):
            code[line, 4] = node.p
        free += [registers[read] for read in set(node.reads) if last_reader[read] == number]
    return code, np.array([(nodes[number].p, nodes[number].q) for number in order], float), n_registers
