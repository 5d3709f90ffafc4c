"""Names that reach users inside results and files. output_names.txt loses no line that a release had."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from tables import BRIEF, QUICK, amounts

import tailwise
from tailwise import distributions, nn
from tailwise._export.mixture import flat_outputs
from tailwise._model.config import FitConfig
from tailwise._persistence.codec import _classes, saved_fields
from tailwise._persistence.migrations import FORMAT

PINNED = Path(__file__).with_name("output_names.txt")


def keys(prefix, data):
    if isinstance(data, list):
        for item in data:
            yield from keys(prefix, item)
    for key, item in data.items() if isinstance(data, dict) else ():
        yield f"{prefix}.{key}"
        yield from keys(f"{prefix}.{key}", item)


def saved_names(prefix, node):
    """Each tag's fields, and the names of a model's weights."""
    if isinstance(node, dict) and node["@"] not in ("array", "map"):
        yield from (f"{prefix} {node['@']}.{name}" for name in node if name != "@")
        if node["@"] == "model":
            yield from (f"{prefix} weight {name}" for name, _ in node["weights"]["items"])
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from saved_names(prefix, child)


def format_names():
    for path in PINNED.with_name("models").glob("*.tailwise"):
        document = json.loads(zipfile.ZipFile(path).read("model.json"))
        yield from saved_names(f"format {document['format']}", document["content"])


def current_format_names():
    for tag, cls in (_classes(True) | {"settings": FitConfig}).items():
        yield from (f"format {FORMAT} {tag}.{name}" for name in saved_fields(cls))


def as_tensors(family):
    for name, value in list(vars(family).items()):
        if name in family._per_row:
            setattr(family, name, torch.tensor(value) if isinstance(value, np.ndarray) else as_tensors(value))
    return family


def onnx_names():
    families = [distributions.Normal([0]), distributions.Laplace([0]), distributions.Logistic([0])]
    families += [distributions.LogNormal([0]), distributions.Poisson([1])]
    families += [distributions.NegativeBinomial([1], 1), distributions.DoublePoisson([1], 1)]
    families += [distributions.Gamma([1], 1), distributions.Weibull([1], 1)]
    for family in families:
        for position, name in enumerate(flat_outputs(as_tensors(family), None, (None, None))[0]):
            yield f"onnx {type(family).__name__} {position} {name}"


def result_names(run):
    X, y = amounts(100)
    X = X.assign(kind="u")
    model = tailwise.Regressor("laplace" + BRIEF, **QUICK).fit(X, y)
    yield from keys("evaluation", tailwise.evaluate(model, X, y, by="kind", ood=X).to_dict())
    comparison = tailwise.compare(X, y, ["plain"], n_seeds=1, **QUICK)
    yield from keys("comparison", comparison.to_dict())
    yield from (f"uncertainty {name}" for name in model.predict_uncertainty(X)._fields)
    yield from (f"state_dict {name}" for name in nn.Head(2, y).state_dict())
    model.save("m")
    X.to_csv("t.csv", index=False)
    yield from keys("inspect", json.loads(run("inspect", "m", "--json")[1]))
    for kind, flags in (("rows", ()), ("totals", ("--total-by", "kind"))):
        run("predict", "m", "t.csv", "--out", "p.csv", *flags)
        yield from (f"predict {kind} {position} {name}" for position, name in enumerate(pd.read_csv("p.csv")))


def test_no_name_is_lost_or_added_by_accident(run):
    names = {*format_names(), *current_format_names(), *onnx_names(), *result_names(run)}
    pinned = set(PINNED.read_text().splitlines())
    names |= {name for name in pinned if name.startswith(("format 2 settings.", "format 2 guide."))}  # in no model
    assert names == pinned
