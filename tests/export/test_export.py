import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from scipy import special, stats
from tables import QUICK, counts, signal, surface

from tailwise import CountRegressor, Regressor, distributions
from tailwise._data.columns.column import Column
from tailwise._data.columns.hints import Hints
from tailwise._encoders.table.deep_forest import DeepForest
from tailwise._export.levels import OPSET, level_nodes
from tailwise._export.mixture import flat_outputs
from tailwise._export.operators import InFloat64
from tailwise._export.trees import tree_attributes
from tailwise._export.writing import bounds_of
from tailwise._math.special import incomplete_gamma
from tailwise._methods.families.calibration import ParetoTail

pytestmark = pytest.mark.skipif(torch.__version__ < "2.8", reason="export needs PyTorch 2.8")
RUN_WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = sys.modules["tailwise"] = None
import numpy as np, onnxruntime
session, given = onnxruntime.InferenceSession("m.onnx"), json.load(open("rows.json"))
feed = {own.name: np.array(given[own.name], object if "string" in own.type else float) for own in session.get_inputs()}
np.savez("found", **dict(zip([own.name for own in session.get_outputs()], session.run(None, feed))))
empty = session.run(None, {name: x[:0] for name, x in feed.items()})
assert [x.shape for x in empty] == [x[:0].shape for x in session.run(None, feed)]
print(json.loads(session.get_modelmeta().custom_metadata_map["family"]))
"""


def table(n, seed):
    X, _ = counts(n, seed)
    rng = np.random.default_rng(seed)
    return X.assign(
        b=X["b"].mask(rng.random(n) < 0.1) + 1e9,
        mean=rng.random(n) < 0.5,
        day=pd.Timestamp("1998-12-01") + pd.to_timedelta(rng.integers(24 * 1200, size=n), "h"),
        shop=[f"s{k}" for k in rng.integers(50 + 5 * seed, size=n)],
        years=rng.uniform(0.1, 2, n),
    )


def summed_cdf(log_mu, log_gamma, at):
    """The Double Poisson's cdf by a direct sum, in logs, because mu itself can underflow."""
    k = np.arange(1.0 + min(40_000, 200 + 12 * np.exp(np.maximum(log_mu, -log_gamma).max())))[:, None, None]
    k_log_k = special.xlogy(k, k)
    log_kernel = k_log_k - k - special.gammaln(k + 1) + np.exp(log_gamma) * (k + k * log_mu - k_log_k)
    return (special.softmax(log_kernel, axis=0) * (k <= at)).sum(0)


def rebuilt_cdf(found, family, at):
    """From the outputs, by name, as docs/scale.md describes them."""
    if family == "DoublePoisson":
        below = summed_cdf(found["log_mu"], found["log_gamma"], at)
    elif family == "JohnsonSU":
        below = stats.norm.cdf(np.arcsinh(at / found["unit"]), found["loc"], found["scale"])
    else:
        names = {"Gamma": ["concentration", "scale"], "NegativeBinomial": ["mu", "dispersion"]}.get(
            family, ["loc", "scale"]
        )
        cdf = getattr(distributions, family)(*(found[name] for name in names)).cdf
        low, high = (cdf(found[name]) if name in found else end for name, end in (("low", 0), ("high", 1)))
        below = ((cdf(at) - low) / np.maximum(high - low, 1e-300)).clip(0, 1)
    total = found["zero"] * (at[:, 0] >= 0) + (found["weights"] * below).sum(1)
    if "spike_values" in found:
        total += (found["spike_weights"] * (found["spike_values"] <= at)).sum(1)
    if "tail_index" in found:
        a = found["tail_index"]
        total += (found["tail_weights"] * stats.betanbinom.cdf(at // 1, 1, a, found["tail_mean"] * (a - 1))).sum(1)
    for side, sign, share in (("tail", 1, stats.genpareto.cdf), ("left_tail", -1, stats.genpareto.sf)):
        if f"{side}_xi" in found:
            parameters = (found[f"{side}_{name}"] for name in ("xi", "loc", "scale"))
            total += (found[f"{side}_weights"] * share(sign * at, *parameters)).sum(1)
    return total


EXTRA_OUTPUTS = {"cost": ["high", "tail_xi", "spike_values"], "signed": ["low", "left_tail_xi"]}
EXTRA_OUTPUTS |= {"heaped": ["spike_values", "tail_index"], "long": ["high", "tail_xi"]}
LABELS = {
    "amount": lambda mean, rng: 1e5 * mean * rng.lognormal(0, 0.3, len(mean)),
    "rating": lambda mean, rng: rng.normal(mean, 0.5).round() / 2,
    "cost": lambda mean, rng: rng.choice(
        [0, 2.5, *rng.lognormal(size=999)], len(mean), p=[0.4, 0.1] + [0.5 / 999] * 999
    ),
    "long": lambda mean, rng: mean * rng.pareto(2.5, len(mean)),
    "many": lambda mean, rng: rng.poisson(3 * mean),
    "signed": lambda mean, rng: mean + rng.standard_t(2.5, len(mean)) / 4,
    "heaped": lambda mean, rng: np.where(
        rng.random(len(mean)) < 0.2, 10, rng.poisson(9 * mean * rng.pareto(2, len(mean)))
    ),
}


def fitted(method, label, X, **settings):
    kind = CountRegressor if label in ("heaped", "many") else Regressor
    if method.endswith("monotone"):
        X = X.assign(kind=pd.Categorical(X["kind"], ["w", "v", "u"], ordered=True))
        settings |= {"increasing": [name for name in ("a", "kind") if name in X], "decreasing": "b"}
    model = kind(method, exposure="years" if label == "cost" else None, **QUICK | settings)
    model.fit(X, LABELS[label](np.exp(signal(table(len(X), 0))), np.random.default_rng(0)))
    if label == "signed" and "tails" in method:  # so few rows need not bear out a tail on each side
        tails = [ParetoTail(sign, 0.05, 0.3, [0.0, 0.0], [[-2.0, 0.1, 0.1], [-1.0, 0.2, 0.2]]) for sign in (1, -1)]
        model._model = replace(model._model, spread=replace(model._model.spread, tails=tails))
    return model


@pytest.fixture
def untraced(monkeypatch):
    """The graph's outputs, from the tensors that tracing would meet."""

    def outputs_of(model, frame):
        output = model.output(model.schema.read(frame))
        log_exposure = None if output.log_exposure is None else torch.tensor(output.log_exposure)
        output = replace(output, raw=torch.tensor(output.raw), log_exposure=log_exposure)
        with monkeypatch.context() as patch, InFloat64():
            patch.setattr("torch.compiler.is_compiling", lambda: True)
            outputs, family = flat_outputs(output.unlimited, model.recipe.family.grid(model.target), bounds_of(model))
        return {name: x.numpy() for name, x in outputs.items()}, family

    return outputs_of


def assert_is_the_distribution(found, family, expected, label, method):
    np.testing.assert_allclose(found["mean"], expected.mean(), rtol=1e-4)
    np.testing.assert_allclose(found["variance"], expected.var(), rtol=1e-4)
    assert set(found) >= set(EXTRA_OUTPUTS.get(label, ())) or "auto" in method
    for at in expected.ppf([[0.002], [0.7], [0.998]]) + 1e-7 if label != "rating" else ():
        np.testing.assert_allclose(rebuilt_cdf(found, family, at[:, None]), expected.cdf(at), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "label"),
    [
        ("uvote", "amount"),
        ("auto", "signed"),
        ("auto+monotone", "cost"),
        ("log_normal+mixture+tails+spikes+zero_inflated+monotone", "cost"),
        ("log_normal+mixture+tails+spikes+zero_inflated+trees", "cost"),
        ("logistic+tails", "signed"),
        ("double_poisson+mixture+tails+spikes+trees", "heaped"),
        ("gaussian+tails+linear", "signed"),
        ("gamma+tails+linear", "long"),
        ("negative_binomial+tails+linear", "many"),
        ("double_poisson+tails+linear(link=identity)", "many"),
    ],
)
def test_what_is_traced_gives_what_python_does(untraced, method, label):
    """Tracing is slow, so ensembles of mixtures run here untraced, and each kind of part is traced once below."""
    estimator, fresh = fitted(method, label, table(700, 0)), table(300, 1)
    model = estimator._model
    found, family = untraced(model, fresh)
    assert_is_the_distribution(found, family, estimator.predict_dist(fresh), label, method)


@pytest.mark.parametrize(
    ("method", "label", "columns", "n_members"),
    [
        pytest.param("auto+monotone", "rating", slice(None), 1, marks=pytest.mark.slow),
        ("gaussian+linear", "amount", ["a", "b", "kind"], 2),
        ("log_normal+tails+spikes+zero_inflated", "cost", ["a", "years"], 1),
        pytest.param("auto", "many", ["a"], 2, marks=pytest.mark.slow),
    ],
)
def test_the_graph_gives_what_python_does(run, tmp_path, monkeypatch, method, label, columns, n_members):
    # Newton's steps are all alike and slow to trace, so the graph takes one.
    monkeypatch.setattr(distributions.DoublePoisson._with_mean.__func__, "__defaults__", (1,))
    model = fitted(method, label, table(700, 0).loc[:, columns], n_members=n_members)
    model.save("m")
    assert run("export", "m", "--out", "m.onnx")[0] == 0
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()

    assert "MatMul" not in {node.op_type for node in onnx.load("m.onnx").graph.node}  # older runtimes cannot open it

    fresh = table(300, 1)
    fresh.loc[::2, "kind"] = fresh["kind"].str.upper() + "  "
    raw = fresh.assign(day=(fresh["day"] - pd.Timestamp(0)) / pd.Timedelta(days=1), input_mean=fresh["mean"])
    (tmp_path / "rows.json").write_text(json.dumps(raw.to_dict("list")))
    family = subprocess.check_output([sys.executable, "-c", RUN_WITHOUT_TORCH], text=True).strip()
    assert_is_the_distribution(np.load("found.npz"), family, model.predict_dist(fresh), label, method)


@pytest.mark.slow
def test_the_graph_has_the_experts(run):
    model, fresh = Regressor(n_members=2, random_state=0).fit(*surface(300)), surface(200, 1)[0]
    model.save("m")
    assert model._model.pool.has_experts and run("export", "m", "--out", "m.onnx")[0] == 0
    feed = {name: column.to_numpy(object if name == "kind" else float) for name, column in fresh.items()}
    mean, variance = onnxruntime.InferenceSession("m.onnx").run(["mean", "variance"], feed)
    np.testing.assert_allclose(mean, model.predict(fresh), rtol=1e-4)
    np.testing.assert_allclose(variance, model.predict_dist(fresh).var(), rtol=1e-3)


def session_of(nodes, source, target):
    make = onnx.helper
    ends = ([make.make_tensor_value_info(name, kind, None)] for name, kind in (("x", source), ("y", target)))
    opsets = [make.make_opsetid("", OPSET), make.make_opsetid("ai.onnx.ml", 3)]
    model = make.make_model(make.make_graph(nodes, "part", *ends), opset_imports=opsets, ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString())


def test_a_deep_forest_is_the_mean_of_its_trees():
    forest = DeepForest(
        feature=np.array([0, 0, 1, 0, 0, 1, 0, 0], np.uint8),
        value=np.array([0.5, 1, -0.25, 2, 4, 0, 8, 16], np.float32),
        skip=np.array([2, 0, 2, 0, 0, 2, 0, 0], np.uint16),
        roots=np.array([[0], [5]]),
    )
    node = onnx.helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", **tree_attributes(forest, onnx)
    )
    x = np.array([[0.5, 0], [1, -0.25], [1, 0], [1, 1]])
    (found,) = session_of([node], onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT).run(None, {"x": x})
    assert found[:, 0].tolist() == forest.predict(x).mean(1).tolist() == [4.5, 5, 6, 10]


def test_the_traced_gamma_cdf_agrees_with_scipy(monkeypatch):
    shape = np.array([[0.02], [0.3], [1], [7], [1e3], [1e6]])
    levels = np.array([0, 1e-3, 0.5, 0.9, 0.9999, 1])
    x = special.gammaincinv(shape, levels)
    monkeypatch.setattr("torch.compiler.is_compiling", lambda: True)
    with InFloat64():
        found = incomplete_gamma(torch.tensor(shape), torch.tensor(x), upper=False)
    np.testing.assert_allclose(found, np.broadcast_to(levels, x.shape), atol=2e-5)


def test_the_graph_reads_levels_as_python_does():
    levels = ["NY", "New York", "York New", "", "007", "12", "Zürich", "mg", "Mg", "a b b a", "b a a b", "_"]
    cells = [*levels, "NY  ", " ny", "nY", "new\u00a0 YORK\t", "NewYork", "New", "New York York", " ", "7", "12.0"]
    cells += ["ZÜRICH", "Zu\u0308rich", "Mg ", "MG", "NY.", ".", "\uff2e\uff39", "012", "温度", "a b a b", "x " * 30]
    session = session_of(level_nodes(onnx, levels, "x", "y"), onnx.TensorProto.STRING, onnx.TensorProto.INT64)
    for some in (cells, [""]):
        expected = Column("x", "category", levels).read(pd.Series(some), Hints()) % (len(levels) + 1)
        np.testing.assert_array_equal(session.run(None, {"x": np.array(some, object)})[0], expected)


def limited(method, label, bounds, **settings):
    X = table(400, 0)[["a", "b"]].assign(n=np.random.default_rng(0).integers(1, 300, 400))
    mean = np.exp(signal(table(400, 0)))
    if label == "successes":
        y = np.random.default_rng(0).binomial(X["n"], mean / (1 + mean))
        return CountRegressor(method, trials="n", **QUICK | settings).fit(X, y), X[:60]
    y = LABELS[label](mean, np.random.default_rng(0)).clip(*bounds)
    return (CountRegressor if label == "many" else Regressor)(method, bounds=bounds, **QUICK | settings).fit(X, y), X[
        :60
    ]


@pytest.mark.parametrize(
    ("method", "label", "bounds"),
    [
        ("auto", "long", (0, 2)),
        ("auto", "signed", (0.5, None)),
        ("auto", "rating", (0, 1.5)),
        ("auto", "many", (2, 9)),
        ("auto", "successes", None),
        ("gamma", "long", (None, 2)),
        ("weibull", "long", (0.1, 2)),
        ("logistic+tails", "signed", (0.5, None)),
        ("negative_binomial", "many", (0, 1000)),
        ("gaussian", "many", (0, None)),
        ("binomial", "successes", None),
    ],
)
def test_bounds_and_trials_are_in_the_moments(untraced, method, label, bounds):
    estimator, fresh = limited(method, label, bounds, n_members=2)
    found = untraced(estimator._model, fresh)[0]
    expected = estimator.predict_dist(fresh)
    np.testing.assert_allclose(found["mean"], expected.mean(), rtol=1e-4)
    np.testing.assert_allclose(found["variance"], expected.var(), rtol=3e-4)


@pytest.mark.parametrize(
    ("method", "label", "bounds"),
    [
        ("beta_binomial", "successes", None),
        pytest.param("auto", "successes", None, marks=pytest.mark.slow),
        pytest.param("auto", "many", (2, 9), marks=pytest.mark.slow),
        pytest.param("auto", "rating", (0, 1.5), marks=pytest.mark.slow),
        ("log_normal", "long", (0, 2)),
    ],
)
@pytest.mark.slow
def test_the_graph_takes_bounds_and_trials(run, method, label, bounds):
    estimator, fresh = limited(method, label, bounds, n_members=1)
    estimator.save("m")
    assert run("export", "m", "--out", "m.onnx")[0] == 0
    session = onnxruntime.InferenceSession("m.onnx")
    values = session.run(None, {own.name: fresh[own.name].to_numpy(float) for own in session.get_inputs()})
    found = dict(zip([own.name for own in session.get_outputs()], values, strict=True))
    expected = estimator.predict_dist(fresh)
    np.testing.assert_allclose(found["mean"], expected.mean(), rtol=1e-4)
    np.testing.assert_allclose(found["variance"], expected.var(), rtol=3e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["clipped_to"]) == list(bounds or (0, None))
    if method == "beta_binomial":
        at = expected.median()
        below = stats.betabinom.cdf(at[:, None], found["trials"], found["alpha"], found["beta"])
        np.testing.assert_allclose((found["weights"] * below).sum(1), expected.cdf(at), atol=1e-4)


def test_what_cannot_be_exported_is_named(run, tmp_path):
    X, y = counts(40)
    Regressor(effort="low").fit(X[["a"]] * 0, y).save("m")
    status, _, error = run("export", "m", "--out", "m.onnx")
    assert status == 2 and "no column" in error and not (tmp_path / "m.onnx").exists()
