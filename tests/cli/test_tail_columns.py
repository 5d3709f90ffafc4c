"""`predict --exceed`, `--layer` and `--shortfall`."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from tables import BRIEF, QUICK, counts

import tailwise
from tailwise._cli.asked import _layer_mean
from tailwise.distributions import GeneralizedPareto, Normal

PREDICT = ("predict", "m", "t.csv", "--out", "p.csv")


def test_the_columns_for_rows_and_for_totals(run):
    X, y = counts(100)
    model = tailwise.CountRegressor("poisson" + BRIEF, **QUICK).fit(X, y)
    model.save("m")
    X.to_csv("t.csv", index=False)
    assert run(*PREDICT, "--exceed", "5,7.5", "--layer", "3,9", "--shortfall", 0.9, "--quantiles", 0.9)[0] == 0
    rows = pd.read_csv("p.csv")
    assert list(rows)[-5:] == ["q0.9", "exceed5", "exceed7.5", "layer", "shortfall"]
    values = np.arange(200)
    masses = model.predict_dist(X).pmf(values[:, None])
    np.testing.assert_allclose(rows[["exceed5", "exceed7.5"]].T, [masses[6:].sum(0), masses[8:].sum(0)])
    np.testing.assert_allclose(rows["layer"], (values.clip(3, 9) - 3) @ masses)
    np.testing.assert_allclose(rows["shortfall"], values @ (masses.cumsum(0) - 0.9).clip(0, masses) / 0.1)

    flags = ("--total-by", "kind", "--exceed", "0,1e6", "--layer", "10,", "--shortfall", 0.95)
    assert run(*PREDICT, *flags)[0] == 0
    totals = pd.read_csv("p.csv")
    np.testing.assert_allclose(totals[["exceed0", "exceed1000000"]], [[1, 0]] * 3, atol=1e-9)
    np.testing.assert_allclose(totals["layer"], totals["mean"] - 10, rtol=0.02)
    assert totals["shortfall"].between(totals["upper"], 1.3 * totals["upper"]).all()


@pytest.mark.filterwarnings("error")
def test_a_layer_far_out_or_with_no_mean():
    for ours, theirs, low, high in [
        (Normal([0], 1), stats.norm(), 10, 11),
        (GeneralizedPareto([1.5]), stats.genpareto(1.5), 5, 50),
    ]:
        np.testing.assert_allclose(_layer_mean(ours, low, high), integrate.quad(theirs.sf, low, high)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("flag", "values"),
    [
        ("--exceed", ["many", "1,nan", "inf", ","]),
        ("--layer", ["5", "9,3", "3,3", ",5", "1,2,3", "nan,", "1,nan", "a,b", ""]),
        ("--shortfall", ["0", "1", "99.5", "nan"]),
    ],
)
def test_bad_values_are_refused_before_the_model_is_opened(run, flag, values):
    for value in values:
        status, _, error = run(*PREDICT, flag, value)
        assert status == 2 and f"{flag} must" in error
