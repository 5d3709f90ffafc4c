"""Where the errors are."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.rows import COVERAGE
from tailwise._model.rare_focus import focused_median
from tailwise.plots._colours import AMBER, BLUE, GREY, INK, RED, REGION_COLOURS
from tailwise.plots._style import canvas, centres, legend, log_if_wide, target_name, unwrap


def target_histogram(evaluation: Evaluation) -> Figure:
    """The training labels. The emptiest bins, up to 5% of the rows, are "few", and up to 20% "medium".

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
    histogram = result.model.target.histogram
    figure, axes = canvas(target_name(result), "training rows")
    for region, colour in REGION_COLOURS.items():
        if (bins := (histogram.regions() == region) & (histogram.counts > 0)).any():
            x = centres(result.model.target)[bins]
            axes.bar(x, histogram.counts[bins], 0.9 * histogram.width, color=colour, label=region)
    log_if_wide(axes, "y", histogram.counts[histogram.counts > 0] / 4)
    legend(axes)
    return figure


def along_target(sums: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    """Means by bin, from sums with a column of `rows`. Neighbouring bins are merged until each has a few rows."""
    enough = min(10, sums["rows"].sum() / 8)
    merged = list[int]()
    gathered = 0
    for size in sums["rows"]:
        merged.append((merged[-1] if merged else 0) + (gathered >= enough))
        gathered = size + gathered * (gathered < enough)
    totals = sums.assign(place=places[sums.index] * sums["rows"]).groupby(np.array(merged)).sum()
    return totals.div(totals["rows"], axis=0)


def error_along_target(evaluation: Evaluation) -> Figure:
    """The error and the bias at each true value. A bias under zero means that predictions there are too low.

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
    means = along_target(result.by_bin, centres(result.model.target))
    figure, axes = canvas(f"true {target_name(result)}", "error")
    axes.axhline(0, color=GREY, linewidth=1)
    axes.plot(means["place"], means["mae"], "o-", color=BLUE, markersize=3, label="mean absolute error")
    axes.plot(means["place"], means["bias"], "s--", color=AMBER, markersize=3, label="bias")
    legend(axes)
    return figure


def predictions(evaluation: Evaluation) -> Figure:
    """An even sample of the rows, in the order of their predictions. About one true value in ten should miss.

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
    rows = result.sample.sample(min(len(result.sample), 120), random_state=0).sort_values("prediction")
    place = np.arange(len(rows))
    held = rows.y.between(rows.lower, rows.upper).to_numpy()
    figure, axes = canvas("rows, by prediction", target_name(result))
    ends = rows[["lower", "upper"]].replace({-np.inf: rows.y.min(), np.inf: rows.y.max()})
    axes.vlines(place, ends.lower, ends.upper, color=BLUE, alpha=0.28, linewidth=2, label=f"{COVERAGE:.0%} interval")
    axes.plot(place, rows.prediction, color=BLUE, label="prediction")
    axes.plot(place[held], rows.y[held], "o", color=INK, markersize=2, label="true")
    axes.plot(place[~held], rows.y[~held], "x", color=RED, markersize=4.5, label="missed")
    axes.set_xticks([])
    legend(axes, ncols=4)
    return figure


def rare_focus(evaluation: Evaluation) -> Figure:
    """What each rare focus, from 0 to 1, does to the error on rare values and on all rows. It needs no refit.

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
    rows = result.feature_sample
    distribution = result.output().distribution
    regions = result.model.target.histogram.regions()[rows["bin"]]
    rarest = next(region for region in ("few", "medium", "many") if (regions == region).any())
    figure, axes = canvas("rare focus", "mean absolute error")
    powers = np.linspace(0, 1, 5)
    model = result.model
    points = [focused_median(distribution, model.target.histogram, model.focus_rule, power) for power in powers]
    errors = np.abs(np.array(points) - rows.y.to_numpy())
    axes.plot(powers, errors[:, regions == rarest].mean(1), "o-", color=RED, label=f'rows in the region "{rarest}"')
    axes.plot(powers, errors.mean(1), "s-", color=BLUE, label="all rows")
    axes.set(xticks=powers, ylim=(0, None))
    legend(axes)
    return figure
