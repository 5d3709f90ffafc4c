"""The look that all pictures share. It touches none of Matplotlib's global settings."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from tailwise._data.target.stats import TargetStats
from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.finding import is_inexact
from tailwise._evaluation.result import EvaluationResult
from tailwise._utils import InputError
from tailwise.plots._colours import GREY, INK, PALE


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=120)
        return buffer.getvalue()


def unwrap(evaluation: Evaluation, needs_exact: bool = True) -> EvaluationResult:
    if not isinstance(evaluation, Evaluation):
        raise InputError(f"a plot takes what tailwise.evaluate returns, but got a {type(evaluation).__name__}.")
    if needs_exact and is_inexact(evaluation._result.scores):
        raise InputError(
            "this plot needs exact labels, and some are censored or truncated. Use survival, pit or coverage."
        )
    return evaluation._result


def target_name(result: EvaluationResult) -> str:
    return literal(result.model.target_name)


def literal(text: str, longest: int = 28) -> str:
    """A user's text, which Matplotlib must not read as mathematics."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text) or "(blank)"
    return (shown if len(shown) <= longest else shown[: longest - 1] + "…").replace("$", r"\$")


def _tick(value: float, _: object) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 1e4) and round(value / size, 2) == value / size and abs(value) < 1e13:
            return f"{value / size:g}{letter}".replace("-", "−")
    return f"{round(value, 12) + 0.0:,.12g}".replace("-", "−")


def styled(axes: Axes, x: str = "", y: str = "") -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(colors=INK, labelsize=9.5, color=GREY)
    axes.grid(color=PALE, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.set_xlabel(x, color=INK)
    axes.set_ylabel(y, color=INK)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick))
    return axes


def blank(height: float = 3.3) -> Picture:
    return Picture(figsize=(5.0, height), layout="constrained")


def canvas(x: str, y: str = "", height: float = 3.3) -> tuple[Picture, Axes]:
    figure = blank(height)
    return figure, styled(figure.add_subplot(), x, y)


def legend(axes: Axes, **options: Any) -> None:
    """Above the axes, where it hides nothing."""
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2, "ncols": 3}
    axes.legend(frameon=False, fontsize=9, handlelength=1.3, columnspacing=1.1, **place | options)


def log_if_wide(axes: Axes, side: str, values: Any) -> None:
    drawn = np.asarray(values)[np.isfinite(values)]
    if len(drawn) and drawn.min() > 0 and drawn.max() > 30 * drawn.min():
        log_scale(axes, side)


def log_scale(axes: Axes, side: str) -> None:
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    axis.set_major_locator(LogLocator(numticks=6))
    axis.set_major_formatter(FuncFormatter(_tick))
    axis.set_minor_formatter(NullFormatter())


def name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)


def centres(target: TargetStats) -> np.ndarray:
    return target.histogram.edges[:-1] + target.histogram.width / 2
