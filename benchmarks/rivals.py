"""The peers, untuned. Each stops early on a fifth of the rows, and gives 99 quantiles or one point for each row."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import nbinom, norm

from benchmarks.common import DataSet
from tailwise._data.columns.schema import Schema

LEVELS = np.arange(1, 100) / 100
_GRID = np.r_[1, 5:100:5, 99] / 100


def label_bins(train: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's place among 30 equal bins of the training range, and each bin's number of training rows."""
    sizes, edges = np.histogram(train, 30)
    return edges[1:-1].searchsorted(y, side="right"), sizes


def typed(data: DataSet) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Numbers and pandas categories, with a date as its day, weekday and hour. Exposure is a column like any other."""
    schema, rows = Schema.infer(data.X, True, None, [], [], Path())
    frames = []
    for values in (rows.values, schema.read(data.X_test).values):
        columns = {}
        for place, column in enumerate(schema.used):
            own = values[column.name]
            columns[f"c{place}"] = (
                pd.Categorical(own + 1, range(len(column.levels) + 1)) if column.kind == "category" else own
            )
            if column.kind == "date":
                columns |= {f"weekday{place}": (own // 1 + 3) % 7, f"hour{place}": own % 1 * 24}
        frames.append(pd.DataFrame(columns))
    return frames[0], frames[1]


def validation_rows(y: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(y)) < len(y) // 5


def _interpolated(quantiles: np.ndarray) -> np.ndarray:
    return np.apply_along_axis(lambda row: np.interp(LEVELS, _GRID, np.sort(row)), 1, quantiles)


def catboost(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, threads: int) -> np.ndarray:
    from catboost import CatBoostRegressor

    held, options = validation_rows(y), {"thread_count": threads, "verbose": 0, "allow_writing_files": False}
    model = CatBoostRegressor(
        loss_function=f"MultiQuantile:alpha={','.join(map(str, _GRID))}", learning_rate=0.1, **options
    )
    model.fit(
        X[~held], y[~held], list(X.select_dtypes("category")), eval_set=(X[held], y[held]), early_stopping_rounds=50
    )
    return _interpolated(model.predict(X_test, thread_count=threads))


def realmlp(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, threads: int) -> np.ndarray:
    from pytabkit import RealMLP_TD_Regressor

    pinball, middles = f"multi_pinball({','.join(map(str, _GRID))})", X.median(numeric_only=True)
    model = RealMLP_TD_Regressor(train_metric_name=pinball, val_metric_name=pinball, n_threads=threads, random_state=0)
    return _interpolated(model.fit(X.fillna(middles), y).predict(X_test.fillna(middles)))


def ngboost(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, threads: int) -> np.ndarray:
    from ngboost import NGBRegressor

    held, (x, x_test) = (
        validation_rows(y),
        (frame.astype(float).fillna(X.astype(float).median()).to_numpy() for frame in (X, X_test)),
    )
    model = NGBRegressor(
        n_estimators=1000, learning_rate=0.03, early_stopping_rounds=None, verbose=False, random_state=0
    )
    model.fit(x[~held], y[~held], x[held], y[held], early_stopping_rounds=30)
    found = model.pred_dist(x_test, model.best_val_loss_itr + 1).params
    return norm(found["loc"], found["scale"]).ppf(LEVELS[:, None]).T


def pinball_crps(y: np.ndarray, quantiles: np.ndarray) -> float:
    gap = y[:, None] - quantiles
    return float(2 * (gap * (LEVELS - (gap < 0))).mean())


def lightgbmlss(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, threads: int) -> np.ndarray:
    """The best of three stabilisations on the validation rows. Integer labels are counts."""
    import lightgbm
    from lightgbmlss.distributions import Gaussian, NegativeBinomial
    from lightgbmlss.model import LightGBMLSS

    held = validation_rows(y)
    is_count = y.dtype.kind == "i"
    shift, unit = (0, 1) if is_count else (y.mean(), y.std())
    options = {"learning_rate": 0.05, "num_threads": threads, "verbose": -1}

    def fit(stabilisation: str, link: str) -> Callable[[pd.DataFrame], np.ndarray]:
        if is_count:
            model = LightGBMLSS(NegativeBinomial.NegativeBinomial(stabilisation, link))
        else:  # it diverges unless it starts at the standard Gaussian and takes bounded steps
            model = LightGBMLSS(Gaussian.Gaussian(stabilisation, link))
            model.start_values = np.zeros(2)
            options.update(max_delta_step=1.0, lambda_l2=5.0)
        train, valid = (lightgbm.Dataset(X[rows], (y[rows] - shift) / unit) for rows in (~held, held))
        stopping = lightgbm.early_stopping(30, verbose=False)
        model.train(dict(options), train, 1000, valid_sets=[valid], callbacks=[stopping])

        def predict(rows: pd.DataFrame) -> np.ndarray:
            first, second = np.hsplit(model.predict(rows, "parameters").to_numpy(float), 2)
            family = nbinom(first, 1 - second) if is_count else norm(shift + unit * first, unit * second)
            return np.nan_to_num(family.ppf(LEVELS))

        return predict

    settings = [("None", "relu" if is_count else "exp"), ("MAD", "exp"), ("MAD" if is_count else "L2", "softplus")]
    return min((fit(*one) for one in settings), key=lambda predict: pinball_crps(y[held], predict(X[held])))(X_test)


def _lightgbm(power: float) -> Callable[..., np.ndarray]:
    def run(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, threads: int) -> np.ndarray:
        import lightgbm

        held, (place, sizes) = validation_rows(y), label_bins(y, y)
        weight = sizes[place] ** -power / np.mean(sizes[place] ** -power)
        train, valid = (lightgbm.Dataset(X[rows], y[rows], weight=weight[rows]) for rows in (~held, held))
        options = {"objective": "l1", "learning_rate": 0.05, "num_threads": threads, "verbose": -1}
        return lightgbm.train(
            options, train, 2000, [valid], callbacks=[lightgbm.early_stopping(50, verbose=False)]
        ).predict(X_test)

    return run


RIVALS = {
    "catboost": catboost,
    "realmlp": realmlp,
    "ngboost": ngboost,
    "lightgbmlss": lightgbmlss,
    "lightgbm": _lightgbm(0.0),
    "lightgbm_sqinv": _lightgbm(0.5),
}
