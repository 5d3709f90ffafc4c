"""Whole, trustworthy predictive distributions for counts and long-tailed values."""

from importlib.metadata import version as _version

import lazy_loader as _lazy_loader

# The names in __init__.pyi load on first use, so that `tailwise --help` does not wait for PyTorch.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__version__ = _version(__name__)
