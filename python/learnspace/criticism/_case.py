"""A model and the answers that it is checked against."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from .. import _core
from .._frames import Frame
from .._runtime import Floats, run
from ..assess.assessment import Assessment, model_for_new_people
from ..errors import DataError, ModelError
from ..fit import Fit
from ..responses import Responses
from ..static import StaticModel

Subject: TypeAlias = StaticModel | Fit[Any]
Answers: TypeAlias = Responses | Frame | None
#: How questions were chosen: without regard to the answers, or by an adaptive test.
Selection: TypeAlias = Literal["fixed"] | Assessment | None


def require_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise ModelError(f"expected a fit, got {type(fit).__name__}; call its fit method first")


def is_fitted_to(fit: Fit[Any], responses: Responses | Frame, threads: int | None) -> bool:
    """Whether these are the answers of the fit, in any order."""
    if responses is fit._responses:
        return True
    try:
        found = fit.model.log_likelihood(responses, threads=threads)
    except DataError:
        return False
    return math.isclose(found, fit.log_likelihood, rel_tol=1e-10)


class Case:
    """A fit is checked at its estimates on its own answers, and as `predictive` on any others."""

    def __init__(self, subject: Subject, responses: Answers, threads: int | None) -> None:
        model = model_for_new_people(subject.model if isinstance(subject, Fit) else subject)
        if responses is None:
            if not isinstance(subject, Fit):
                raise DataError("a model that is not a fit needs responses to be checked against")
            responses = subject._responses
        self.responses = model._responses(responses, threads)
        if isinstance(subject, Fit) and not is_fitted_to(subject, self.responses, threads):
            model = subject.predictive
        self.model, self.run = model, run(threads)
        parts = [(group, part.core) for group, part in model._placed(self.responses)]
        if not any(core.total_weight() > 0 for _, core in parts):
            raise DataError("there is nobody to check: the responses have no rows, or no weight")
        self.core = _core.Case(model._native, parts, self.run)

    def selection(self, selection: Selection) -> _core.Selection:
        """The caller's word on how questions were chosen, which complete answers do not need."""
        if isinstance(selection, Assessment):
            return _core.Selection.replay(selection.model._native, selection.to_json())
        if selection is None and (reason := self.core.irregularity()):
            raise DataError(
                f"{reason}, so this check must know how the questions were chosen. Pass "
                'selection="fixed" if that did not depend on the answers, or the Assessment of '
                "an adaptive test to replay it"
            )
        if selection not in (None, "fixed"):
            raise ModelError(f'selection must be "fixed" or an Assessment, got {selection!r}')
        return _core.Selection.fixed()

    @cached_property
    def _patterns(self) -> list[_core.Responses]:
        return self.core.parts()

    def by_person(self, by_pattern: list[Floats], width: int = 1) -> Floats:
        """A row a person in input order, from each group's rows for its patterns."""
        rows = np.empty((self.responses.n_people, width))
        for part, core, own in zip(self.responses._parts, self._patterns, by_pattern, strict=True):
            places = slice(None) if part.rows is None else part.rows
            rows[places] = own.reshape(-1, width)[core.people()]
        return rows

    def with_people(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with the people as its first column."""
        people = self.responses.people
        return table.insert_column(0, people.alias("person") if people.name in table else people)


def pair_names(items: tuple[str, ...]) -> dict[str, pl.Series]:
    """The two items of each pair, in the core's order."""
    later, earlier = np.tril_indices(len(items), -1)
    names = pl.Series(items)
    return {"item": names.gather(earlier), "other": names.gather(later)}
