"""Methods side by side."""

import numpy as np
from matplotlib.figure import Figure

from tailwise._evaluation.comparison import Comparison
from tailwise._utils import InputError, choices
from tailwise.plots._colours import BLUE, GREY
from tailwise.plots._style import canvas, legend, literal, name_rows


def comparison(result: Comparison, score: str = "crps") -> Figure:
    """Each method's score, with its standard deviation over seeds. Lower is better.

    Parameters
    ----------
    result : Comparison
        What `tailwise.compare` returns.
    score : {"crps", "mae", "mae_many", "mae_medium", "mae_few"}, default="crps"
        The score to show. For censored labels it is "log_score", which "crps" stands for, or "brier".

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    headings = result._headings
    score = next(iter(headings)) if score == "crps" else score
    if score not in headings:
        raise InputError(f"there is no score {score!r}. {choices(score, headings)}")
    table = result.table
    places = np.arange(len(result.table))
    figure, axes = canvas(headings[score], height=1.2 + 0.32 * len(table))
    close = table[f"{score}_within_noise"].to_numpy(bool)
    for rows, colour, label in ((close, BLUE, "best, or within noise"), (~close, GREY, "worse")):
        spread = table[f"{score}_sd"][rows].fillna(0)
        if rows.any():
            axes.errorbar(table[score][rows], places[rows], xerr=spread, fmt="o", color=colour, label=label)
    name_rows(axes, [literal(name) for name in table.index])
    axes.locator_params("x", nbins=4)
    legend(axes)
    return figure
