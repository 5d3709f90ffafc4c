import numpy as np
import pytest
from scipy import stats

from tailwise._data.observations import Observations
from tailwise._data.target.histogram import Histogram
from tailwise._model.rare_focus import FocusRule, focused_median
from tailwise.distributions import Normal

RNG = np.random.default_rng(0)
X = RNG.normal(size=40_000)
Y = X + RNG.normal(size=len(X))
HISTOGRAM = Histogram.fit(Y)


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_it_is_the_weighted_median_by_direct_sums(power):
    grid = np.linspace(-12, 12, 48_001)
    inside = (grid >= Y.min()) & (grid <= Y.max())
    weights = np.where(inside, FocusRule().weights(HISTOGRAM.counts, power)[HISTOGRAM.bin(grid)], 1)
    sums = (stats.norm.pdf(grid, X[:20, None]) * weights).cumsum(1)
    expected = grid[(sums >= sums[:, -1:] / 2).argmax(1)]
    np.testing.assert_allclose(focused_median(Normal(X[:20], 1), HISTOGRAM, FocusRule(), power), expected, atol=2e-3)


def test_at_one_cost_overall_the_step_gains_more_on_rare_rows_than_a_slope():
    rare = HISTOGRAM.regions()[HISTOGRAM.bin(Y)] == "few"

    def errors(rule, power):
        error = np.abs(Y - focused_median(Normal(X, 1), HISTOGRAM, rule, power))
        return error.mean(), error[rare].mean()

    overall, on_rare = errors(FocusRule(), 0.5)
    assert on_rare < 0.98 * np.interp(overall, *np.transpose([errors(FocusRule(0, 1, 1), p) for p in (0.4, 0.5, 0.6)]))


def test_values_between_heaps_are_not_rare():
    counts = np.where(np.arange(100) % 5, 20.0, 600) * np.where(np.arange(100) < 80, 1, 0.1)
    weights = FocusRule().weights(counts, 0.5)
    assert weights[10:70].max() < 1.5 and weights[86:].min() > 3


@pytest.mark.parametrize(("factor", "step"), [(1, 100), (3, 18.5), (9, 5.8)])
def test_the_step_falls_as_the_rare_rows_error_grows(factor, step):
    """With 5% of the rows rare, the overall error over theirs is 0.05 + 0.95 / factor."""
    errors = np.where(HISTOGRAM.regions()[HISTOGRAM.bin(Y)] == "few", factor, 1)
    rule = FocusRule.fit(Normal(Y + errors, 1), Observations.of(Y), HISTOGRAM)
    assert rule.step == pytest.approx(step, rel=0.12)
