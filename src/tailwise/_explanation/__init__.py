"""Explanations: the effect of one column, and each column's part in one row's prediction."""
