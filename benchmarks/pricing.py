"""`Compound` on the bemtpl tables: beside a GLM and burning cost, on simulated books, and at scale."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import tailwise
from benchmarks.common import DataSet, show, timed
from tailwise import Compound, CountRegressor, Regressor, metrics

NEEDS_DATA = True
_RATE = 0.14  # claims a year, in the simulated books
_TOTAL = """
import sys, pandas, tailwise
tailwise.load(sys.argv[1]).predict_total(pandas.read_parquet(sys.argv[2]), limit=50_000)
"""


def typed(X: pd.DataFrame) -> pd.DataFrame:
    numbers = X.apply(pd.to_numeric, errors="coerce")
    return X.assign(**{name: numbers[name].astype(float) for name in X if numbers[name].notna().all()})


def glm_premiums(frequency: DataSet, severity: DataSet, X: pd.DataFrame) -> np.ndarray:
    """With a line and a square for each number."""
    tables = [typed(one) for one in (frequency.X, severity.X, X)]
    columns = pd.get_dummies(pd.concat(tables, keys=range(3)).drop(columns="expo"), drop_first=True, dtype=float)
    columns = (columns - columns.mean()) / columns.std()
    design = sm.add_constant(columns.join(columns.loc[:, columns.nunique() > 2].add_suffix("²") ** 2))
    counts = sm.GLM(frequency.y, design.loc[0].to_numpy(), sm.families.Poisson(), exposure=tables[0]["expo"]).fit()
    sizes = sm.GLM(severity.y, design.loc[1].to_numpy(), sm.families.Gamma(sm.families.links.Log())).fit()
    new = design.loc[2].to_numpy()
    return np.asarray(counts.predict(new, exposure=tables[2]["expo"]) * sizes.predict(new))


def premiums(cost: Compound, sets: list[DataSet]) -> pd.DataFrame:
    frequency, severity, premium = sets
    X, y = premium.X_test, premium.y_test
    years = typed(X)["expo"].to_numpy()
    means = {
        "Compound": cost.predict(X),
        "a model of each policy's cost": premium.model().fit(premium.X, premium.y).predict(X),
        "Poisson and gamma GLM": glm_premiums(frequency, severity, X),
        "burning cost": years * premium.y.sum() / typed(premium.X)["expo"].sum(),
    }
    scores = {
        name: {
            "deviance": metrics.deviance(y, mean, 1.5),
            "Gini": metrics.gini(y / years, np.float32(mean / years), years),
            "balance": metrics.balance(y, mean),
        }
        for name, mean in means.items()
    }
    return pd.DataFrame(scores).T


def layers(cost: Compound, sets: list[DataSet]) -> pd.DataFrame:
    """For each claim. Burning cost is the training claims' own."""
    severity = sets[1]
    sizes = cost.severity.predict_dist(severity.X_test)
    found = {}
    for low, high in ((0, 2000), (2000, 10_000), (10_000, 50_000), (50_000, np.inf)):
        own = [(claims - low).clip(0, high - low).mean() for claims in (severity.y, severity.y_test)]
        found[f"{low:,} to {high:,}"] = [np.diff(sizes.limited_mean([[low], [high]]).mean(1))[0], *own]
    return pd.DataFrame(found, ["model", "burning cost", "test claims"]).T


def simulated(claims: np.ndarray, years: np.ndarray, seed: int) -> tuple[pd.DataFrame, Compound, Regressor]:
    """A book whose claims are drawn from real ones, and both kinds of model of it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"noise": rng.normal(size=len(years)), "years": years})
    owners = np.repeat(np.arange(len(X)), rng.poisson(_RATE * years))
    sizes = rng.choice(claims, len(owners))
    frequency = CountRegressor(exposure="years", random_state=seed).fit(X, np.bincount(owners, minlength=len(X)))
    severity = Regressor(random_state=seed).fit(X[["noise"]].iloc[owners], sizes, groups=owners)
    whole = Regressor(exposure="years", random_state=seed).fit(X, np.bincount(owners, sizes, len(X)))
    return X, Compound(frequency, severity), whole


def true_quantiles(claims: np.ndarray, years: float, levels: list[float]) -> np.ndarray:
    rng = np.random.default_rng(0)
    counts = rng.poisson(_RATE * years, 40_000)
    return np.quantile(np.bincount(np.repeat(np.arange(len(counts)), counts), rng.choice(claims, counts.sum())), levels)


def books(claims: np.ndarray, n_seeds: int) -> pd.DataFrame:
    found = []
    for seed in range(n_seeds):
        X, *models = simulated(claims, np.ones(14_000), seed)
        totals = [model.predict_total(X[:6000]).ppf(0.995) for model in models]
        X, *models = simulated(claims, np.random.default_rng(seed).uniform(1, 200, 1000), seed)
        fleets = [model.predict_quantiles(X[:20].assign(years=150), [0.05, 0.995]).mean(0) for model in models]
        found.append(np.column_stack([totals, fleets]))
    truths = np.r_[true_quantiles(claims, 6000, [0.995]), true_quantiles(claims, 150, [0.05, 0.995])]
    ratios = np.array(found) / truths
    cells = [[f"{np.median(x):.2f} ({x.min():.2f} to {x.max():.2f})" for x in own] for own in ratios.transpose(1, 2, 0)]
    asked = ["6,000 policies, 99.5%", "a fleet, 5%", "a fleet, 99.5%"]
    return pd.DataFrame(cells, ["Compound", "a model of each policy's cost"], asked)


def at_scale(cost: Compound, X: pd.DataFrame) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder) / name) for name in ("m", "t.parquet")]
        cost.save(paths[0])
        typed(X).sample(1_000_000, replace=True, random_state=0).to_parquet(paths[1])
        subprocess.run([sys.executable, "-c", _TOTAL, *paths], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    found = {
        "the total of a million policies, with a limit": [used.ru_utime + used.ru_stime, used.ru_maxrss / 1024],
        "intervals for 1,000 policies": [timed(lambda: cost.predict_interval(X[:1000]))[0], np.nan],
    }
    return pd.DataFrame(found, ["CPU, s", "peak, MB"]).T


def run(arguments: argparse.Namespace) -> None:
    sets = [DataSet.read(arguments.data / f"bemtpl_{name}") for name in ("frequency", "severity", "premium")]
    cost = tailwise.Compound(*(data.model().fit(data.X, data.y) for data in sets[:2]))
    parts = {
        "premiums": lambda: show("Premiums of the test policies", premiums(cost, sets)),
        "layers": lambda: show("Layers", layers(cost, sets), 1),
        "scale": lambda: show("Scale", at_scale(cost, sets[2].X_test), 1),
        "books": lambda: show("Quantiles over the true ones", books(np.r_[sets[1].y, sets[1].y_test], arguments.seeds)),
    }
    for name in arguments.only or parts:
        parts[name]()
