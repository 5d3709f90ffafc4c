"""The verdict on the far quantiles."""

from collections.abc import Iterator

from tailwise._evaluation.chance import chance_of_at_least
from tailwise._evaluation.finding import MIN_ROWS, Finding, Scores
from tailwise._utils import figure

_FALSE_ALARMS = 0.004  # for each quantile and each side
_TOLERATED = 1.25
_SERIOUS = 1.5
_FAR_LESS = 0.5
_MIN_EXPECTED = 5


def tail_findings(scores: Scores) -> Iterator[Finding]:
    if scores["rows"] < MIN_ROWS:
        return
    times = {level: tail["observed"] / tail["expected"] for level, tail in scores["tail"].items()}
    detail = " ".join(_passed(level, tail) for level, tail in scores["tail"].items())
    tested = [level for level, tail in scores["tail"].items() if tail["expected"] >= _MIN_EXPECTED]
    if levels := passed_too_often(scores):
        level = max(levels, key=times.__getitem__)
        headline = f"The {level_name(level)} quantile is exceeded {figure(times[level], 2)} times too often."
        detail += " Large values are likelier than the model says."
        yield Finding("bad" if times[level] >= _SERIOUS else "neutral", headline, detail)
    elif levels := _passed_too_seldom(scores):
        detail += " Large values are rarer than the model says."
        yield Finding("neutral", f"The {level_name(levels[0])} quantile is exceeded far too seldom.", detail)
    elif tested and all(_FAR_LESS < times[level] < _SERIOUS for level in tested):
        yield Finding("good", f"The tail is calibrated up to the {level_name(tested[-1])} quantile.", detail)
    elif any(times[level] >= _SERIOUS for level in tested):
        yield Finding("neutral", "The far quantiles are exceeded too often, but not significantly.", detail)


def passed_too_often(scores: Scores) -> list[str]:
    return [
        level
        for level, tail in scores["tail"].items()
        if tail["observed"] > _TOLERATED * tail["expected"]
        and chance_of_at_least(tail["observed"], scores["effective_rows"], 1 - float(level)) < _FALSE_ALARMS
    ]


def _passed_too_seldom(scores: Scores) -> list[str]:
    return [
        level
        for level, tail in scores["tail"].items()
        if tail["observed"] < _FAR_LESS * tail["expected"]
        and chance_of_at_least(scores["effective_rows"] - tail["observed"], scores["effective_rows"], float(level))
        < _FALSE_ALARMS
    ]


def level_name(level: str | float) -> str:
    return f"{100 * float(level):.10g}%"


def row_count(count: float) -> str:
    """A number of rows, which may be fractional."""
    return f"{count:,.{0 if count >= 100 else 1 if count >= 1 else 2}f}".removesuffix(".00").removesuffix(".0")


def _passed(level: str, tail: Scores) -> str:
    observed = row_count(tail["observed"])
    return f"Rows over the {level_name(level)} quantile: {observed}, against {row_count(tail['expected'])} expected."
