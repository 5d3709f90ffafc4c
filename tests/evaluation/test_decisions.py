"""The scores of the means, their total and the far quantiles."""

import json

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mean_tweedie_deviance
from tables import BRIEF, QUICK, amounts, counts, noisy_line

from tailwise import CountRegressor, Regressor, evaluate, metrics
from tailwise._evaluation.chance import total_terms
from tailwise._evaluation.result import Request, evaluate_chunks
from tailwise._evaluation.summary import summarise
from tailwise.distributions import GeneralizedPareto, Poisson


@pytest.fixture(scope="module")
def positive():
    return Regressor("log_normal", **QUICK).fit(*amounts(600))


def test_the_scores_are_of_the_means_whatever_the_point():
    X, y = counts(1200)
    X["years"] = np.random.default_rng(0).uniform(0.5, 2, 1200)
    model = CountRegressor("poisson" + BRIEF, exposure="years", **QUICK).fit(X[:300], y[:300])
    baseline = y[:300].sum() / X["years"][:300].sum() * X["years"].to_numpy()
    scores = evaluate(model, X, y, by="kind", point="mode").to_dict()
    mean = model.predict(X, point="mean")
    distribution = model.predict_dist(X)
    assert scores["deviance_power"] == 1 and "balance" not in scores["regions"]["few"]
    for part, rows in ((scores, np.ones(1200, bool)), (scores["groups"]["v"], (X["kind"] == "v").to_numpy())):
        for name in ("balance", "deviance"):
            assert part[name] == pytest.approx(getattr(metrics, name)(y[rows], mean[rows]))
        years = X["years"][rows]
        assert part["gini"] == pytest.approx(metrics.gini(y[rows] / years, mean[rows] / years, years))
        assert part["baseline_deviance"] == pytest.approx(mean_tweedie_deviance(y[rows], baseline[rows], power=1))
        for level in (0.99, 0.999):
            over = ((distribution.cdf(y) - level) / distribution.pmf(y)).clip(0, 1)[rows].sum()
            expected = {"observed": over, "expected": rows.sum() * (1 - level)}
            assert part["tail"][str(level)] == pytest.approx(expected, rel=1e-4)


def test_the_capped_moments_agree_with_scipy():
    for ours, theirs in (
        (Poisson([3.0]), stats.poisson(3)),
        (GeneralizedPareto([0.7]), stats.genpareto(0.7)),
    ):
        cap = theirs.isf(0.005)
        mean, square = (theirs.expect(lambda y, k=k: y**k, ub=cap) + cap**k * theirs.sf(cap) for k in (1, 2))
        terms = total_terms(np.array([1e9]), ours, ours.mean(), ours.var(), zero_share=0.5)
        capped = [terms[f"capped_{name}"][0] for name in ("observed", "predicted", "variance")]
        assert capped == pytest.approx([cap, mean, square - mean**2])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("last", "power"), [(1.0, 2), (0.0, 1.5), (-1.0, 0)])
def test_a_label_in_the_last_chunk_can_widen_the_deviance(positive, last, power):
    X, y = amounts(300, seed=1)
    y[-1] = last
    with positive._predictor() as predictor:
        scores = evaluate_chunks(predictor, [(X[:200], y[:200]), (X[200:], y[200:])], Request("kind")).scores
    mean = positive.predict(X, point="mean")
    rows = (X["kind"] == "u").to_numpy()
    assert scores["deviance_power"] == power
    assert scores["deviance"] == pytest.approx(mean_tweedie_deviance(y, mean, power=power))
    assert scores["groups"]["u"]["gini"] == pytest.approx(metrics.gini(y[rows], mean[rows]))
    assert scores["balance"] == pytest.approx(np.nan if last < 0 else mean.sum() / y.sum(), nan_ok=True)


def test_a_signed_target_has_no_balance():
    X, y = noisy_line(200)
    scores = evaluate(Regressor("gaussian" + BRIEF, **QUICK).fit(X, y), X, np.abs(y), by="kind").to_dict()
    assert (scores["balance"], scores["groups"]["u"]["balance"], scores["deviance_power"]) == (None, None, 0)


def test_wide_intervals_do_not_hide_a_short_total_and_tail(positive):
    X, _ = amounts(3000, seed=1)
    distribution = positive.predict_dist(X)
    rng = np.random.default_rng(0)
    narrow = distribution.ppf(rng.uniform(0.1, 0.9, 3000))
    assert "wider than they need be" in str(evaluate(positive, X, narrow))
    evaluation = evaluate(positive, X, np.where(np.arange(3000) < 24, 50 * narrow, narrow))
    findings = summarise(json.loads(json.dumps(evaluation.to_dict(), allow_nan=False)))
    short = 1 - evaluation.to_dict()["balance"]
    assert [finding.headline for finding in findings if finding.tone == "bad" and "better" not in finding.headline] == [
        f"The predicted total is {short:.0%} short.",
        "The 99.9% quantile is exceeded 8.0 times too often.",
    ]
    assert "wider than" not in str(evaluation) and "wrong shape" in str(evaluation)


def test_the_tables_fit_in_120_columns(positive):
    X, y = amounts(300, seed=1)
    evaluation = evaluate(positive, X.assign(shop=X["kind"] * 80), 1e4 * y, by="shop")
    tables, _ = str(evaluation).rsplit("\n\n", 1)
    assert max(map(len, tables.splitlines())) <= 120
    assert f"{evaluation.to_dict()['groups']['u' * 80]['gini']:.3f}" in tables.split("Means and tails by shop")[1]
