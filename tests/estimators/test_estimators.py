import re
import subprocess
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import safetensors.numpy
import torch
from sklearn.exceptions import NotFittedError
from tables import BRIEF, QUICK, counts, noisy_line

from tailwise import CountRegressor, InputError, Regressor, load
from tailwise.distributions import DoublePoisson, Mixture


@pytest.fixture(scope="module", params=[(Regressor, noisy_line), (CountRegressor, counts)])
def fitted(request):
    kind, table = request.param
    return kind(**QUICK).fit(*table(400)), table(9, seed=1)[0]


def answers(model, X):
    parts = [model.predict(X), model.predict(X, rare_focus=0.5), model.ood_score(X), *model.predict_uncertainty(X)]
    return np.column_stack([*parts, model.predict_interval(X)])


def test_a_row_does_not_depend_on_its_neighbours(fitted):
    model, X = fitted
    together = answers(model, X)
    np.testing.assert_allclose(np.vstack([answers(model, X[k : k + 1]) for k in range(9)]), together, rtol=1e-7)
    np.testing.assert_allclose(answers(model, X[::-1])[::-1], together, rtol=1e-7)


def test_columns_are_found_by_name(fitted):
    model, X = fitted
    for other in (
        X.iloc[:, ::-1],
        X.assign(extra="x"),
        X.rename(columns={"kind": " Kind"}),
        pl.from_pandas(X),
        pa.table(X),
    ):
        np.testing.assert_array_equal(model.predict(other), model.predict(X))
    with pytest.raises(InputError, match="no column 'b'"):
        model.predict(X.drop(columns="b"))


def test_new_levels_and_new_gaps_give_finite_answers(fitted):
    model, X = fitted
    assert np.isfinite(answers(model, X.assign(kind="never seen", a=np.nan, b=1e30))).all()


def test_threads_share_a_loaded_model(fitted, tmp_path):
    model, X = fitted
    model.save(tmp_path / "m")
    loaded, before = load(tmp_path / "m").set_params(n_threads=2), torch.get_num_threads()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda k: answers(loaded, X[k % 9 :][:1]), range(36)))
    np.testing.assert_allclose(np.vstack(found), np.tile(answers(model, X), (4, 1)), rtol=1e-7)
    assert torch.get_num_threads() == before


def test_a_table_as_it_comes():
    rng, n = np.random.default_rng(0), 6000
    shop, day = rng.integers(1500, size=n), pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    X = pd.DataFrame(
        {
            "shop": [f"s{k}" for k in shop],
            "day": day,
            "open": pd.array(rng.choice([True, False, None], n), "boolean"),
            "size": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "country": rng.choice(["NA", "None", "FR"], n),
            "blank": np.nan,
        }
    )
    effects = [
        rng.normal(size=1500)[shop],
        day.day_of_week > 4,
        X["open"].fillna(False),
        X["size"].isna(),
        X["country"] == "NA",
    ]
    effects = np.array(effects, float)
    y = effects.sum(0) + 0.1 * rng.normal(size=n)
    found = Regressor(n_members=2, random_state=0).fit(X[:5000], y[:5000]).predict(X[5000:])
    slopes = np.linalg.lstsq(np.column_stack([*effects[:, 5000:], np.ones(1000)]), found)[0]
    assert (slopes[:5] > 0.65).all()


def test_given_validation_rows_are_the_ones_used():
    X, y = noisy_line(500)
    other, truth = noisy_line(400, seed=1)
    usual, noisier = (
        Regressor(**QUICK).fit(X, y, validation_data=(other, labels))
        for labels in (truth, truth + 3 * np.random.default_rng(0).normal(size=400))
    )
    assert noisier.predict_dist(X).std().mean() > 2.5 * usual.predict_dist(X).std().mean()


def test_groups_keep_intervals_honest_on_new_groups():
    def table(seed, n):
        rng, group = np.random.default_rng(seed), np.repeat(np.arange(n), 10)
        return rng.normal(size=(n, 3))[group], rng.normal(size=n)[group] + 0.1 * rng.normal(size=10 * n), group

    (X, y, group), (fresh, truth, _) = table(0, 150), table(1, 2000)
    low, high = Regressor(**QUICK).fit(X, y, groups=group).predict_interval(fresh).T
    assert ((truth >= low) & (truth <= high)).mean() > 0.83


def test_one_member_has_no_epistemic_variance():
    X, y = noisy_line(100)
    alone, five = (Regressor("gaussian" + BRIEF, n_members=n).fit(X, y).predict_uncertainty(X) for n in (1, 5))
    assert not alone.epistemic.any() and five.epistemic.all()


def test_a_model_holds_no_training_rows(tmp_path):
    def numbers_in_the_file(n):
        X, y = noisy_line(n)
        Regressor("auto+training(epochs=0.2)", effort="low", random_state=0).fit(X, y).save(tmp_path / "m")
        with zipfile.ZipFile(tmp_path / "m") as archive:
            arrays = safetensors.numpy.load(archive.read("arrays.safetensors")).values()
            written = re.findall(r"-?\d+\.\d+(?:e-?\d+)?", archive.read("model.json").decode())
        numbers = np.concatenate([np.array(written, float), *(array.ravel() for array in arrays)]).astype(np.float32)
        return numbers, [np.isin(np.float32(values), numbers) for values in (X["a"], X["b"], y)]

    few, _ = numbers_in_the_file(6000)
    many, is_kept = numbers_in_the_file(30_000)
    assert len(many) < len(few) + 10_000
    assert all(0 < kept.sum() < 1500 for kept in is_kept)  # quantiles, and up to 255 thresholds in each of five folds
    assert not np.all(is_kept, axis=0).any()


def test_a_million_rows_and_one_huge_mean_take_bounded_memory():
    mu = np.append(np.full(1_000_000, 0.5), 1e7)
    distribution = Mixture([DoublePoisson(mu, 2.0), DoublePoisson(1.001 * mu, 2.0)])
    tracemalloc.start()
    median = distribution.median()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert median[-1] == pytest.approx(1.0005e7, rel=1e-4)
    assert 8 * len(mu) <= peak < 64 * len(mu)


def test_progress_goes_to_stderr_when_asked_for(capsys):
    X, y = noisy_line(60)
    Regressor("auto" + BRIEF).fit(X, y)
    assert capsys.readouterr() == ("", "")
    Regressor("auto" + BRIEF, verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert not out and "Training" in err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_members": 0}, "n_members"),
        ({"effort": "hihg"}, "Did you mean 'high'"),
        ({"bounds": (5, 1)}, "low under high"),
        ({"bounds": (0, None)}, "at least 0"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"n_threads": 0}, "threads"),
        ({"random_state": -1}, "seed"),
        ({"exposure": "years"}, "no column 'years'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        Regressor(**settings).fit(*noisy_line(30))


def test_bad_questions(fitted):
    model, X = fitted
    for ask, message in [
        (lambda: model.predict_interval(X, 90), "between 0 and 1"),
        (lambda: model.predict_quantiles(X, [5]), "between 0 and 1"),
        (lambda: model.predict(X, point="avg"), "no point 'avg'"),
        (lambda: model.predict(X, rare_focus=2), "from 0 to 1"),
        (lambda: model.predict(X[:0]), "empty"),
    ]:
        with pytest.raises(InputError, match=message):
            ask()
    with pytest.raises(NotFittedError):
        Regressor().predict_dist(X)


def test_prediction_imports_no_part_of_training():
    model = Path(__file__).parents[1] / "models" / "1-l1.tailwise"
    code = f"import sys, tailwise; tailwise.load({str(model)!r}).predict([[0, 0, 'u']]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "tailwise._model.predictor" in modules and "tailwise._training" not in modules
