"""Prediction's compiled code, held to the PyTorch that training runs and to plain NumPy."""

import numpy as np
import pytest
import torch
from tables import QUICK, amounts, counts

from tailwise import CountRegressor, Regressor
from tailwise._compiled.dense import Dense
from tailwise._compiled.tracing import Program
from tailwise._encoders.table.scales import NumericScaler, Scalers
from tailwise._export.writing import Networks
from tailwise._math import xp
from tailwise.distributions._double_poisson import _solutions, _true_means


@pytest.fixture(scope="module", params=["amounts", "counts", "experts"])
def fitted(request):
    X, y = (counts if request.param == "counts" else amounts)(400)
    X = X.assign(shop=[f"s{k % 40}" for k in range(400)], years=np.linspace(0.5, 2, 400), b=X["b"].mask(y > y.mean()))
    if request.param == "experts":
        return Regressor("uvote", **QUICK).fit(X, y), X
    kind = CountRegressor if request.param == "counts" else Regressor
    return kind(exposure="years", increasing="a", **QUICK).fit(X, y), X


def test_the_compiled_network_and_pool_are_the_trained_ones(fitted):
    estimator, X = fitted
    model = estimator._model
    inputs = model.inputs(model.schema.read(X))
    tensors = {name: x.double() if x.is_floating_point() else x for name, x in xp.as_tensors(inputs).items()}
    expected = model.pooled(Networks(model)(tensors), tensors)
    np.testing.assert_allclose(model.raw(inputs), expected, rtol=2e-5, atol=2e-5)


def test_a_row_gets_the_same_digits_alone_and_among_others(fitted):
    estimator, X = fitted
    together = estimator.predict_quantiles(X, [0.05, 0.999])
    for rows in ([0], [399], [7, 3, 200], list(range(399, -1, -1))):
        np.testing.assert_allclose(estimator.predict_quantiles(X.iloc[rows], [0.05, 0.999]), together[rows], rtol=1e-13)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: 3 - x / 7 + x * y - y / x,
        lambda x, y: xp.exp(x.clip(-700, 700)),
        lambda x, y: xp.expm1(x.clip(-700, 700)),
        lambda x, y: xp.log(abs(x)),
        lambda x, y: xp.log1p(abs(y)),
        lambda x, y: xp.sinh(x.clip(-600, 600)),
        lambda x, y: xp.asinh(y) + xp.sqrt(x**2),
        lambda x, y: xp.tanh(x) * xp.sign(y),
        lambda x, y: xp.softplus(x.clip(min=-600)),
        lambda x, y: 1 + xp.excess(x),
        lambda x, y: xp.where(x > y, xp.minimum(x, -y), 2.0),
        lambda x, y: xp.logsumexp(xp.stack([x, y, 0 * x + 1]), 0),
        lambda x, y: xp.softmax(xp.concat([x, xp.logaddexp(x, y)]).clip(-300, 300), 0),
    ],
)
def test_a_traced_formula_gives_what_numpy_does(formula):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 2, 777)) * 10.0 ** rng.integers(-12, 5, (2, 2, 777))
    (found,) = Program.trace(lambda x, y: [formula(x, y)], [x, y])(x, y)
    np.testing.assert_allclose(found, formula(x, y), rtol=1e-12)


def test_a_traced_formula_cannot_branch():
    with pytest.raises(TypeError, match="branch"):
        Program.trace(lambda x: [x if x > 0 else -x], [np.ones(3)])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("n_rows", [1, 8, 21])
def test_a_dense_layer_of_any_size(dtype, tolerance, n_rows):
    rng = np.random.default_rng(0)
    x, matrix, bias = (rng.normal(size=shape).astype(dtype) for shape in ((3, n_rows, 13), (3, 13, 37), (3, 1, 37)))
    sums = x.astype(float) @ matrix + bias
    layer = Dense.of(matrix, bias, dtype)
    np.testing.assert_allclose(layer(x), sums, atol=tolerance)
    np.testing.assert_allclose(layer(x, activate=True), torch.nn.functional.silu(torch.tensor(sums)), atol=tolerance)
    with pytest.raises(ValueError, match="do not fit"):
        layer(x[..., :12])


def test_scaling_with_gaps_ties_and_far_values():
    rng = np.random.default_rng(0)
    known = np.column_stack([rng.lognormal(size=2000), rng.integers(3, size=2000), np.ones(2000)])
    scales = [NumericScaler.fit(column) for column in known.T]
    x = np.vstack([known[:200], [[np.nan] * 3, [-1e30] * 3, [1e30] * 3]])
    scalers = Scalers(scales)
    for scale, values, tamed, placed in zip(scales, x.T, scalers.transform(x).T, scalers.positions(x).T, strict=True):
        filled = np.where(np.isnan(values), scale.median, values)
        expected = (np.arcsinh((filled - scale.median) / scale.width) - scale.centre) / scale.deviation
        np.testing.assert_allclose(tamed, expected, rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(placed, np.interp(filled, scale.knots, np.arange(len(scale.knots))), rtol=1e-12)


@pytest.mark.parametrize("table", [_solutions, _true_means])
def test_the_double_poissons_tables_agree_with_its_sums_inside_and_outside(table):
    rng = np.random.default_rng(0)
    log_mean, log_gamma = rng.uniform([-14, -11], [12, 4], (40_000, 2)).T.copy()
    np.testing.assert_allclose(table()(log_mean, log_gamma), table()._function(log_mean, log_gamma), rtol=0, atol=1e-7)
    assert table()._is_usable.mean() > 0.7
