"""Structures, answers, names and times."""
