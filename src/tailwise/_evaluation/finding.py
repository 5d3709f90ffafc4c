"""One line of a verdict."""

from typing import Any, Literal, NamedTuple

from tailwise._utils import percent

Scores = dict[str, Any]
OTHERS = "the other predictions"
MIN_ROWS = 30
"""Fewer rows than this are not judged."""


def is_inexact(scores: Scores) -> bool:
    """Whether some of the rows' labels were censored or truncated."""
    return "inexact_share" in scores


class Finding(NamedTuple):
    tone: Literal["good", "neutral", "bad"]
    headline: str
    detail: str

    def __str__(self) -> str:
        return f"{self.headline} {self.detail}".strip()


def against_baseline(error: float, baseline: float, detail: str) -> Finding:
    """`baseline` is the error of a model that ignores the features."""
    gain = 1 - error / baseline if baseline else 0.0
    if gain < 0.01:
        return Finding("bad", "The model is no better than one that ignores the features.", detail)
    headline = f"The model has {percent(gain, 0 if gain < 0.99 else 2)} less error than one that ignores the features."
    return Finding("good" if gain >= 0.1 else "neutral", headline, detail)
