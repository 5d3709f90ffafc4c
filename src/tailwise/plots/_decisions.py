"""Plots of the predicted means and the far quantiles against the labels."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binom

from tailwise._evaluation.accumulator import rates
from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.result import EvaluationResult
from tailwise._evaluation.tail_findings import level_name
from tailwise._explanation.actual_expected import actual_against_expected
from tailwise._utils import InputError
from tailwise.metrics._pit import pit_over
from tailwise.plots._colours import AMBER, BLUE, GREY, PALE
from tailwise.plots._style import (
    blank,
    canvas,
    legend,
    literal,
    log_if_wide,
    log_scale,
    name_rows,
    styled,
    target_name,
    unwrap,
)

_MAX_LEVELS = 20
_FLOOR = 0.2  # where a log axis shows a count of none


def _rates_by_tenth(rows: pd.DataFrame, order: np.ndarray, names: list[str]) -> pd.DataFrame:
    weight = (rows["weight"] * rows["exposure"]).to_numpy()
    places = np.unique(order, return_inverse=True)[1]
    tied = np.bincount(places, weight)
    tenth = (1 + (tied.cumsum() - tied / 2) * 10 // tied.sum()).clip(max=10)[places]
    sums = rows[names].mul(rows["weight"], axis=0).assign(exposure=weight).groupby(tenth).sum()
    return sums[names].div(sums["exposure"], axis=0).dropna()


def _tenths(result: EvaluationResult, order: str) -> str:
    is_rate = result.scores["has_exposure"]
    return f"tenth of the {'exposure' if is_rate else 'rows'}, by {order.replace('mean', 'rate') if is_rate else order}"


def _mean_name(result: EvaluationResult) -> str:
    return (
        f"{target_name(result)} for each unit of exposure"
        if result.scores["has_exposure"]
        else f"mean of {target_name(result)}"
    )


def lift(evaluation: Evaluation) -> Figure:
    """The predicted and the observed mean in each tenth of the rows, by predicted mean. The lines should agree.

    With an exposure, these are rates, and tenths of the exposure. Rows with equal means stay together, so there may be
    fewer than ten points.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation)
    rows = result.sample
    means = _rates_by_tenth(rows, rates(rows, "mean"), ["mean", "y"])
    figure, axes = canvas(_tenths(result, "predicted mean"), _mean_name(result))
    axes.plot(means.index, means["mean"], "o-", color=BLUE, markersize=4, label="predicted")
    axes.plot(means.index, means["y"], "D--", color=AMBER, markersize=4, label="observed")
    axes.set(xticks=range(1, 11), xlim=(0.5, 10.5))
    log_if_wide(axes, "y", means.to_numpy())
    legend(axes)
    return figure


def double_lift(evaluation: Evaluation) -> Figure:
    """The model, other predictions and the labels, by deciles of the predictions' ratio. Nearer the labels is better.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns, given `against`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation)
    if "against" not in result.scores:
        raise InputError("a double lift chart compares two predictions. Give evaluate the other, as against.")
    rows = result.sample
    is_ratio = bool((rows[["mean", "against"]] > 0).all(axis=None))
    gap = rows["mean"] / rows["against"] if is_ratio else (rows["mean"] - rows["against"]) / rows["exposure"]
    means = _rates_by_tenth(rows, gap.to_numpy().astype(np.float32), ["mean", "against", "y"])
    name = literal(result.scores["against"]["name"])
    figure, axes = canvas(_tenths(result, f"the model {'over' if is_ratio else 'less'} the other"), _mean_name(result))
    axes.plot(means.index, means["mean"], "o-", color=BLUE, markersize=4, label="model")
    axes.plot(means.index, means["against"], "s-", color=GREY, markersize=4, label=f" {name}")
    axes.plot(means.index, means["y"], "D--", color=AMBER, markersize=4, label="observed")
    axes.set(xticks=range(1, 11), xlim=(0.5, 10.5))
    log_if_wide(axes, "y", means.to_numpy())
    legend(axes)
    return figure


def actual_expected(evaluation: Evaluation, column: str) -> Figure:
    """The observed total over the predicted one at each level or band of a column, with its sampling error.

    Under a correct model, about one point in twenty lies outside its bar.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns.
    column : str
        One of the model's first 60 numbers, categories and dates. A number is cut into bands.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation)
    found = actual_against_expected(result, column)
    found = found.loc[found["expected"].nlargest(_MAX_LEVELS).index.sort_values()]
    figure, axes = canvas("actual over expected", literal(str(column)), 1.4 + 0.24 * len(found))
    places = np.arange(len(found))
    axes.barh(places, found["upper"] - found["lower"], 0.6, found["lower"], color=PALE, label="sampling error")
    axes.axvline(1, color=GREY, linewidth=1)
    axes.plot(found["ratio"], places, "D", color=AMBER, markersize=4.5, label="model")
    if "against" in found:
        axes.plot(
            found["against"],
            places,
            "s",
            color=GREY,
            markersize=3.5,
            label=f" {literal(result.scores['against']['name'])}",
        )
    axes.use_sticky_edges = False
    name_rows(axes, [literal(name) for name in found["level"]])
    legend(axes)
    return figure


def relativities(table: pd.DataFrame) -> Figure:
    """Each level's relativity with its interval, in a panel for each of the nine columns that matter most.

    Parameters
    ----------
    table : pandas.DataFrame
        What `tailwise.relativities` returns, or some of its rows.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    if (
        not isinstance(table, pd.DataFrame)
        or table.empty
        or not {"column", "level", "share", "relativity"} <= set(table)
    ):
        raise InputError("this plot takes what tailwise.relativities returns.")
    parts = [
        own.loc[own["share"].nlargest(_MAX_LEVELS).index.sort_values()]
        for _, own in table.groupby("column", sort=False)
    ]
    parts.sort(key=lambda own: -np.cov(np.log(own["relativity"]), aweights=own["share"] + 1e-12, ddof=0))
    parts = parts[:9]
    lines = [parts[start : start + 3] for start in range(0, len(parts), 3)]
    heights = [0.9 + 0.22 * max(map(len, line)) for line in lines]
    figure = blank(sum(heights))
    figure.set_figwidth(3.6 * len(lines[0]))
    grid = figure.add_gridspec(len(lines), len(lines[0]), height_ratios=heights)
    for number, own in enumerate(parts):
        axes = styled(figure.add_subplot(grid[divmod(number, 3)]))
        axes.set_title(literal(str(own["column"].iloc[0])), fontsize=10, loc="left")
        places = np.arange(len(own))
        axes.axvline(1, color=GREY, linewidth=1)
        axes.hlines(places, own["lower"], own["upper"], color=BLUE, alpha=0.35, linewidth=3)
        axes.plot(own["relativity"], places, "o", color=BLUE, markersize=4.5)
        axes.set_xlim(max(own["lower"].min() * 0.9, 0), min(own["upper"].max() * 1.05, 3 * own["relativity"].max()))
        axes.locator_params(axis="x", nbins=4)
        name_rows(axes, [literal(str(name), 20) for name in own["level"]])
    return figure


def tail(evaluation: Evaluation) -> Figure:
    """Observed and expected numbers of rows over each far quantile. Over the band, the predicted tail is too light.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    rows = unwrap(evaluation).sample
    weight = rows.weight.to_numpy() * rows.weight.sum() / (rows.weight**2).sum()  # to count as the effective rows
    n_rows = max(round(weight.sum()), 1)
    last = min(1 / n_rows, 0.1)
    shares = np.geomspace(0.5, last, 40)
    low = rows.pit_low.to_numpy()
    high = rows.pit_high.to_numpy()
    observed = np.array([pit_over(low, high, 1 - share) @ weight for share in shares])
    fewest, most = np.clip(binom.interval(0.95, n_rows, shares), _FLOOR, None)
    figure, axes = canvas("predicted quantile", "rows over it")
    axes.fill_between(shares, fewest, most, color=PALE, label="sampling error")
    axes.plot(shares, n_rows * shares, "--", color=GREY, linewidth=1, label="expected")
    axes.plot(shares, observed.clip(_FLOOR), color=BLUE, label="observed", clip_on=False)
    log_scale(axes, "x")
    log_scale(axes, "y")
    ticks = [share for share in (0.5, *0.1 ** np.arange(1, 7)) if share > 0.999 * last]
    axes.set_xticks(ticks, [level_name(1 - share) for share in ticks])
    axes.set(xlim=(0.5, last), ylim=(_FLOOR, None))
    legend(axes)
    return figure
