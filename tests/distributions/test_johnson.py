"""Johnson's SU distribution, against SciPy's."""

import numpy as np
import pytest
from scipy import optimize, stats

from tailwise.distributions._johnson import JohnsonSU


@pytest.mark.parametrize(("mu", "sigma", "unit"), [(0, 0.01, 300), (0.05, 0.002, 1e4), (3, 1.2, 0.5), (-1.5, 0.6, 7)])
def test_it_is_scipys(mu, sigma, unit):
    found = JohnsonSU._of(*(np.array([[x]], float) for x in (mu, sigma, unit)))[0]
    expected = stats.johnsonsu(-mu / sigma, 1 / sigma, scale=unit)
    levels = np.array([1e-9, 0.01, 0.4, 0.9, 0.9999])
    y = expected.ppf(levels)
    for name, at in (("ppf", levels), ("isf", levels), ("cdf", y), ("sf", y)):
        np.testing.assert_allclose(getattr(found, name)(at), getattr(expected, name)(at), rtol=1e-8)
    np.testing.assert_allclose(found.logpdf(y), expected.logpdf(y), rtol=1e-8)
    assert [found.mean(), found.var()] == pytest.approx(expected.stats(), rel=1e-7, abs=1e-12)
    z = np.linspace(-12, 12, 400_001)
    values, masses = unit * np.sinh(mu + sigma * z), stats.norm.pdf(z) * (z[1] - z[0])
    for limit in y[1:]:
        assert found.expected_excess(limit) == pytest.approx((values - limit).clip(0) @ masses, rel=1e-5)
    peak = optimize.minimize_scalar(lambda x: -expected.logpdf(x), bounds=y[[0, 3]], options={"xatol": 1e-9})
    assert found.mode() == pytest.approx(peak.x, abs=1e-4 * expected.std())
