"""From a method's name and the target to a checked recipe."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._methods import names
from tailwise._methods.families.base import POSITIVE, REAL, Family, Likelihood
from tailwise._methods.families.monotone import Monotone
from tailwise._methods.part import Part, Recipe
from tailwise._methods.rebalancing.heads import HeadPlan
from tailwise._methods.registry import PARTS
from tailwise._methods.settings import Media, Training
from tailwise._utils import InputError


def _auto(target: TargetStats) -> str:
    return ("trials_pool" if target.has_trials else "count_pool" if target.kind == "count" else "pool") + "+trees"


def plain_likelihood(target: TargetStats, of_counts: str = "poisson", of_amounts: str = "log_normal") -> str:
    if target.kind == "count":
        return "binomial" if target.has_trials else of_counts
    return "gaussian" if target.positive is None else of_amounts


def is_auto(method: str) -> bool:
    return isinstance(method, str) and "auto" in names.split(method, "+")


def names_real_family(method: str) -> bool:
    """Whether it names a family whose values can be negative."""
    named = (PARTS.get(word.partition("(")[0]) for word in names.split(str(method), "+"))
    return any(part is not None and issubclass(part, Family) and part.support == REAL for part in named)


def replace_auto(method: str, meaning: str) -> str:
    return (
        "+".join(meaning if word == "auto" else word for word in names.split(method, "+"))
        if is_auto(method)
        else method
    )


SHORTHANDS: dict[str, Callable[[TargetStats], str]] = {
    "auto": _auto,
    "plain": lambda target: "l1" if target.follow_up is None and not target.has_trials else plain_likelihood(target),
    "hurdle": lambda _: "log_normal+mixture(components=3)+zero_inflated",
}


def parts_of(method: str, target: TargetStats) -> list[Part]:
    """The method's parts in the order that they join, the first being its one family."""
    if not isinstance(method, str):
        raise InputError(f"method must be a name such as 'auto' or 'sqinv+lds', but it is {method!r}.")
    parts = list(_expand(method, target))
    parts += [Monotone()] if target.is_constrained and Monotone() not in parts else []
    parts = sorted(parts, key=lambda part: (part.priority, names.spell(part)))
    families = [part for part in parts if isinstance(part, Family)]
    if len(families) > 1:
        raise InputError(
            f"method {method!r} has two losses, {' and '.join(map(names.spell, families[:2]))}, "
            "but a model is trained on one. Keep one of them."
        )
    uses = Counter(map(type, parts))
    if repeated := next((part for part in parts if uses[type(part)] > 1), None):
        raise InputError(f"method {method!r} holds {names.spell(repeated)} twice. Name each part once.")
    if families:
        return parts
    return [names.parse(next(filter(None, (part.usual_family(target) for part in parts)), "l1")), *parts]


def assemble(parts: Sequence[Part]) -> Recipe:
    family, *others = parts
    if not isinstance(family, Family):
        raise InputError(f"a method must start with a family, but it starts with {names.spell(family)}.")
    recipe = Recipe(family, HeadPlan(), Training(), Media())
    for part in others:
        try:
            part.apply(recipe)
        except InputError as error:
            raise InputError(f"method {name_of(parts)!r} makes no sense: {error}") from None
    return recipe


def check_method(parts: Sequence[Part], observations: Observations, target: TargetStats) -> None:
    """Refuse labels that the method cannot learn from."""
    recipe = assemble(parts)
    family = recipe.family
    y = observations.y
    if observations.low is not None and family.support == POSITIVE and not family.has_extra_zeros:
        y = np.where(y == 0, 1.0, y)  # a duration of 0 is one that was too short to record
    family.check(y, target)
    if observations.is_fully_observed:
        return
    is_rebalanced = recipe.weighting or recipe.regularisers or recipe.heads.experts_differ
    if is_rebalanced or not isinstance(family, Likelihood):
        cause = "weighs rows by their labels" if is_rebalanced else "takes every label as exact"
        raise InputError(
            f"method {name_of(parts)!r} {cause}, and some of these are censored or truncated. "
            "Use auto, or a likelihood such as weibull, log_normal, gaussian or negative_binomial."
        )


def name_of(parts: Sequence[Part], in_full: bool = False) -> str:
    return "+".join(names.spell(part, in_full) for part in parts)


def _expand(method: str, target: TargetStats) -> Iterator[Part]:
    for word in names.split(method, "+"):
        if word in SHORTHANDS:
            yield from _expand(SHORTHANDS[word](target), target)
        else:
            yield names.parse(word, tuple(SHORTHANDS))
