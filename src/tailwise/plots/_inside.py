"""Inside the model: its experts, its training, and the columns that it relies on."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.result import EvaluationResult
from tailwise._utils import InputError
from tailwise.plots._accuracy import along_target
from tailwise.plots._colours import AMBER, BLUE, GREY, INK, SERIES
from tailwise.plots._style import blank, canvas, centres, legend, literal, name_rows, styled, target_name, unwrap

_MAX_BARS = 14


def _by_expert(result: EvaluationResult) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places along the target, with the experts' errors and then the vote's, and the experts' shares of the vote."""
    rows = result.feature_sample
    if not result.model.recipe.heads.experts_differ:
        raise InputError("this model has no experts. Fit one with the method 'uvote'.")
    output = result.output()
    y = rows.y.to_numpy()
    errors = np.abs([*output.locations().mean(0), output.vote(y=y)] - y)
    shares = output.shares(y=y).mean(0)
    sums = pd.DataFrame(np.vstack([errors, shares]).T).assign(rows=1).groupby(rows["bin"]).sum()
    means = along_target(sums, centres(result.model.target))
    return means["place"].to_numpy(), *np.split(means.drop(columns=["rows", "place"]).to_numpy().T, [len(errors)])  # type: ignore[return-value]


def expert_errors(evaluation: Evaluation) -> Figure:
    """Each expert's error along the target. Expert 1 saw the rows as they are. Later ones favour rare values.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns, for a model with UVOTE's experts.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation)
    places, errors, _ = _by_expert(result)
    figure, axes = canvas(f"true {target_name(result)}", "mean absolute error")
    for number, (error, colour) in enumerate(zip(errors[:-1], SERIES, strict=False), 1):
        axes.plot(places, error, color=colour, label=f"expert {number}")
    axes.plot(places, errors[-1], "--", color=INK, label="the vote")
    legend(axes, ncols=4)
    return figure


def expert_wins(evaluation: Evaluation) -> Figure:
    """How often each expert wins the vote, along the target.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns, for a model with UVOTE's experts.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation)
    places, _, shares = _by_expert(result)
    figure, axes = canvas(f"true {target_name(result)}", "share of the vote")
    axes.stackplot(places, shares, colors=SERIES, alpha=0.8, labels=[f"expert {k + 1}" for k in range(len(shares))])
    axes.margins(0)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes)
    return figure


def training(evaluation: Evaluation) -> Figure:
    """The loss on training rows and the score on validation rows. The weights at the dot were kept.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation, needs_exact=False)
    figure = blank()
    if result.model.recipe.linear:
        figure.text(0.5, 0.5, "A linear model is solved directly, and has no training curve.", ha="center")
        return figure
    start = 0
    top, bottom = figure.subplots(2, sharex=True)
    for history in result.model.histories:
        if history.steps:
            steps = start + np.array(history.steps)
            top.plot(steps, history.losses, color=GREY)
            bottom.plot(steps, history.scores, color=BLUE)
            bottom.plot(steps[history.best], history.scores[history.best], "o", color=AMBER)
            start = steps[-1]
    for axes in (styled(top, y="training loss"), styled(bottom, "step", "validation score")):
        axes.locator_params("y", nbins=3)
    figure.align_ylabels()
    return figure


def importance(evaluation: Evaluation) -> Figure:
    """How much worse the model gets when a column is shuffled. If only CRPS grows, it affects the spread.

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
    growth = result.importance
    shown = growth[:_MAX_BARS]
    n_columns = len(result.model.schema.used)
    label = "growth in error" + (f" (of the first {len(growth):,} columns)" if len(growth) < n_columns else "")
    figure, axes = canvas(label, height=max(3.3, 1 + 0.25 * len(shown)))
    axes.barh(np.arange(len(shown)) - 0.19, shown["crps"], 0.38, color=BLUE, label="CRPS")
    axes.barh(np.arange(len(shown)) + 0.19, shown["mae"], 0.38, color=AMBER, label="MAE")
    name_rows(axes, [literal(name, 22) for name in shown.index])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)
    return figure
