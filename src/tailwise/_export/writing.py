"""Tracing a model from raw columns to its mixture, and writing the graph."""

import json
import logging
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tailwise._data.target.stats import Bounds
from tailwise._encoders.base import Inputs
from tailwise._encoders.table.encoder import TableEncoder
from tailwise._export import features
from tailwise._export.levels import OPSET, level_nodes
from tailwise._export.mixture import flat_outputs
from tailwise._export.operators import InFloat64
from tailwise._export.trees import tree_attributes
from tailwise._methods.part import Recipe
from tailwise._model.experts import RECIPE, Experts, joined
from tailwise._model.fitted import Model
from tailwise._model.network import Head, Network, shift_of
from tailwise._model.output import EnsembleOutput
from tailwise._utils import InputError, ProgressCallback, replacing, require

_TYPES = {"category": "string", "date": "float64 days since 1970", "time": "float64 hours"}


class _Graph(torch.nn.Module):
    def __init__(self, model: Model, encoder: TableEncoder, names: list[str], note: Callable[..., None]) -> None:
        """`note` is told the family and the outputs' names, which tracing would lose."""
        super().__init__()
        self._model = model
        self._encoder = encoder
        self._names = names
        self.network = Networks(model)
        self._note = note

    def forward(self, columns: list[Tensor]) -> list[Tensor]:
        model = self._model
        values = dict(zip(self._names, columns, strict=True))
        numbers = [name for name, x in values.items() if name in self._encoder.numbers and x.is_floating_point()]
        with InFloat64():
            finite = {name: torch.where(values[name].abs() < math.inf, values[name], math.nan) for name in numbers}
            ops = features.TracedOps(columns[0].shape[0])
            inputs = self._encoder.compute(values | finite, ops)
            inputs |= {} if model.pool is None else model.pool.inputs(values | finite, ops)
            raw = model.pooled(self.network(inputs), inputs)
            exposure = values.get(model.schema.exposure or "")
            log_exposure = None if exposure is None else (exposure / (model.target.exposure_unit or 1.0)).log()
            output = EnsembleOutput(raw, log_exposure, model.recipe, model.target, model.spread)
            outputs, family = flat_outputs(output.unlimited, model.recipe.family.grid(model.target), bounds_of(model))
        self._note(family=family, outputs=list(outputs))
        return list(outputs.values())


def bounds_of(model: Model) -> Bounds:
    """On the grid, if there is one. A count is never negative, whatever its family."""
    low, high = model.target.bounds
    low = max(low or 0, 0) if model.target.kind == "count" else low
    if (grid := model.recipe.family.grid(model.target)) is not None:
        low = None if low is None else float(grid.value(np.ceil(grid.index(np.array(low)))))
        high = None if high is None else float(grid.value(np.floor(grid.index(np.array(high)))))
    return low, high


class Networks(torch.nn.Module):
    """A model's network and any experts, in float64."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.main = _network(model, model, model.recipe)
        self.experts = None if model.experts is None else _network(model, model.experts, RECIPE)

    def forward(self, inputs: Inputs) -> Tensor:
        raw = self.main(inputs)
        return raw if self.experts is None else joined(raw, self.experts(inputs))


def _network(model: Model, trained: Model | Experts, recipe: Recipe) -> Network:
    embeddings = [encoder.embedding(model.n_members, training=False) for encoder in model.encoders]
    generator = torch.Generator()
    head = Head(model.n_members, trained.architecture, recipe, generator)
    network = Network(embeddings, trained.architecture, head, generator, shift_of(model.encoders, head))
    network.load_state_dict({name: torch.tensor(array) for name, array in trained.weights.items()})
    return network.double().requires_grad_(False)


def _refuse_what_cannot_go(model: Model) -> None:
    if media := [column for column in model.schema.used if column.sources]:
        raise InputError(f"only table models can be exported, and column {media[0].name!r} is read as {media[0].kind}.")
    if not model.schema.used:
        raise InputError("this model uses no column, so there is nothing to export.")
    if model.spread.tails and model.method.startswith("weibull"):
        raise InputError(
            f"method {model.short_method!r} cannot be exported with its tails. Use gamma, or leave them out."
        )


def write_onnx(model: Model, path: Path, on_progress: ProgressCallback) -> str:
    """It gives a description of the graph's inputs and outputs."""
    _refuse_what_cannot_go(model)
    if torch.__version__ < "2.8":
        raise InputError(f"export needs PyTorch 2.8 or later, but this is {torch.__version__}. Upgrade it.")
    onnx, optimizer = (require(name, "onnx", "export") for name in ("onnx", "onnxscript.optimizer"))
    (encoder,) = model.encoders
    columns = {column.name: column for column in model.schema.used}
    assert isinstance(encoder, TableEncoder)
    names = [*columns, *filter(None, [model.schema.exposure])]
    categories = [name for name in columns if columns[name].kind == "category"]
    examples = [torch.zeros(3).long() if name in categories else torch.ones(3).double() for name in names]
    about = dict[str, Any]()
    shapes = [{0: torch.export.Dim.DYNAMIC}] * len(names)
    before = logging.root.manager.disable
    on_progress("Tracing the model, which can take a minute or two", 0)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            graph = _Graph(model, encoder, names, about.update).eval()
            # The optimiser's rewriting rules are slow, and the runtime has its own.
            options: dict[str, Any] = {"opset_version": OPSET, "optimize": False, "verbose": False}
            program = torch.onnx.export(graph, (examples,), dynamo=True, dynamic_shapes=(shapes,), **options)
            assert program is not None
            optimizer.fold_constants(program.model, onnx_shape_inference=True)
            optimizer.remove_unused_nodes(program.model)
    finally:
        logging.disable(before)
    proto = program.model_proto
    levels = {name: columns[name].levels if name in categories else None for name in names}
    _finish(proto, onnx, encoder, levels, about["outputs"])
    grid = model.recipe.family.grid(model.target)
    facts: dict[str, Any] = {
        "target": model.target_name,
        "family": about["family"],
        "rounded_to": grid and [grid.origin, grid.step],
    }
    facts["clipped_to"] = bounds_of(model)
    onnx.helper.set_model_props(proto, {name: json.dumps(fact) for name, fact in facts.items()})
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())

    def described(name: str) -> str:
        kind = columns[name].kind if name in columns else "number"
        zone = f", on the clock of {columns[name].zone}" if kind == "date" and columns[name].zone else ""
        return f"{name} ({_TYPES.get(kind, 'float64')}{zone})"

    lines = [
        f"Inputs: {', '.join(map(described, names))}",
        f"Outputs, of a mixture of {about['family']}: {', '.join(about['outputs'])}",
    ]
    return "\n".join(lines if model.conformal is None else [*lines, "The conformal intervals are not in the graph."])


def _keep_products_apart(graph: Any, helper: Any) -> None:
    """ONNX Runtime fuses a MatMul with its neighbours into an operator that, before 1.25, it lacks in float64."""
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in (*graph.input, *graph.value_info)}
    ranks |= {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and all(map(ranks.get, node.input)):
            left, right = (ranks[name] for name in node.input)
            rows = "abcdi"[6 - left :]
            columns = "abcd"[6 - right :] + "jk"[:right]
            batch = max(rows[:-1], columns[:-2], key=len)
            node.op_type = "Einsum"
            equation = f"{rows}j,{columns}->{batch}{rows[-1:]}{'k' * (right > 1)}"
            node.attribute.append(helper.make_attribute("equation", equation))


def _with_a_row(onnx: Any, source: str, target: str, filler: np.ndarray) -> list[Any]:
    """An input as it is or, if it has no rows, one row of `filler`. Several operators fail on an empty tensor."""
    make = onnx.helper.make_node
    constants = {"0": np.zeros(1, np.int64), "1": np.ones(1, np.int64), "filler": filler}
    return [
        *(make("Constant", [], [f"{target}/{k}"], value=onnx.numpy_helper.from_array(x)) for k, x in constants.items()),
        make("Shape", [source], [f"{target}/rows"]),
        make("Max", [f"{target}/rows", f"{target}/1"], [f"{target}/end"]),
        make("Concat", [source, f"{target}/filler"], [f"{target}/longer"], axis=0),
        make("Slice", [f"{target}/longer", f"{target}/0", f"{target}/end"], [target]),
    ]


def _finish(
    proto: Any, onnx: Any, encoder: TableEncoder, inputs: dict[str, list[str] | None], outputs: list[str]
) -> None:
    """Give the graph its trees, its users' names, and a way to read levels."""
    graph = onnx.compose.add_prefix_graph(proto.graph, "tailwise/", inplace=True)
    helper = onnx.helper
    _keep_products_apart(graph, helper)
    forests: list[Any] = [*encoder.forests, *filter(None, [encoder.deep_forest])]
    for node in graph.node:
        del node.metadata_props[:]  # they hold paths of the machine that exported it
        if node.op_type == features.TREES.partition("::")[2]:
            forest = forests[node.attribute.pop().i]
            node.attribute.extend(helper.make_attribute(*item) for item in tree_attributes(forest, onnx).items())
    nodes = []
    for given, (name, levels) in zip(graph.input, inputs.items(), strict=True):
        public = f"input_{name}" if name in outputs else name
        filled = given.name if levels is None else f"{given.name}/text"
        nodes += _with_a_row(onnx, public, filled, np.ones(1) if levels is None else np.array([""], object))
        nodes += [] if levels is None else level_nodes(onnx, levels, filled, given.name)
        dtype = onnx.TensorProto.DOUBLE if levels is None else onnx.TensorProto.STRING
        given.CopyFrom(helper.make_tensor_value_info(public, dtype, ["rows"]))
    nodes += graph.node
    for given, name in zip(graph.output, outputs, strict=True):
        nodes.append(helper.make_node("Slice", [given.name, f"{filled}/0", f"{filled}/rows"], [name]))
        given.name = name
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:], graph.value_info[:], graph.metadata_props[:]
    graph.node.extend(copies)
    if not any(opset.domain == "ai.onnx.ml" for opset in proto.opset_import):
        proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
