"""Adaptive tests, their rules, and studies that compare them."""
