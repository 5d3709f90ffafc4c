"""The pictures of means and tails, and a report on infinite variances."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tables import BRIEF, QUICK, amounts

import tailwise
from tailwise import plots
from tailwise._methods.families.amounts import LogNormal
from tailwise._model.output import EnsembleOutput, Uncertainty
from tailwise.distributions import GeneralizedPareto

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def model():
    return tailwise.Regressor("log_normal" + BRIEF, **QUICK).fit(*amounts(300))


def test_lift_and_tail_show_the_values_that_they_name(model):
    X, y = amounts(1000, seed=1)
    y = 2 * y
    evaluation = tailwise.evaluate(model, X, y, point="median")
    mean = model.predict(X, point="mean")
    tenths = pd.DataFrame({"predicted": mean, "observed": y}).groupby(pd.qcut(mean, 10, labels=False)).mean()
    predicted, observed = plots.lift(evaluation).axes[0].lines
    for line in (predicted, observed):
        np.testing.assert_allclose(line.get_xydata(), np.column_stack([range(1, 11), tenths[line.get_label()]]))
    axes = plots.tail(evaluation).axes[0]
    shares, expected = axes.lines[0].get_data()
    np.testing.assert_allclose(expected[[0, -1]], [500, 1])
    over = (y > model.predict_dist(X).isf(shares[:, None])).sum(1)
    np.testing.assert_allclose(axes.lines[1].get_ydata(), over, atol=2)
    band = axes.collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 0.5, 1]) == set(stats.binom.interval(0.95, 1000, 0.5))
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")


def test_lift_keeps_equal_predictions_together(model):
    X, y = amounts(100, seed=1)
    evaluation = tailwise.evaluate(model, X.iloc[[0] * 100], np.sort(y))
    evaluation._result.sample["mean"] = 1.0
    assert plots.lift(evaluation).axes[0].lines[1].get_ydata() == pytest.approx([y.mean()])


@pytest.mark.parametrize("share", [0.5, 1])
def test_infinite_variances_are_ordinary(model, share, monkeypatch, tmp_path):
    X, y = amounts(200, seed=1)
    least = np.quantile(model.predict(X), 1 - share) if share < 1 else 0

    def pareto(self, raw, log_exposure, target, spread):
        size = self.location(raw, log_exposure, target)[:, None]
        return GeneralizedPareto._of(np.where(size > least, 0.7, 0.2), size / 2, 0 * size)

    monkeypatch.setattr(LogNormal, "distribution", pareto)
    infinite = np.isinf(model.predict_uncertainty(X).total)
    evaluation = tailwise.evaluate(model, X, y, by="kind", ood=X[infinite])
    scores = evaluation.to_dict()
    assert scores["uce_sd"] is None and scores["uce"] > 0 and scores["capped_total"]["z"] != 0
    assert scores["ood"]["variance"]["auroc"] == pytest.approx(1 - infinite.mean() / 2)
    for plot in (plots.dispersion, plots.uncertainty):
        (marks,) = (line for line in plot(evaluation).axes[0].lines if line.get_label() == "infinite")
        assert len(marks.get_xdata()) == infinite.sum()
    if share == 1:
        evaluation.report(tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text(encoding="utf-8")
        assert f"Balance <b>{scores['balance']:#.3g}</b>" in page and "The far tail" in page


def test_an_infinite_deviation_takes_the_top_colour_of_a_map(monkeypatch):
    images = np.random.default_rng(0).integers(1, 255, (3, 16, 16, 3), np.uint8)
    depths = images[..., 0] / 100
    saved = Path(__file__).parents[1] / "models"
    model = tailwise.load(saved / "1-dense.tailwise", encoder=str(saved / "encoders" / "vit"))
    evaluation = tailwise.evaluate(model, images, depths)
    variances = np.resize([1, 4, np.inf, np.inf], 256)
    monkeypatch.setattr(EnsembleOutput, "uncertainty", Uncertainty(variances, np.zeros(256), variances))
    (drawn,) = plots.maps(evaluation).axes[3].images
    assert drawn.get_clim() == (0, 2) and drawn.get_array()[0, :4].tolist() == [1, 2, 2, 2]
