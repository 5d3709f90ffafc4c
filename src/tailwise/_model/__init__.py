"""A fitted model, and prediction from it."""
