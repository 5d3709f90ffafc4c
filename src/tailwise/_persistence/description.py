"""A model in words: what `inspect` and `fit` print."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tailwise._data.columns.schema import Schema
from tailwise._data.observations import Observations
from tailwise._model.coefficients import Coefficients, coefficients
from tailwise._model.compound import CompoundModel
from tailwise._model.fitted import Model
from tailwise._model.held_out import HeldOut
from tailwise._model.pool import Pool
from tailwise._series.model import SeriesModel
from tailwise._utils import abridged, counted, figure, percent
from tailwise._utils.formatting import without_nan

if TYPE_CHECKING:
    from tailwise._encoders.media.choice import BackboneChoice
    from tailwise._encoders.media.encoder import MediaEncoder

_ENDINGS = {
    "converged": "it had stopped gaining",
    "overfitting": "it began to overfit",
    "budget": "its budget ran out",
    "diverged": "it diverged",
    "time_limit": "the time limit",
}
_MAX_LISTED = 60


def columns(schema: Schema, encoders: Mapping[str, "MediaEncoder | BackboneChoice"]) -> str:
    by_kind = defaultdict[str, list[str]](list)
    for column in schema.columns:
        detail = _encoder(encoders[column.name]) if column.sources else column.detail
        by_kind[column.kind].append(column.name + (f" ({detail})" if detail else ""))
    if schema.exposure is not None:
        by_kind["trials" if schema.roles.trials else "exposure"].append(schema.exposure)
    by_kind.update({role: [name] for role, name in schema.roles.of_inexact.items()})
    lines = ["Columns:"]
    for kind, names in by_kind.items():
        text = abridged(names, _MAX_LISTED)
        printable = "".join(letter if letter.isprintable() else " " for letter in text)
        line = f"  {kind + ':':10}{printable}"
        lines.append(textwrap.fill(line, 110, subsequent_indent=" " * 12, break_on_hyphens=False))
    return "\n".join(lines)


def labels(observations: Observations, is_sample: bool) -> str:
    rows = observations[np.unique(observations.row_ids, return_index=True)[1]]
    is_open = np.isinf(rows.ends).any(0)
    counts = [f"{rows.is_exact.sum():,} exact", f"{is_open.sum():,} censored"]
    if n_intervals := (~rows.is_exact & ~is_open).sum():
        counts.append(f"{n_intervals:,} within an interval")
    return f"Labels{', in a sample' if is_sample else ''}: {', '.join(counts)}."


def _encoder(encoder: "MediaEncoder | BackboneChoice") -> str:
    title = encoder.backbone.title
    if encoder.finetune == "all":
        return f"{title}, fine-tuned whole" if encoder.backbone.pretrained else title
    return f"{title}, last {counted(encoder.finetune, 'block')} fine-tuned" if encoder.finetune else f"{title}, frozen"


def outcome(model: Model) -> str:
    n_steps = sum(history.steps[-1] for history in model.histories if history.steps)
    held = model.held_out
    training = f"Fitted a linear model ({model.short_method})"
    if model.histories:
        ending = _ENDINGS[model.histories[-1].ended]
        training = f"Trained {counted(model.n_members, 'member')} for {n_steps:,} steps, until {ending}"
    lines = [f"{training}.", f"On {counted(held.rows, 'held-out row')}: {_scores(held)}"]
    if model.pool is not None and len(model.pool.shares) > 1:
        lines.append(f"In a usual row {_shares(model.pool)}.")
    lines += [f"It is kept {word} in {names}." for word, names in _constraints(_signs(model)).items()]
    if held.balance is not None:
        lines.append(f"Balance: its means add up to {held.balance:.3f} of the training labels' total.")
    if (follow_up := model.target.follow_up) is not None and follow_up.end is not None:
        share = percent(follow_up.share_beyond, 0)
        lines.append(
            f"Follow-up ends at the value {follow_up.end:,g}, with {share} of values still beyond it, by Kaplan–Meier."
        )
    return "\n".join(lines)


def _shares(pool: Pool) -> str:
    of_experts = pool.shares[-1] * pool.has_experts
    shares = [f"the network has {percent(pool.shares[0], 0)} of the weight"]
    if pool.has_experts:
        shares.append(f"UVOTE's experts have {percent(of_experts, 0)}")
    if pool.learners:
        shares.append(f"linear models have {percent(pool.shares[1:].sum() - of_experts, 0)}")
    return f"{', '.join(shares[:-1])}, and {shares[-1]}"


def _scores(held: HeldOut) -> str:
    if held.log_score is None or held.concordance is None:
        baseline = f"Ignoring the features gives {figure(held.baseline_mae)} and {figure(held.baseline_crps)}."
        return f"MAE {figure(held.mae)} and CRPS {figure(held.crps)}. {baseline}"
    scores = f"log score {figure(held.log_score)} and concordance {figure(held.concordance)}."
    if held.brier is None or held.baseline_brier is None:
        return scores
    baseline = f"Ignoring the features gives {figure(held.baseline_brier)}."
    return f"{scores} Its Brier score is {figure(held.brier)}. {baseline}"


def _signs(model: Model) -> dict[str, int]:
    return {one.name: one.sign for encoder in model.encoders for one in getattr(encoder, "constraints", ())}


def _constraints(signs: dict[str, int]) -> dict[str, str]:
    names = {
        word: [name for name in signs if signs[name] == sign] for word, sign in (("increasing", 1), ("decreasing", -1))
    }
    return {word: ", ".join(own) for word, own in names.items() if own}


def _coefficients(found: Coefficients) -> str:
    terms = {"(intercept)": found.intercept} | found.terms
    names = ["".join(letter if letter.isprintable() else " " for letter in name)[:50] for name in terms]
    width = max(map(len, names))
    lines = [f"  {name:{width}}  {value:11.5g}" for name, value in zip(names, terms.values(), strict=True)]
    more = [f"  and {len(lines) - _MAX_LISTED:,} more, which --json lists"] * (len(lines) > _MAX_LISTED)
    scale = "the log of the mean" if found.link == "log" else "the mean"
    heading = f"Coefficients of {scale}, for each unit of a number, and against each category's commonest level:"
    return "\n".join([heading, *lines[:_MAX_LISTED], *more])


def _forecaster_facts(fitted: SeriesModel) -> dict[str, Any]:
    layout = fitted.layout
    return {
        "target": layout.target,
        "kind": fitted.kind,
        "time": layout.time,
        "frequency": str(layout.clock),
        "horizon": fitted.plan.horizon,
        "seasons": fitted.plan.seasons,
        "holidays": layout.holidays,
        "series": layout.series,
        "known": layout.known,
        "static": layout.static,
        "past_only": layout.past,
        "exposure": layout.schema.exposure,
        "censored": layout.censored,
        **_constraints(fitted.plan.signs),
        "parts": fitted.model.short_method,
        "encoder": fitted.guide and f"{fitted.guide.source.name}, with a weight of {fitted.guide.weight:g}",
    }


def forecaster(fitted: SeriesModel) -> str:
    facts = {
        name: abridged(list(map(str, x)), _MAX_LISTED) if isinstance(x, list) else x
        for name, x in _forecaster_facts(fitted).items()
    }
    return "\n".join(f"{name.capitalize().replace('_', ' ') + ':':12}{fact}" for name, fact in facts.items() if fact)


def describe(settings: dict[str, Any], model: Model | CompoundModel | SeriesModel, file_format: int) -> dict[str, str]:
    """What `inspect` prints, as "text" and as "json". A file holds it, so that it can be shown without the model."""
    if isinstance(model, SeriesModel):
        return {
            "text": forecaster(model),
            "json": json.dumps(_forecaster_facts(model) | {"format": file_format}, indent=2),
        }
    if isinstance(model, CompoundModel):
        parts = {
            name: describe(settings[name], getattr(model, name), file_format) for name in ("frequency", "severity")
        }
        texts = [f"{name.capitalize()}\n{textwrap.indent(part['text'], '  ')}" for name, part in parts.items()]
        of_both = {"target": model.target_name, "kind": "compound", "format": file_format}
        return {
            "text": "\n\n".join([f"A compound model of {model.target_name}: the sum of a number of sizes.", *texts]),
            "json": json.dumps(of_both | {name: json.loads(part["json"]) for name, part in parts.items()}, indent=2),
        }
    conformal = model.conformal
    intervals = f"from the model's distribution, its spread calibrated by a factor of {model.spread.factor:.2f}"
    if conformal is not None:
        by = f", by {conformal.by}" if conformal.by else ""
        intervals = f"conformal on {counted(len(conformal.scores), 'row')}{by}"
    facts = {
        "target": model.target_name,
        "kind": model.target.kind,
        "method": settings["method"],
        "parts": model.short_method,
        "point": model.point,
        "bounds": model.target.bounds if model.target.bounds != [None, None] else None,
        "effort": settings["effort"],
        "seed": settings["random_state"],
        "rows": model.n_rows,
        "intervals": intervals,
        "format": file_format,
    }
    encoders = {one.column: one for one in cast("list[MediaEncoder]", model.encoders) if one.one_column_each}
    more: dict[str, Any] = {
        "members": model.n_members,
        **_constraints(_signs(model)),
        "exposure": model.schema.exposure,
        "columns": {column.name: column.kind for column in model.schema.columns},
        "encoders": {name: _encoder(encoder) for name, encoder in encoders.items()},
        "held_out": asdict(model.held_out),
    }
    lines = [f"{name.capitalize() + ':':12}{fact}" for name, fact in facts.items() if fact is not None]
    lines += [columns(model.schema, encoders), outcome(model)]
    if model.recipe.linear is not None:
        found = coefficients(model)
        more["coefficients"] = found._asdict()
        lines.append(_coefficients(found))
    text = "\n".join(lines)
    return {"text": text, "json": json.dumps(without_nan(facts | more), indent=2)}
