"""Giving a trained network its pool: the other learners, and the recalibration that held-out rows choose."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from tailwise._data.splitters import Split
from tailwise._methods.families.adaptive import Adaptive
from tailwise._methods.families.kernels import UnboundedKernel
from tailwise._model.experts import Experts
from tailwise._model.pool import Pool
from tailwise._training.candidate import Candidate
from tailwise._training.experts import experts_help
from tailwise._training.learners import Learners, fit_learners
from tailwise._training.pooling import HeldPredictions, fit_pool, refit_location
from tailwise._utils.deadline import Deadline

_MAX_ROWS = 60_000
_MAX_TRIED = 10_000  # rows
_MAX_TUNED = 2000  # rows, each of which costs a pass through a backbone
_IN_SAMPLE_WORTH = 100  # rows: enough to show what only some learners have learned, and too few to show overfitting


def stack(
    validated: Candidate, final: Candidate, split: Split, rng: np.random.Generator, deadline: Deadline
) -> tuple[Candidate, Candidate]:
    """Both with a pool. If the final model has learned from the held-out rows, their surprises set only its shape."""
    family = validated.model.recipe.family
    assert isinstance(family, Adaptive)
    learners = fit_learners(validated.data, split, family, deadline.share(0.3))
    held_out = np.flatnonzero(split.val_mask.any(0))
    pool = Pool(learners.fitted)
    if validated.experts is not None:
        tried = _predictions(_with_experts(validated), learners, rng.permutation(held_out)[:_MAX_TRIED], split, rng)
        with_experts = Pool(learners.fitted, has_experts=True)
        if experts_help(_limited(with_experts, tried.whole), tried.held):
            pool = with_experts
    is_final = final is validated
    if pool.has_experts:
        validated, final = map(_with_experts, (validated, final))
    whole = _predictions(validated, learners, held_out, split, rng)
    held = whole.held
    never_held = np.flatnonzero(~split.val_mask.any(0))
    others = _predictions(validated, learners, never_held, split, rng) if len(never_held) else None
    known = whole if others is None or split.members_hold_folds else others
    pool = _limited(pool, known.whole)
    pool = fit_pool(pool, held, others and others.held, rng, deadline.share(0.4))
    pool = replace(pool, n_effective=_effective_rows(pool, held, validated.data.n_all_rows, not is_final))
    if is_final:
        pooled = _with_pool(validated, pool, learners)
        return pooled, pooled
    earlier = refit_location(pool, known.whole, _IN_SAMPLE_WORTH, rng, deadline.share(0.2))
    refitted = learners.refit(deadline.share(0.2))
    every = _predictions(final, refitted, np.arange(split.n_rows), split, rng).whole
    later = _limited(replace(pool, learners=refitted.fitted), every)
    later = refit_location(later, every, _IN_SAMPLE_WORTH, rng, deadline.share(0.3))
    return _with_pool(validated, earlier, learners), _with_pool(final, later, refitted)


def _with_experts(candidate: Candidate) -> Candidate:
    assert candidate.experts is not None
    experts = Experts(candidate.experts.architecture, candidate.experts.weights)
    return candidate._replace(model=replace(candidate.model, experts=experts))


class _Predictions(NamedTuple):
    whole: HeldPredictions
    """By every member."""
    held: HeldPredictions
    """By the members that held each row out."""


def _predictions(
    candidate: Candidate, learners: Learners, rows: np.ndarray, split: Split, rng: np.random.Generator
) -> _Predictions:
    """The linear models' members differ by their uncertainty alone, so here each gives its mean."""
    data = candidate.data
    picked = rng.permutation(rows)[: _MAX_TUNED * data.unit if candidate.is_tuned else _MAX_ROWS][:_MAX_ROWS]
    predicted = candidate.predict_held(split, picked)
    recipe = candidate.model.recipe
    observed = data.with_varying_exposure(data.observations)[picked]
    if recipe.weighting is not None:  # the method leans towards rare labels on purpose
        table = recipe.weighting.table(data.observations[: data.n_train])
        observed = replace(observed, weight=observed.weight * table(observed.y))
    inputs = {name: x[picked].mean(1, keepdim=True) for name, x in learners.inputs.items()}
    return _Predictions(
        *(HeldPredictions(torch.from_numpy(one.raw), inputs, observed, recipe, data.target) for one in predicted[1:])
    )


def _limited(pool: Pool, known: HeldPredictions) -> Pool:
    """A held-out prediction may itself have run away, so no range passes the extreme labels, if they are exact."""
    kernel = known.family.kernel
    evidence = known.evidence(replace(pool, ranges={}))
    shifts = torch.cat([torch.zeros_like(evidence.locations[:1]), evidence.shifts])
    ranges = {
        "components": _range(evidence.outputs.components[:1]),
        "locations": _range(torch.cat([evidence.locations, evidence.locations + shifts], 1)),
        "widths": _range(evidence.widths),
    }
    if isinstance(kernel, UnboundedKernel):
        observed = known.observations
        rates = observed.y * (1 if observed.exposure is None else known.target.exposure_unit / observed.exposure)
        extremes = [rates.argmin(), rates.argmax()]
        window = known.labels.window
        is_open = np.zeros(2, bool) if window is None else window.applies.numpy()[extremes]
        is_open[0] |= not kernel.is_signed(known.target)
        ends = np.where(
            is_open, [-1e30, 1e30], kernel.locate(torch.tensor(rates[extremes] * 1.0), known.target).numpy()
        )
        ranges |= {name: ranges[name].clip(*ends) for name in ("components", "locations")} | {"labels": ends[:, None]}
    return replace(pool, ranges=ranges)


def _range(values: torch.Tensor) -> np.ndarray:
    return torch.stack(values.flatten(1).aminmax(dim=1)).numpy()


def _effective_rows(pool: Pool, held: HeldPredictions, n_rows: int, is_later: bool) -> float:
    """Fewer than the rows if the errors of a group go together, or if the later rows' mean has drifted."""
    observed = held.observations
    raw = pool(held.raw, held.inputs, held.family, held.target)
    means = held.family.location(raw, held.labels.log_exposure, held.target).mean((0, 1)).numpy()
    errors = observed.y - means.clip(observed.y.min(), observed.y.max())
    errors = errors.clip(*np.quantile(errors, [0.01, 0.99]))
    errors_of_level = observed.y - means
    share = observed.weight / observed.weight.sum()
    errors -= share @ errors
    variance = share @ errors**2
    if not variance:
        return float(n_rows)
    by_group = np.bincount(observed.group_codes(), share * errors)
    inflation = max(by_group @ by_group * len(errors) / variance, 1)
    bias = share @ errors_of_level
    whole = share @ (errors_of_level - bias) ** 2 + 1e-300
    drift = max(bias**2 / whole - inflation / len(errors), 0) * is_later
    return round(1 / (inflation / n_rows + drift), 2) + 0.01


def _with_pool(candidate: Candidate, pool: Pool, learners: Learners) -> Candidate:
    return candidate._replace(model=replace(candidate.model, pool=pool), inputs=candidate.inputs | learners.inputs)
