"""Tells whether two fits are of the same answers, without keeping or sorting those."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..runtime import Floats
from .log import Log


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Sums over the people, by weight, of numbers that their answers scramble into.

    The order of rows and items, the groups, and wide or long form make no difference.

    Attributes:
        answers: From each person's answers in any order.
        sequences: From their answers in order, for a model to which that matters.
    """

    answers: Floats
    sequences: float | None = None

    def matches(self, other: Fingerprint) -> bool:
        """Whether the answers are the same, but for the rounding of the sums."""
        ours, theirs = list(self.answers), list(other.answers)
        if self.sequences is not None and other.sequences is not None:
            ours, theirs = [*ours, self.sequences], [*theirs, other.sequences]
        return np.allclose(ours, theirs, rtol=1e-10, atol=0)


def of_sequences(log: Log, weights: Floats) -> float:
    """`Fingerprint.sequences` of a log."""
    _, person, item, answers = log.answers_of(None)
    order = np.arange(len(person)) if log.order is None else log.order
    names = pl.Series(log.items, dtype=pl.String).hash().gather(item)
    rows = pl.DataFrame({"person": person, "item": names, "answer": answers, "order": order})
    rows = rows.filter(pl.col("answer") >= 0).with_columns(
        pl.col("order").rank("dense").over("person")
    )
    keys = np.zeros(len(weights), dtype=np.uint64)
    np.add.at(keys, rows["person"].to_numpy(), rows.drop("person").hash_rows().to_numpy())
    return float(weights @ (keys / 2.0**64))
