"""The page of a monitor."""

from functools import partial
from pathlib import Path

from tailwise._monitoring.monitor import HEADINGS, Monitor
from tailwise._report.page import Card, card, write_page
from tailwise._utils import check_writable
from tailwise.plots._monitoring import over_time, stability

_CHECKS = {"balance": "shift|balance", "coverage": "coverage", "over_99": "tail"}
_GLOSSARY = (
    "Balance is the predicted total over the true one, and should be 1. CRPS and the log score are errors of the whole "
    "distribution, and lower is better. An alarm rests on a period and those just before it, and allows for noise."
)


def _cards(monitor: Monitor, names: list[str]) -> list[Card]:
    table = monitor._overall
    cards = []
    for name in (name for name in names if table[name].notna().any()):
        is_alarm = table["alarms"].str.contains(_CHECKS.get(name, name)).to_numpy()
        is_share = name not in ("balance", "crps", "log_score")
        draw = partial(over_time, table[name], monitor._at_fit[name], is_alarm, HEADINGS[name], is_share)
        cards.append(card(f"monitor_{name}", draw))
    return cards


def write_monitor(monitor: Monitor, path: Path) -> None:
    check_writable(path, [])
    score = "crps" if monitor._overall["crps"].notna().any() else "log_score"
    sections = {
        "The labels": _cards(monitor, ["balance", "coverage", "over_99", score]),
        "The rows": _cards(monitor, ["strange", "unseen", "missing"]),
    }
    if monitor._stability.shape[1]:
        sections["The rows"].append(card("monitor_columns", partial(stability, monitor._stability)))
    write_page(
        path,
        title=f"Monitoring {monitor._model.target_name}",
        about=monitor._about,
        findings=monitor._findings(),
        sections={heading: cards for heading, cards in sections.items() if cards},
        tables={"The latest periods": monitor._cells()},
        glossary=_GLOSSARY,
    )
