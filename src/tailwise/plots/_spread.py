"""What the model says about its own uncertainty."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.result import EvaluationResult
from tailwise._model.novelty import STRANGE
from tailwise.plots._colours import AMBER, BLUE, GREY, INK, RED
from tailwise.plots._style import blank, canvas, legend, log_if_wide, styled, target_name, unwrap

_MAX_DOTS = 800
_DOT: dict[str, Any] = {"color": BLUE, "alpha": 0.3, "markersize": 3, "markeredgewidth": 0}


def _dots(result: EvaluationResult) -> pd.DataFrame:
    return result.sample.sample(min(len(result.sample), _MAX_DOTS), random_state=0)


def _mark_infinite(axes: Axes, side: str, places: pd.Series) -> None:
    """Rows whose value on this side is infinite go on that far edge, at their places along the other side."""
    if not len(places):
        return
    edge = np.ones(len(places))
    style: dict[str, Any] = {"color": GREY, "markersize": 4, "alpha": 0.5, "clip_on": False, "label": "infinite"}
    if side == "x":
        axes.plot(edge, places, ">", transform=axes.get_yaxis_transform(), **style)
    else:
        axes.plot(places, edge, "^", transform=axes.get_xaxis_transform(), **style)


def dispersion(evaluation: Evaluation) -> Figure:
    """Each row's predicted spread against its mean, and the spread that rows with such means really had.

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
    dots = _dots(result)
    counts = result.model.target.kind == "count"
    spread = "variance ÷ mean" if counts else "standard deviation"
    figure, axes = canvas(f"predicted mean of {target_name(result)}", spread)
    tenth = rows["mean"].rank(method="first") * min(10, 1 + len(rows) // 30) // (len(rows) + 1)
    seen = rows.assign(square=(rows.y - rows["mean"]) ** 2).groupby(tenth)[["mean", "square"]].mean()
    pairs = ((dots["mean"], dots.total), (seen["mean"], seen.square))
    predicted, real = (variance / mean.clip(1e-12) if counts else np.sqrt(variance) for mean, variance in pairs)
    axes.plot(dots["mean"], predicted, "o", label="predicted", **_DOT)
    axes.plot(seen["mean"], real, "D-", color=AMBER, markersize=4, label="seen")
    if counts:
        axes.axhline(1, color=INK, linestyle="--", linewidth=1, label="a Poisson")
    _mark_infinite(axes, "y", dots["mean"][np.isinf(dots.total)])
    log_if_wide(axes, "x", dots["mean"])
    log_if_wide(axes, "y", np.append(predicted, real))
    legend(axes, ncols=4)
    return figure


def uncertainty(evaluation: Evaluation) -> Figure:
    """Noise in the target (aleatoric) against the model's own uncertainty (epistemic). More data helps only the latter.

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
    dots = _dots(result)
    figure, axes = canvas("aleatoric standard deviation", "epistemic standard deviation")
    aleatoric = np.sqrt(dots.aleatoric)
    epistemic = np.sqrt(dots.epistemic)
    strange = dots.ood_score > STRANGE
    axes.plot(aleatoric[~strange], epistemic[~strange], "o", label="ordinary rows", **_DOT)
    axes.plot(aleatoric[strange], epistemic[strange], "x", color=RED, markersize=4, label="high ood_score")
    _mark_infinite(axes, "x", epistemic[np.isinf(aleatoric)])
    log_if_wide(axes, "x", aleatoric)
    log_if_wide(axes, "y", epistemic)
    legend(axes)
    return figure


def row_distributions(evaluation: Evaluation) -> Figure:
    """Four rows, from a low prediction to a high one: the model in blue, its members in grey, the truth in red.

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
    scores = result.feature_sample
    figure = blank()
    picked = scores["mean"].to_numpy().argsort()[(np.array([0.1, 0.5, 0.85, 0.99]) * len(scores)).astype(int)]
    output = result.output(result.features[picked])
    for place, (axes, y) in enumerate(zip(figure.subplots(2, 2).flat, scores.y[picked], strict=True)):
        whole = output.distribution[place]
        members = output.members[place][:10]
        low, high = whole.ppf([0.002, 0.995])
        low = min(low, y)
        high = max(high, y)
        grid = whole._grid
        step = (high - low or 1e-9) / 60 if grid is None else grid.step * np.ceil((high - low) / grid.step / 60 + 1e-9)
        edges = low - (step if grid is None else grid.step) / 2 + step * np.arange(round((high - low) / step) + 2)
        styled(axes, target_name(result) if place > 1 else "")
        axes.stairs(np.diff(whole.cdf(edges)), edges, fill=True, color=BLUE, alpha=0.45)
        for masses in np.diff(members.cdf(edges[:, None]), axis=0).T:
            axes.plot(edges[:-1] + step / 2, masses, color=GREY, linewidth=0.7)
        axes.axvline(y, color=RED)
        axes.set_yticks([])
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=grid is not None))
    return figure


def ood_scores(evaluation: Evaluation) -> Figure:
    """The rows' ood_score. It is uniform for rows like the training rows, and near 1 for others.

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
    edges = np.linspace(0, 1, 21)
    figure, axes = canvas("ood_score", "share of rows")
    for rows, colour, label in ((result.sample, BLUE, "these rows"), (result.strange, RED, "out-of-distribution rows")):
        if rows is not None:
            shares = np.histogram(rows.ood_score, edges)[0] / len(rows)
            axes.stairs(shares, edges, fill=True, color=colour, alpha=0.55, label=label)
    axes.axhline(0.05, color=INK, linestyle="--", linewidth=1, label="training rows")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes)
    return figure
