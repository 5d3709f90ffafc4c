import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from series import long
from tables import BRIEF, QUICK, counts, noisy_line

import tailwise
from tailwise import plots
from tailwise._evaluation.accumulator import SAMPLE_SIZE
from tailwise._evaluation.importance import permutation_importance
from tailwise._evaluation.summary import summarise
from tailwise._forecasting import training

HOSTILE = '<script>document.title="run"</script><b id="x">$\\frac{$ 日本\x07'


@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def line():
    return tailwise.Regressor(random_state=0).fit(*noisy_line(1500))


def opened(browser, path, width):
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.goto(path.as_uri())
    assert not trouble
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_the_report_in_a_browser(browser, tmp_path):
    X, y = counts(500)
    X = X.rename(columns={"kind": HOSTILE}).replace({"u": HOSTILE})
    model = tailwise.CountRegressor("uvote+ddpn", **QUICK).fit(X, X.assign(**{f"y {HOSTILE}": y})[f"y {HOSTILE}"])
    tailwise.evaluate(model, X, y, by=HOSTILE, ood=X.assign(a=9)).report(tmp_path / "r.html")
    for width in (1280, 360):
        page = opened(browser, tmp_path / "r.html", width)
        assert page.locator("figure h3").all_inner_texts()[:2] == [
            "Predictions and their intervals",
            "Common and rare values",
        ]
        assert {"Rootogram", "Who wins the vote", "Out-of-distribution rows"} <= set(
            page.locator("figure h3").all_inner_texts()
        )
        assert {"a", "A high row", "A low row"} <= set(page.locator("figure h3").all_inner_texts())
        assert not page.locator("script, #x").count()
        assert "<script>" in page.inner_text("h1")
        assert "ignores the features" in page.locator(".verdict li").first.inner_text()
        assert page.locator(".verdict").bounding_box()["y"] < 400


def test_the_pages_of_an_explanation_and_a_backtest_in_a_browser(browser, run, tmp_path, monkeypatch):
    monkeypatch.setitem(training._ROWS, "low", 2000)
    table = long(np.random.default_rng(0).poisson(9, (5, 30)), range(30), **{HOSTILE: np.arange(30) % 2})
    table = table.replace({"s0": HOSTILE})
    model = tailwise.Forecaster("t", 3, series="id", method="poisson" + BRIEF, **QUICK)
    tailwise.backtest(model, table, "y", windows=1).report("b.html")
    tailwise.CountRegressor("poisson" + BRIEF, **QUICK).fit(table.drop(columns="y"), table["y"]).save("m")
    table[25:35].to_parquet("t.parquet")
    assert run("explain", "m", "t.parquet", "--out", "p.csv", "--report", "e.html")[0] == 0
    for name, heading in (("b.html", "Error by step"), ("e.html", "The average size of each column's part")):
        page = opened(browser, tmp_path / name, 360)
        assert heading in page.locator("figure h3").all_inner_texts()
        assert "<script>" in page.inner_text("main") and not page.locator("script, #x").count()


def test_the_comparison_in_a_browser(browser, tmp_path):
    tailwise.compare(*noisy_line(100), ["laplace"], n_seeds=2, rare_focus=0.5, **QUICK).report(tmp_path / "r.html")
    assert "laplace, rare focus 0.5" in opened(browser, tmp_path / "r.html", 360).inner_text("table")


@pytest.mark.slow
def test_the_size_of_the_report_does_not_grow_with_the_rows(line, tmp_path):
    result = tailwise.evaluate(line, *noisy_line(3000, seed=1))._result
    largest = replace(result, sample=result.sample.sample(SAMPLE_SIZE, replace=True, random_state=0))
    tailwise.Evaluation._wrap(largest).report(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 1e6


def test_the_plots_show_the_values_that_they_name(line):
    X, y = noisy_line(800, seed=1)
    y = y + 0.4  # too high, so that a plot that is right cannot also be flat
    evaluation = tailwise.evaluate(line, X, y, by="kind")
    pit = line.predict_dist(X).cdf(y)
    bars = [bar.get_height() for bar in plots.pit(evaluation).axes[0].containers[0]]
    np.testing.assert_allclose(bars, np.histogram(pit, 10, (0, 1), density=True)[0], atol=0.05)
    assert bars[-1] > 3 * bars[0]
    levels, held = plots.coverage(evaluation).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(held, (np.abs(pit - 0.5) < levels[:, None] / 2).mean(1), atol=0.005)
    low, high = line.predict_interval(X).T
    by_kind = X.assign(held=(y >= low) & (y <= high)).groupby("kind")["held"].mean()[X["kind"].value_counts().index]
    np.testing.assert_allclose(plots.coverage(evaluation, "group").axes[0].collections[0].get_offsets()[:, 0], by_kind)
    drawn = plots.predictions(evaluation).axes[0].lines[0].get_ydata()
    assert (np.diff(drawn) >= 0).all() and np.isin(np.round(drawn, 9), line.predict(X).round(9)).all()
    bias = plots.error_along_target(evaluation).axes[0].lines[-1].get_ydata()
    assert np.median(bias) == pytest.approx(-0.4, abs=0.15)


def test_a_report_on_three_constant_rows(tmp_path):
    X, _ = counts(3)
    tailwise.evaluate(tailwise.Regressor(**QUICK).fit(X, [7] * 3), X, [7] * 3).report(tmp_path / "r.html")
    assert "too few rows" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_verdict_tells_good_from_bad(line):
    def headlines(X, y, **options):
        return " ".join(finding.headline for finding in summarise(tailwise.evaluate(line, X, y, **options).to_dict()))

    X, y = noisy_line(1000, seed=1)
    noise = np.random.default_rng(0).normal(size=1000)
    assert "less error" in headlines(X, y) and "intervals hold" in headlines(X, y)
    assert "no better" in headlines(X, y[::-1]) and "too narrow" in headlines(X, y + noise)
    assert "too narrow where kind is 'v'" in headlines(X, y + 2 * noise * (X["kind"] == "v"), by="kind")


def test_a_column_that_drives_only_the_spread_shows_up(line):
    result = tailwise.evaluate(line, *noisy_line(2000, seed=1))._result
    growth = permutation_importance(result.predictor, result.features, result.feature_sample.y.to_numpy())
    assert growth.crps["a"] > 1 and growth.crps["b"] > 0.08 > 0.02 > max(growth.mae["b"], growth.crps["kind"])


def test_plots_show_in_a_notebook_or_say_why_not(line):
    evaluation = tailwise.evaluate(line, *noisy_line(200, seed=1))
    assert plots.pit(evaluation)._repr_png_().startswith(b"\x89PNG")
    for plot, reason in [(plots.rootogram, "for counts"), (plots.expert_wins, "no experts"), (plots.maps, "dense")]:
        with pytest.raises(tailwise.InputError, match=reason):
            plot(evaluation)


def test_a_monitors_report_in_a_browser(browser, line, tmp_path):
    X, y = noisy_line(1200, 1)
    X[HOSTILE] = np.resize([HOSTILE, "b"], 1200)
    X["date"] = np.datetime64("2024-01-01") + np.arange(1200) // 10
    tailwise.monitor(line, X, y + (X.index > 910), by=HOSTILE).report(tmp_path / "r.html")
    for width in (1280, 360):
        page = opened(browser, tmp_path / "r.html", width)
        assert {"Coverage", "Out-of-distribution rows", "The columns that moved most"} <= set(
            page.locator("h3").all_inner_texts()
        )
        assert "Alarm in 2024-04" in page.locator(".verdict .bad").first.inner_text()
        assert "<script>" in page.inner_text(".verdict")
        assert not page.locator("script, #x").count()
