"""Small generated tables, and settings that make a fit quick."""

from dataclasses import replace

import numpy as np
import pandas as pd

QUICK = {"effort": "low", "n_members": 2, "random_state": 0}
BRIEF = "+training(epochs=2)"


def features(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"a": rng.uniform(-1, 1, n), "b": rng.normal(size=n), "kind": rng.choice(["u", "v", "w"], n)})


def signal(X):
    return (np.sin(2 * X["a"]) + 0.5 * (X["kind"] == "u")).to_numpy()


def counts(n, seed=0):
    X = features(n, seed)
    return X, np.random.default_rng([seed, 1]).poisson(np.exp(1.5 + signal(X)))


def amounts(n, seed=0):
    """Positive, with a long right tail."""
    X = features(n, seed)
    return X, np.exp(signal(X) + 0.25 * np.random.default_rng([seed, 1]).normal(size=n))


def noisy_line(n, seed=0):
    """Column b drives only the spread."""
    X = features(n, seed)
    noise = np.where(X["b"] > 0, 1.0, 0.25) * np.random.default_rng([seed, 1]).normal(size=n)
    return X, 3 * X["a"].to_numpy() + noise


def surface(n, seed=0):
    """Smooth, with little noise, so that trees fit it poorly and `auto` keeps its experts."""
    rng = np.random.default_rng([seed, 2])
    X = features(n, seed).assign(c=rng.normal(size=n), d=rng.normal(size=n))
    return X, (20 + 6 * np.sin(X["a"] + X["c"] - X["d"]) + 2 * X["b"] * X["c"]).to_numpy() + 0.1 * rng.normal(size=n)


def configured(estimator, **changes):
    """The estimator, with fields of its FitConfig that no parameter sets. An unknown field is an error."""
    config = replace(estimator._config(), **changes)
    estimator._config = lambda: config
    return estimator
