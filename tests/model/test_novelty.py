import numpy as np
import pandas as pd
import pytest
from tables import QUICK

from tailwise import Regressor, evaluate, metrics
from tailwise._model.novelty import Novelty, TailRank, too_many_strange


def related_columns(n, seed):
    rng = np.random.default_rng(seed)
    size = rng.lognormal(size=(n, 1))
    X = pd.DataFrame(size ** [1, 2, 0.5, -1] * rng.lognormal(0, 0.1, (n, 4)), columns=list("abcd"))
    return X.assign(noise=rng.normal(size=n)), np.log(size[:, 0]) + rng.normal(0, 0.3, n)


@pytest.fixture(scope="module")
def model():
    return Regressor(**QUICK).fit(*related_columns(4000, 0))


def test_about_one_ordinary_row_in_twenty_looks_strange(model):
    scores = model.ood_score(related_columns(5000, 1)[0])
    assert scores.min() >= 0 and scores.max() <= 1
    assert (scores > 0.95).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("name", ["a", "noise"])
def test_a_column_far_out_of_range_is_found(model, name):
    X, _ = related_columns(500, 1)
    far = X.assign(**{name: X[name] + 3 * np.ptp(X[name])})
    assert metrics.auroc(model.ood_score(X), model.ood_score(far)) > 0.99


def test_shuffled_columns_are_found(model):
    X, y = related_columns(500, 1)
    shuffled = X.apply(np.random.default_rng(0).permutation)
    found = evaluate(model, X, y, ood=shuffled).to_dict()["ood"]
    assert found["ood_score"]["auroc"] > 0.95
    variances = [model.predict_uncertainty(rows).total for rows in (X, shuffled)]
    assert found["variance"] == pytest.approx(
        {f.__name__: f(*variances) for f in (metrics.auroc, metrics.aupr, metrics.fpr80)}
    )


def test_chance_alone_raises_no_alarm():
    assert not any(too_many_strange(*counts) for counts in [(1, 1), (2, 5), (70, 1000), (9000, 100_000)])
    assert all(too_many_strange(*counts) for counts in [(4, 4), (150, 1000)])


def test_columns_that_repeat_each_other_leave_no_rounding_error_to_rank():
    rng = np.random.default_rng(0)
    known, held_out, new = rng.normal(size=(3, 500, 5)) @ rng.normal(size=(5, 40))
    others = np.zeros(500), np.ones(500)
    novelty = Novelty.fit(known, (held_out, *others), rng)
    scores = novelty.score(new, *others)
    np.testing.assert_allclose(novelty.score(new + 1e-13 * rng.normal(size=new.shape), *others), scores, atol=1e-8)
    assert novelty.score(new + 0.1 * rng.normal(size=new.shape), *others).mean() > 0.95


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rounding", [0, 1e-9, 1e-7])
def test_noise_in_the_last_digits_moves_no_score_of_a_repeated_row(seed, rounding):
    rng = np.random.default_rng(seed)
    distinct = rng.normal(size=(25, 3)), rng.exponential(size=25) * (rng.random(25) < 0.3), rng.lognormal(size=25)

    def repeated(noise):
        return tuple(x.repeat(8, 0) * (1 + noise * rng.uniform(-1, 1, (200, *x.shape[1:]))) for x in distinct)

    novelty = Novelty.fit(rng.normal(size=(500, 3)), repeated(rounding), rng)
    scores = novelty.score(*repeated(0))
    assert np.ptp(scores) > 0.8
    np.testing.assert_allclose(novelty.score(*repeated(1e-6)), scores, atol=1e-3)


def test_a_sign_that_barely_varies_does_not_magnify_rounding_errors():
    reference = 1e-3 + 1e-4 * np.random.default_rng(0).random(500)
    rank = TailRank.fit(reference, 0.15)
    assert np.abs(rank(reference + 1e-5) - rank(reference)).max() < 0.01
    assert rank(np.array([0.5])) > 10
