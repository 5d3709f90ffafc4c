"""The heads, losses and the Double Poisson as PyTorch modules, for a network of your own."""

from tailwise.nn._double_poisson import DoublePoisson, DoublePoissonLoss
from tailwise.nn._head import Head
from tailwise.nn._loss import Loss

__all__ = ["DoublePoisson", "DoublePoissonLoss", "Head", "Loss"]
