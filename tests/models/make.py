"""Add the models that this folder lacks for the current format, each with its answers. None is ever rewritten."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from pictures import clouds, squares, texts
from tables import amounts, counts

from tailwise import CountRegressor, Regressor
from tailwise._saving.archive import FORMAT

FOLDER = Path(__file__).parent


def rich(X):
    k = np.arange(len(X))
    days = (pd.Timestamp("2024-01-01") + pd.to_timedelta(k * 37 % 400, "D")).strftime("%Y-%m-%d")
    return X.assign(years=0.5 + k % 4, shop=[f"s{own % 40}" for own in k], day=days, b=X["b"].mask(k % 9 == 0))


def cases():
    (X, y), (Z, z), (words, stars) = counts(200), amounts(200), texts(40)
    yield "count", CountRegressor(exposure="years"), rich(X), y
    yield "continuous", Regressor(bounds=(0, None)), rich(Z), z
    yield "uvote", Regressor("uvote"), Z, z
    yield "images", CountRegressor("ddpn+media(size=28)", image=0), *squares(24)
    yield "text", Regressor(text="text"), words, stars
    points, stretch = clouds(24)
    yield "points", Regressor(points=0), np.array([own[:10] for own in points]), stretch


def as_given(kept):
    return kept["array"] if "array" in kept else pd.read_json(io.StringIO(str(kept["table"])), convert_dates=False)


def answers(model, X):
    points = [model.predict(X), model.predict(X, point="mean"), model.predict_uncertainty(X).total, model.ood_score(X)]
    return np.column_stack([*points, model.predict_interval(X), model.predict_quantiles(X, [0.1, 0.5, 0.9])])


if __name__ == "__main__":
    for name, model, X, y in cases():
        if not (path := FOLDER / f"{FORMAT}-{name}.tailwise").exists():
            method = f"{model.method}+training(width=8,epochs=12)"
            model.set_params(method=method, n_members=2, random_state=0, n_threads=1).fit(X, y)
            (model.calibrate(X, y, by="kind") if name == "continuous" else model).save(path)
            rows = {"table": X[:8].to_json()} if isinstance(X, pd.DataFrame) else {"array": X[:8]}
            np.savez_compressed(path.with_suffix(".npz"), answers=answers(model, as_given(rows)), **rows)
