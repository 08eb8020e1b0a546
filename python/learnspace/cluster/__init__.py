"""Answers on a Dask cluster."""

from .partitioned import Partitioned

__all__ = ["Partitioned"]
