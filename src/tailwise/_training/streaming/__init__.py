"""Fitting a table that is larger than memory: an even sample sets the model up, and every row trains it."""
