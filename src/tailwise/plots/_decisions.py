"""Whether the means and the far quantiles can be acted on."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binom

from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.tail_findings import level_name
from tailwise.metrics._pit import pit_over
from tailwise.plots._colours import AMBER, BLUE, GREY, PALE
from tailwise.plots._style import canvas, legend, log_if_wide, log_scale, target_name, unwrap

_FLOOR = 0.2  # where a log axis shows a count of none


def lift(evaluation: Evaluation) -> Figure:
    """The predicted and the observed mean in each tenth of the rows, by predicted mean. The lines should agree.

    Rows with equal means stay together, so there may be fewer than ten points.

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
    tenth = 1 + (rows["mean"].rank() - 0.5) * 10 // len(rows)
    means = rows[["mean", "y"]].groupby(tenth.to_numpy()).mean()
    figure, axes = canvas("tenth of the rows, by predicted mean", f"mean of {target_name(result)}")
    axes.plot(means.index, means["mean"], "o-", color=BLUE, markersize=4, label="predicted")
    axes.plot(means.index, means["y"], "D--", color=AMBER, markersize=4, label="observed")
    axes.set(xticks=range(1, 11), xlim=(0.5, 10.5))
    log_if_wide(axes, "y", means.to_numpy())
    legend(axes)
    return figure


def tail(evaluation: Evaluation) -> Figure:
    """How many rows passed each far quantile, and how many should. A line over the band is a tail that is too short.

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
    n_rows = len(rows)
    last = min(1 / n_rows, 0.1)
    shares = np.geomspace(0.5, last, 40)
    low = rows.pit_low.to_numpy()
    high = rows.pit_high.to_numpy()
    observed = np.array([pit_over(low, high, 1 - share).sum() for share in shares])
    fewest, most = np.clip(binom.interval(0.95, n_rows, shares), _FLOOR, None)
    figure, axes = canvas("predicted quantile", "rows over it")
    axes.fill_between(shares, fewest, most, color=PALE, label="within chance")
    axes.plot(shares, n_rows * shares, "--", color=GREY, linewidth=1, label="expected")
    axes.plot(shares, observed.clip(_FLOOR), color=BLUE, label="observed", clip_on=False)
    log_scale(axes, "x")
    log_scale(axes, "y")
    ticks = [share for share in (0.5, *0.1 ** np.arange(1, 7)) if share > 0.999 * last]
    axes.set_xticks(ticks, [level_name(1 - share) for share in ticks])
    axes.set(xlim=(0.5, last), ylim=(_FLOOR, None))
    legend(axes)
    return figure
