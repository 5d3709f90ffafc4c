"""What a statistician would fit to a small table. Each peer gives the test rows' means and their 99 quantiles."""

import numpy as np
import pandas as pd
from scipy import optimize, stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import PoissonRegressor, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from benchmarks import rivals
from benchmarks.common import DataSet
from benchmarks.rivals import LEVELS, pinball_crps

Prediction = tuple[np.ndarray, np.ndarray]
_FOLDS = KFold(5, shuffle=True, random_state=0)


def _design(data: DataSet) -> np.ndarray:
    """Training rows, then test rows, with one-hot categories and the training median for a missing number."""
    rows = pd.get_dummies(pd.concat([data.X, data.X_test])).astype(float)
    return rows.fillna(rows[: len(data.y)].median().fillna(0)).to_numpy()


def _with_logs(design: np.ndarray, n_train: int) -> np.ndarray:
    """A right-skewed column that is never negative becomes log(x + its least positive value)."""
    design = design.copy()
    for column in design.T:
        seen = column[:n_train]
        if seen.min() >= 0 and seen.max() > 1 and seen.std() > 0 and stats.skew(seen) > 1:
            column[:] = np.log(np.abs(column) + seen[seen > 0].min())
    return design


def _standardised(design: np.ndarray, n_train: int) -> list[np.ndarray]:
    return np.split(StandardScaler().fit(design[:n_train]).transform(design), [n_train])


def _negative_binomial(data: DataSet) -> Prediction:
    """A Poisson ridge for the rate, and the dispersion that is likeliest for its out-of-fold means."""
    n = len(data.y)
    x, x_test = _standardised(_with_logs(_design(data), n), n)
    exposure, exposure_test = (
        rows[data.exposure].to_numpy(float) if data.exposure else np.ones(len(rows)) for rows in (data.X, data.X_test)
    )
    rate = data.y / exposure
    penalties = {"alpha": data.y.sum() / exposure.sum() * np.logspace(-3, 0, 4)}
    search = GridSearchCV(
        PoissonRegressor(solver="newton-cholesky"), penalties, scoring="neg_mean_poisson_deviance", cv=_FOLDS
    )
    model = search.fit(x, rate, sample_weight=exposure).best_estimator_
    out_of_fold = exposure * cross_val_predict(model, x, rate, cv=_FOLDS, params={"sample_weight": exposure})

    def family(mean: np.ndarray, log_size: float) -> stats.rv_discrete:
        size = np.exp(log_size)
        return stats.nbinom(size, size / (size + mean))

    best = optimize.minimize_scalar(lambda value: -family(out_of_fold, value).logpmf(data.y).sum(), bounds=(-4, 9))
    mean = exposure_test * model.predict(x_test)
    return mean, family(mean[:, None], best.x).ppf(LEVELS)


def _least_squares(data: DataSet, in_logs: bool) -> tuple[float, Prediction]:
    """A ridge on y or on log y, with its out-of-fold residuals as the noise. Its out-of-fold CRPS comes first."""
    n = len(data.y)
    x, x_test = _standardised(_with_logs(_design(data), n) if in_logs else _design(data), n)
    z = np.log(data.y) if in_logs else data.y
    inverse = np.exp if in_logs else np.asarray
    model = RidgeCV(np.logspace(-3, 4, 15)).fit(x, z)
    out_of_fold = cross_val_predict(model, x, z, cv=_FOLDS)
    residuals = z - out_of_fold
    noise = np.quantile(residuals, LEVELS)
    location = model.predict(x_test)
    prediction = inverse(np.add.outer(location, residuals)).mean(axis=1), inverse(np.add.outer(location, noise))
    return pinball_crps(data.y, inverse(np.add.outer(out_of_fold, noise))), prediction


def glm(data: DataSet) -> Prediction:
    if data.kind == "count":
        return _negative_binomial(data)
    fits = [_least_squares(data, in_logs) for in_logs in ((False, True) if data.y.min() > 0 else (False,))]
    return min(fits, key=lambda fit: fit[0])[1]


def forest(data: DataSet) -> Prediction:
    """Meinshausen's quantile regression forest: a training row weighs by the leaves that it shares with a test row."""
    x, x_test = np.split(_design(data), [len(data.y)])
    order = data.y.argsort()
    labels = data.y[order]
    model = RandomForestRegressor(150, min_samples_leaf=5, max_features=0.5, random_state=0).fit(x[order], labels)
    weights = np.zeros((len(x_test), len(labels)))
    for tree in model.estimators_:
        same_leaf = np.equal.outer(tree.apply(x_test), tree.apply(x[order]))
        weights += same_leaf / same_leaf.sum(axis=1, keepdims=True)
    weights /= len(model.estimators_)
    return weights @ labels, np.array([labels[row.searchsorted(LEVELS)] for row in weights.cumsum(axis=1)])


def catboost(data: DataSet) -> Prediction:
    """One fit with the squared error for the mean, and one with MultiQuantile."""
    from catboost import CatBoostRegressor

    rows = pd.concat([data.X, data.X_test], ignore_index=True)
    categories = list(rows.select_dtypes(exclude="number"))
    for name in categories:
        rows[name] = pd.Categorical([str(value) for value in rows[name].astype(object).fillna("none")])
    X, X_test = rows[: len(data.y)], rows[len(data.y) :]
    valid = rivals.validation_rows(data.y)
    model = CatBoostRegressor(learning_rate=0.05, thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(X[~valid], data.y[~valid], categories, eval_set=(X[valid], data.y[valid]), early_stopping_rounds=50)
    return model.predict(X_test), rivals.catboost(X, data.y, X_test, threads=1)


def predictions(data: DataSet) -> dict[str, Prediction]:
    """The three peers, their average, and the training labels' own distribution. Counts' quantiles are rounded."""
    least = 0 if data.y.min() >= 0 else None
    found = {peer.__name__: [part.clip(least) for part in peer(data)] for peer in (glm, forest, catboost)}
    found["blend"] = [sum(parts) / len(parts) for parts in zip(*found.values(), strict=True)]
    each_row = np.ones(len(data.y_test))
    found["constant"] = [each_row * data.y.mean(), np.outer(each_row, np.quantile(data.y, LEVELS))]
    return {
        name: (mean, quantiles.round() if data.kind == "count" else quantiles)
        for name, (mean, quantiles) in found.items()
    }
