"""Fitting, and what a fit says of its estimates."""
