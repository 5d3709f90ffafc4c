"""Whole, trustworthy predictive distributions for counts and long-tailed values."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tailwise import distributions, metrics, nn, plots
    from tailwise._estimators.base import CountRegressor, Regressor, load
    from tailwise._evaluation.compare import compare
    from tailwise._evaluation.comparison import Comparison
    from tailwise._evaluation.evaluation import Evaluation, evaluate
    from tailwise._methods.rarity_weights import rarity_weights
    from tailwise._utils.errors import InputError, TailwiseWarning

__all__ = [
    "Comparison",
    "CountRegressor",
    "Evaluation",
    "InputError",
    "Regressor",
    "TailwiseWarning",
    "compare",
    "distributions",
    "evaluate",
    "load",
    "metrics",
    "nn",
    "plots",
    "rarity_weights",
]

# Names load on first use, so that `tailwise --help` does not wait for PyTorch.
_HOMES = {
    "_evaluation.comparison": ("Comparison",),
    "_evaluation.compare": ("compare",),
    "_utils.errors": ("InputError", "TailwiseWarning"),
    "_estimators.base": ("CountRegressor", "Regressor", "load"),
    "_methods.rarity_weights": ("rarity_weights",),
    "_evaluation.evaluation": ("Evaluation", "evaluate"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), None)
    return import_module(f"{__name__}.{name}") if home is None else getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return __all__
