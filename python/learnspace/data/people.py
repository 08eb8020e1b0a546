"""What is known of the people who answered: their names, weights, groups and covariates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from ..errors import DataError
from ..runtime import Floats
from .frames import labels_of, refuse_first, text_of
from .names import check_distinct, names_of
from .numbering import labelled

type Rows = NDArray[np.intp]
MAX_WEIGHT = 1e15


class About(NamedTuple):
    """The names of the columns that describe a person."""

    weight: str | None = None
    group: str | None = None
    covariates: tuple[str, ...] = ()
    sampling_weight: str | None = None
    replicate_weights: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        single = (self.weight, self.group, self.sampling_weight)
        named = (*single, *self.covariates, *self.replicate_weights)
        return [name for name in dict.fromkeys(named) if name is not None]


def column_list(argument: str, given: object) -> tuple[str, ...]:
    """An argument that names several columns, or one."""
    if given is None:
        return ()
    names = [given] if isinstance(given, str) else names_of(given, argument)
    check_distinct(names)
    return tuple(names)


def check_columns(**arguments: object) -> None:
    """Refuses any of these arguments that is given, and is not the name of a column."""
    for argument, given in arguments.items():
        if given is not None and not isinstance(given, str):
            raise DataError(f"{argument} must be the name of a column, got {given!r:.80}")


def about_of(
    weight: str | None, group: str | None, covariates: object, sampling: str | None, copies: object
) -> About:
    """Checks the arguments of `Responses` that describe a person."""
    check_columns(weight=weight, group=group, sampling_weight=sampling)
    replicates = column_list("replicate_weights", copies)
    if replicates and sampling is None:
        raise DataError("replicate_weights need the sampling_weight of which they are replicates")
    if len(replicates) == 1:
        raise DataError(f"replicate_weights must name two columns or more, got {replicates[0]!r}")
    return About(weight, group, column_list("covariates", covariates), sampling, replicates)


def _numbers(column: pl.Series, expected: str, least: float = 0, most: float = np.inf) -> Floats:
    is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
    plain = column if is_number else text_of(column, expected)
    values = np.array(plain.cast(pl.Float64, strict=False).to_numpy())
    if not (is_valid := np.isfinite(values) & (values >= least) & (values <= most)).all():
        refuse_first(column, pl.Series(~is_valid), expected)
    return values


def _counts(column: pl.Series) -> Floats:
    values = _numbers(column, "a weight from 0 to 1e15", most=MAX_WEIGHT)
    # A count that was computed as a share of a total is whole but for rounding.
    whole = values.round()
    expected = "a whole number of people; for a survey's weights, pass sampling_weight= instead"
    refuse_first(column, pl.Series(abs(values - whole) > 1e-9 * whole), expected)
    return whole


@dataclass(frozen=True, eq=False)
class People:
    """Each array has a row a person. `None` stands for a column that was not given."""

    n: int
    names: pl.Series | None = None
    groups: pl.Series | None = None
    #: What each person counts for in a likelihood.
    weights: Floats | None = None
    #: In a survey, how many people each row stands for. Otherwise `weights` say that.
    survey_counts: Floats | None = None
    replicate_weights: Floats | None = None
    covariates: pl.DataFrame | None = None
    #: The row number of the first person, if these are one batch of more.
    first: int = 0

    @classmethod
    def read(
        cls,
        table: pl.DataFrame,
        about: About,
        names: pl.Series | None,
        by_person: Callable[[pl.Series], pl.Series] = lambda column: column,
    ) -> People:
        """From a table whose columns `by_person` reduces to a row a person."""
        n = table.height if names is None else len(names)
        if not about.columns:
            return cls(n, names)

        def values(name: str, read: Callable[[pl.Series], Floats]) -> Floats:
            # Every row is read first, so that an error names the caller's row.
            found = read(table[name])
            return found if len(found) == n else read(by_person(table[name]))

        def shares(column: pl.Series) -> Floats:
            return _numbers(column, "a sampling weight of 0 or more")

        def covariate(column: pl.Series) -> Floats:
            return _numbers(column, "a number; give a category a 0/1 column of its own", -np.inf)

        groups = None if about.group is None else by_person(labels_of(table[about.group]))
        counts = None if about.weight is None else values(about.weight, _counts)
        columns = {name: values(name, covariate) for name in about.covariates}
        people = cls(
            n, names, groups, counts, covariates=pl.DataFrame(columns) if columns else None
        )
        if about.sampling_weight is None:
            return people
        counts = np.ones(n) if counts is None else counts
        sampled = values(about.sampling_weight, shares)
        if not (counts * sampled).any():
            raise DataError(f"the sampling weights in {about.sampling_weight!r} are all 0")
        largest = sampled.max()
        scale = counts * counts[sampled > 0].sum() / (counts @ (sampled / largest))
        copies = [values(name, shares) / largest * scale for name in about.replicate_weights]
        return replace(
            people,
            weights=sampled / largest * scale,
            survey_counts=counts,
            replicate_weights=np.column_stack(copies) if copies else None,
        )

    def with_weights(self, weights: ArrayLike) -> People:
        try:
            values = np.array(weights, dtype=np.float64)
        except TypeError, ValueError:
            raise DataError(f"weights must be numbers, got {weights!r:.80}") from None
        if values.shape != (self.n,) or not ((values >= 0) & (values <= MAX_WEIGHT)).all():
            raise DataError(f"weights must be {self.n} numbers from 0 to 1e15, one a person")
        return replace(self, weights=values, replicate_weights=None)

    def weights_of(self, rows: Rows | None) -> Floats | None:
        """The weights of some people or of all, if there are any."""
        return self.weights if rows is None or self.weights is None else self.weights[rows]

    def by_group(self) -> list[tuple[str | None, Rows | None]]:
        """Each group, in the order of the names, and its people if they are not all."""
        if self.groups is None:
            return [(None, None)]
        names, places = labelled(self.groups)
        ends = np.cumsum(np.bincount(places, minlength=len(names)))
        members = np.split(np.argsort(places, kind="stable"), ends)
        return [(names[at], members[at]) for at in sorted(range(len(names)), key=names.__getitem__)]
