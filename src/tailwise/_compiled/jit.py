"""How functions are compiled."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered for vector instructions. The order depends on a loop's length alone, so never on other rows.
# Reordering turns math.isfinite into a constant, so compare with infinity instead.
_REORDERED: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "_nrt": False}


def compiled(function: Callable[..., Any]) -> Any:
    """On first use. The machine code is kept on disk, if some folder can be written to."""
    try:
        return numba.njit(cache=True, **_OPTIONS, **_REORDERED)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS, **_REORDERED)(function)


def helper(function: Callable[..., Any]) -> Any:
    """For a function that only compiled code calls. It allocates nothing, so it need count no references."""
    return numba.njit(**_OPTIONS, **_REORDERED, **_INNER)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """For a formula that a vectorised loop calls. Its operations keep their order."""
    return numba.njit(forceinline=True, fastmath={"contract"}, **_OPTIONS, **_INNER)(function)


class _Notice(event.Listener):
    """It hears nothing of code that comes from the cache."""

    is_given = False

    def on_start(self, event: Any) -> None:
        if not self.is_given and event.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.is_given = True
            logging.getLogger("tailwise").info("Compiling for this machine. Later runs will start sooner.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Notice())
