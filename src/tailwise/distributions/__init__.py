"""Predictive distributions, one for each row, with NumPy in and out and SciPy's method names."""

from tailwise.distributions._base import Distribution
from tailwise.distributions._beta_binomial import BetaBinomial
from tailwise.distributions._binomial import Binomial
from tailwise.distributions._clipped import Clipped
from tailwise.distributions._double_poisson import DoublePoisson
from tailwise.distributions._empirical import Empirical
from tailwise.distributions._gamma import Gamma
from tailwise.distributions._generalized_pareto import GeneralizedPareto
from tailwise.distributions._location_scale import Laplace, Logistic, Normal
from tailwise.distributions._log_normal import LogNormal
from tailwise.distributions._mixture import Mixture
from tailwise.distributions._poisson import NegativeBinomial, Poisson
from tailwise.distributions._rounded import Rounded
from tailwise.distributions._weibull import Weibull
from tailwise.distributions._zero_inflated import ZeroInflated

__all__ = [
    "BetaBinomial",
    "Binomial",
    "Clipped",
    "Distribution",
    "DoublePoisson",
    "Empirical",
    "Gamma",
    "GeneralizedPareto",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Mixture",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Rounded",
    "Weibull",
    "ZeroInflated",
]
