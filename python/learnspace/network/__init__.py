"""Bayesian networks of skills and tasks."""
