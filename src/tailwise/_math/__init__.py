"""Numerical building blocks on tensors, shared by the losses and the distributions."""
