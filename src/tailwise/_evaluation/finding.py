"""One line of a verdict."""

from typing import Any, Literal, NamedTuple

Scores = dict[str, Any]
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
