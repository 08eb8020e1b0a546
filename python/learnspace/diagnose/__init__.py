"""Scores, and how well a model fits."""
