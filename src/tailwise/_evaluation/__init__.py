"""Scores of predictions, and a model's whole evaluation."""
