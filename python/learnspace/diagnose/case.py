"""A model and the answers that it is checked against."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import _core
from ..assess.assessment import Assessment
from ..data.frames import Frame
from ..data.log import Log
from ..data.names import Labels, Numbers
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..estimate.fit import Fit
from ..measure.subject import in_input_order, is_fitted_to, refuse_covariates, require_local
from ..models.static import StaticModel
from ..models.tracing.base import ModelOverTime
from ..runtime import Floats, run

type Subject = StaticModel | ModelOverTime | Fit[Any]
type Answers = Responses | Frame | None
#: How questions were chosen: without regard to the answers, or by an adaptive test.
type Selection = Literal["fixed"] | Assessment | None
#: One group's person, item, category and instance in each row, and each person's weight.
type Shown = tuple[Numbers, Numbers, NDArray[np.int8], Numbers, Floats]


def require_model(model: object) -> StaticModel | ModelOverTime:
    if not isinstance(model, StaticModel | ModelOverTime):
        raise ModelError(
            "expected a Blim, a Network, a model of learning or a fit of one, got "
            f"{type(model).__name__}"
        )
    return model


class Case(ABC):
    """What differs between the checks of a model of one moment and those of a model of learning."""

    core: _core.Case
    items: tuple[str, ...]

    def __init__(self, responses: Responses, threads: int | None) -> None:
        self.responses, self.run = responses, run(threads)
        if not responses.weights.sum() > 0:
            raise DataError("there is nobody to check: the responses have no rows, or no weight")

    @abstractmethod
    def selection(self, selection: Selection) -> _core.Selection:
        """The caller's word on how questions were chosen, for simulating the people again."""

    @abstractmethod
    def peers(self, selection: Selection) -> _core.Selection | None:
        """The same for person fit, or `None` if that can do without simulated people."""

    @abstractmethod
    def require_predictable(self, selection: Selection) -> None:
        """Refuses a selection that would give the predicted answers away."""

    @abstractmethod
    def predictions(self) -> Floats:
        """The expected scores, in the shape that `PredictiveFit.predictions` describes."""

    @abstractmethod
    def shown(self, log: Log, item: Numbers, instance: Numbers) -> list[Shown]:
        """The log as the core's test of instances takes it, given each row's item and instance."""

    def families(self, log: Log) -> Labels | None:
        """What the log's items are instances of, and each row's, if the model has such a thing."""
        return None

    @cached_property
    def patterns(self) -> Numbers:
        """Each person's pattern in the core, in input order."""
        return self.core.people()

    def by_person(self, by_pattern: Floats, width: int = 1) -> Floats:
        """A row a person in input order, from a row a pattern."""
        return by_pattern.reshape(-1, width)[self.patterns]

    def with_people(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with the people as its first column."""
        people = self.responses.people
        return table.insert_column(0, people.alias("person") if people.name in table else people)


def _check_selection(selection: Selection) -> None:
    if not isinstance(selection, Assessment) and selection not in (None, "fixed"):
        raise ModelError(f'selection must be "fixed" or an Assessment, got {selection!r}')


class Snapshot(Case):
    """Answers from people whose knowledge stands still."""

    def __init__(self, model: StaticModel, responses: Responses, threads: int | None) -> None:
        refuse_covariates(model, "this check")
        super().__init__(responses, threads)
        parts = [(group, part.core) for group, part in model.placed(responses)]
        self.items, self.core = model.items, _core.Case(model.core, parts, self.run)

    def selection(self, selection: Selection) -> _core.Selection:
        _check_selection(selection)
        if isinstance(selection, Assessment):
            if not isinstance(selection.model, StaticModel):
                raise ModelError("selection must be an Assessment of a Blim or a Network")
            return _core.Selection.replay(selection.model.core, selection.to_json())
        if selection is None and (reason := self.core.irregularity()):
            raise DataError(
                f"{reason}, so this check must know how the questions were chosen. Pass "
                'selection="fixed" if that did not depend on the answers, or the Assessment of '
                "an adaptive test to replay it"
            )
        return _core.Selection.fixed()

    def peers(self, selection: Selection) -> _core.Selection:
        return self.selection(selection)

    def require_predictable(self, selection: Selection) -> None:
        if isinstance(selection, Assessment):
            raise DataError(
                "in an adaptive test, later questions give away an answer that is left out; use "
                "cross_validate, check_items or check_posterior"
            )
        self.selection(selection)

    def predictions(self) -> Floats:
        return self.by_person(self.core.expected_scores(self.run), len(self.items))

    def shown(self, log: Log, item: Numbers, instance: Numbers) -> list[Shown]:
        places = {name: at for at, name in enumerate(self.items)}
        item = np.array([places[name] for name in log.items], dtype=np.uint32)[item]
        weights, logs = self.responses.weights, []
        for part in self.responses.parts:
            _, person, _, category = log.answers_of(part.rows)
            own = slice(None) if part.rows is None else np.isin(log.person, part.rows)
            people = slice(None) if part.rows is None else part.rows
            logs.append((person, item[own], category, instance[own], weights[people]))
        return logs

    @cached_property
    def patterns(self) -> Numbers:
        return in_input_order(self.responses, self.core.people(), ())


class History(Case):
    """A log from people who learn. Each answer is set against its forecast from earlier ones."""

    def __init__(self, model: ModelOverTime, responses: Responses, threads: int | None) -> None:
        super().__init__(responses, threads)
        self._model = model
        self.items, self.core = model.case(responses, self.run)

    def selection(self, selection: Selection) -> _core.Selection:
        _check_selection(selection)
        if selection != "fixed":
            raise DataError(
                f"under a {type(self._model).__name__}, people can be simulated again only with "
                'the same practice. Pass selection="fixed" if neither the questions nor the time '
                "of stopping depended on the answers. Otherwise use predictive_fit, check_items, "
                "check_pairs, check_instances, or check_people without a selection"
            )
        return _core.Selection.fixed()

    def peers(self, selection: Selection) -> _core.Selection | None:
        return None if selection is None else self.selection(selection)

    def require_predictable(self, selection: Selection) -> None:
        _check_selection(selection)

    def predictions(self) -> Floats:
        return self.core.expected_scores(self.run)

    def families(self, log: Log) -> Labels | None:
        return self._model.families(log)

    def shown(self, log: Log, item: Numbers, instance: Numbers) -> list[Shown]:
        # An answer with several skills counts under each of them, but once under its item.
        answers = log.answers_of(None)[3] if item is log.item else log.answers
        return [(log.person, item, answers, instance, self.responses.weights)]


def case_of(subject: Subject, responses: Answers, threads: int | None) -> Case:
    """A fit is checked at its estimates on its own answers, and as `predictive` on any others."""
    model = require_model(subject.model if isinstance(subject, Fit) else subject)
    if responses is None:
        if not isinstance(subject, Fit):
            raise DataError("a model that is not a fit needs responses to be checked against")
        responses = subject.responses
    responses = model.read(responses, threads)
    require_local(responses)
    if isinstance(subject, Fit) and not is_fitted_to(subject, responses, threads):
        model = require_model(subject.predictive)
    if isinstance(model, StaticModel):
        return Snapshot(model, responses, threads)
    return History(model, responses, threads)


def pair_names(items: tuple[str, ...]) -> dict[str, pl.Series]:
    """The two items of each pair, in the core's order."""
    later, earlier = np.tril_indices(len(items), -1)
    names = pl.Series(items)
    return {"item": names.gather(earlier), "other": names.gather(later)}
