"""Checks on models and fits."""
