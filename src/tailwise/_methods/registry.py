"""Every part, by the name that a method calls it. A line here also enrols it in tests/methods/test_every_method.py."""

from tailwise._methods import settings
from tailwise._methods.families import (
    amounts,
    balanced_mse,
    counts,
    gaussian,
    laplace,
    logistic,
    mixture,
    point,
    spikes,
    tails,
    zeros,
)
from tailwise._methods.part import Part
from tailwise._methods.rebalancing import fds, heads, ranksim, rrt, uvote, weights

PARTS: dict[str, type[Part]] = {
    "l1": point.L1,
    "l2": point.L2,
    "bmc": balanced_mse.BatchBalancedMSE,
    "gai": balanced_mse.MixtureBalancedMSE,
    "laplace": laplace.Laplace,
    "logistic": logistic.Logistic,
    "gaussian": gaussian.Gaussian,
    "beta_gaussian": gaussian.BetaGaussian,
    "faithful_gaussian": gaussian.FaithfulGaussian,
    "natural_gaussian": gaussian.NaturalGaussian,
    "log_normal": amounts.LogNormal,
    "poisson": counts.Poisson,
    "negative_binomial": counts.NegativeBinomial,
    "double_poisson": counts.DoublePoisson,
    "ddpn": counts.DDPN,
    "mixture": mixture.Mix,
    "tails": tails.Tails,
    "spikes": spikes.Spikes,
    "zero_inflated": zeros.InflateZeros,
    "inv": weights.Inverse,
    "sqinv": weights.SquareRootInverse,
    "denseweight": weights.DenseWeight,
    "lds": weights.LDS,
    "fds": fds.FDS,
    "ranksim": ranksim.RankSim,
    "rrt": rrt.RRT,
    "heads": heads.Heads,
    "uvote": uvote.UVOTE,
    "trees": settings.Trees,
    "uncalibrated": settings.Uncalibrated,
    "training": settings.Training,
    "media": settings.Media,
}
