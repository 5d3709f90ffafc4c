"""Families: what a head's raw outputs mean, the loss that trains them, and the distribution that they give."""
