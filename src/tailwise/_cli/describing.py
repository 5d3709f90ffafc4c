"""A model in words: `inspect`, and what `fit` prints."""

import json
import textwrap
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from tailwise._columns.schema import Schema
from tailwise._estimators import load
from tailwise._model import Model
from tailwise._saving.archive import FORMAT
from tailwise._scoring.evaluation import without_nan
from tailwise._wording import counted, figure

_ENDINGS = {
    "converged": "it had stopped gaining",
    "overfitting": "it began to overfit",
    "budget": "its budget ran out",
    "diverged": "it diverged",
}
_MOST_LISTED = 60


def columns(schema: Schema) -> str:
    by_kind = defaultdict[str, list[str]](list)
    for column in schema.columns:
        by_kind[column.kind].append(column.name + (f" ({column.detail})" if column.detail else ""))
    if schema.exposure is not None:
        by_kind["exposure"].append(schema.exposure)
    lines = ["Columns:"]
    for kind, names in by_kind.items():
        text = ", ".join(names[:_MOST_LISTED]) + f" and {len(names) - _MOST_LISTED:,} more" * (
            len(names) > _MOST_LISTED
        )
        printable = "".join(letter if letter.isprintable() else " " for letter in text)
        lines.append(
            textwrap.fill(
                printable, 110, initial_indent=f"  {kind + ':':10}", subsequent_indent=" " * 12, break_on_hyphens=False
            )
        )
    return "\n".join(lines)


def outcome(model: Model) -> str:
    n_steps, held = sum(history.steps[-1] for history in model.histories if history.steps), model.held_out
    return (
        f"Trained {counted(model.n_members, 'member')} for {n_steps:,} steps, until {_ENDINGS[model.histories[-1].ended]}.\n"
        f"On {counted(held.rows, 'held-out row')}: MAE {figure(held.mae)} and CRPS {figure(held.crps)}. "
        f"Ignoring the features gives {figure(held.baseline_mae)} and {figure(held.baseline_crps)}."
    )


def inspect(path: Path, as_json: bool) -> None:
    estimator = load(path)
    model, conformal = estimator._model, estimator._model.conformal
    intervals = f"from the model's distribution, its spread calibrated by a factor of {model.spread.factor:.2f}"
    if conformal is not None:
        intervals = f"conformal on {counted(len(conformal.scores), 'row')}" + f", by {conformal.by}" * bool(
            conformal.by
        )
    facts = {
        "target": model.target_name,
        "kind": model.target.kind,
        "method": estimator.method,
        "parts": estimator.method_,
        "point": model.point,
        "bounds": model.target.bounds if model.target.bounds != [None, None] else None,
        "effort": estimator.effort,
        "seed": estimator.random_state,
        "rows": model.n_rows,
        "intervals": intervals,
        "format": FORMAT,
    }
    if as_json:
        more = {
            "members": model.n_members,
            "exposure": model.schema.exposure,
            "columns": {column.name: column.kind for column in model.schema.columns},
            "held_out": asdict(model.held_out),
        }
        print(json.dumps(without_nan(facts | more), indent=2))
        return
    print(*(f"{name.capitalize() + ':':12}{fact}" for name, fact in facts.items() if fact is not None), sep="\n")
    print(columns(model.schema), outcome(model), sep="\n")
