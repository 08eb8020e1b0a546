"""What a model says of each person and each class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from .. import _core
from ..data.frames import Frame, column_names, to_frame
from ..data.names import quoted
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..runtime import Floats, run, whole
from .subject import (
    Fitted,
    Static,
    in_input_order,
    is_local,
    is_static,
    refuse_covariates,
    require_local,
    static,
    statistics,
    table_of,
)

#: With so many people in each group and on each item, estimates need no strength from the others.
WELL_MEASURED = 200

#: The name of a column, or a label for each person.
type Classes = str | Iterable[object] | None


def traits_of(model: Static) -> list[str]:
    """The traits that are reported or, if none is, the others."""
    return [name for name in model.traits if name in model.reported] or list(model.traits)


def is_well_measured(fit: Fitted) -> bool:
    """Whether a fit reports traits alone, and has many people in each group and on each item."""
    model, responses = fit.model, fit.responses
    if not (is_static(model) and is_local(responses) and {*traits_of(model)} == {*model.reported}):
        return False
    parts = [part.core for part in responses.patterns]
    answering = _core.n_answering(model.core, parts, run(None))
    return min(*(part.total_weight() for part in parts), *answering) >= WELL_MEASURED


def _moments(model: Static, responses: Responses, traits: list[str], threads: int | None) -> Floats:
    """People by traits by the posterior mean and standard deviation."""
    require_local(responses)
    model = model.with_unseen(responses)

    def of_piece(piece: Responses) -> Floats:
        found = statistics(model, piece, threads).abilities(traits, run(threads))
        return in_input_order(piece, found, (len(traits), 2))

    return np.concatenate([of_piece(piece) for piece in responses.pieces()])


def _trait_columns(traits: list[str], moments: Floats) -> list[pl.Series]:
    return [
        pl.Series(name + ending, moments[:, at, which])
        for at, name in enumerate(traits)
        for which, ending in enumerate(("", "_se"))
    ]


def abilities(model: object, responses: Responses | Frame, threads: int | None) -> pl.DataFrame:
    model = static(model, "abilities", "Use mastery or report")
    if not (traits := traits_of(model)):
        raise ModelError(
            "abilities are values of a trait, and this model has none; for the mastery of "
            f"{quoted(model.reported)}, use report"
        )
    responses = model.read_new(responses, threads)
    moments = _moments(model, responses, traits, threads)
    return table_of(responses.people, *_trait_columns(traits, moments))


def plausible_values(
    model: object, responses: Responses | Frame, n: int, seed: int, threads: int | None
) -> pl.DataFrame:
    model = static(model, "plausible_values", "Use mastery or report")
    n, seed, responses = whole("n", n, 1), whole("seed", seed), model.read_new(responses, threads)
    model, traits = model.with_unseen(responses), traits_of(model)
    names = list(dict.fromkeys([*traits, *model.reported]))
    if len(names) > 1:
        refuse_covariates(model, "a joint draw of several variables")
    found = statistics(model, responses, threads).plausible_values(names, n, seed, run(threads))
    values = in_input_order(responses, found, (n, len(names))).reshape(-1, len(names))
    person, draw = np.divmod(np.arange(len(values)), n)
    return table_of(
        responses.people.gather(person),
        pl.Series("draw", draw + 1),
        *(
            pl.Series(name, column)
            if name in traits
            else pl.Series(name, model.reported_codebooks[name].values(column.astype(np.int8)))
            for name, column in zip(names, values.T, strict=True)
        ),
    )


def _classes(by: Classes, given: Responses | Frame, responses: Responses) -> pl.Series:
    """Each person's class."""
    if not isinstance(by, str):
        if not isinstance(by, Iterable):
            raise DataError(f"by must be a column's name or a label for each person, got {by!r}")
        labels = by if isinstance(by, pl.Series) else pl.Series("class", list(by), strict=False)
        if len(labels) != responses.n_people:
            raise DataError(f"by has {len(labels)} labels for {responses.n_people} people")
        return labels.alias(labels.name or "class")
    log, groups = responses.log, responses.person_groups
    if not isinstance(given, Responses) and by in column_names(given):
        column = to_frame(given, [by]).to_series()
        return column if log is None else log.by_person(column)
    if log is not None and by in log.frame:
        return log.by_person(log.frame[by])
    if groups is not None and by in ("group", groups.name):
        return groups.alias(by)
    raise DataError(
        f"by={by!r} is not a column of the answers. Pass a frame that has it, Responses with it "
        "as their group, or a label for each person as by"
    )


def _by_class(classes: pl.Series, weights: Floats, columns: list[pl.Series]) -> pl.DataFrame:
    people = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    weight = pl.col("weight")
    means = (
        people.with_columns(label=classes, weight=weights)
        .group_by("label")
        .agg(weight.sum(), (pl.col(people.columns) * weight).sum() / weight.sum())
        .sort("label", nulls_last=True)
        .fill_nan(None)
    )
    names = [classes.name, "n", *(column.name for column in columns)]
    return table_of(*(column.alias(name) for column, name in zip(means, names, strict=True)))


def report(model: Any, given: Responses | Frame, by: Classes, threads: int | None) -> pl.DataFrame:
    responses = (model.read_new if is_static(model) else model.read)(given, threads)
    classes = None if by is None else _classes(by, given, responses)
    names = list(model.reported if is_static(model) else model.skills)
    traits = [name for name in traits_of(model) if name in names] if is_static(model) else []
    columns = []
    if traits:
        columns = _trait_columns(traits, _moments(model, responses, traits, threads))
        columns = columns if classes is None else columns[::2]
    if len(traits) < len(names):
        # A model of learning may add columns for skills that it never saw.
        mastery = zip(names, model.mastery(responses, threads=threads).T, strict=False)
        columns += [pl.Series(name, column) for name, column in mastery if name not in traits]
    if classes is None:
        return table_of(responses.people, *columns)
    return _by_class(classes, responses.weights, columns)
