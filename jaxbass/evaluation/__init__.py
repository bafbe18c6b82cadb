"""Folds, scores and baselines."""
