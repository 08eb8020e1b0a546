"""What all models share: parameters, fitting and saving."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Never, Protocol, Self

import numpy as np
import polars as pl

from .. import _core
from ..data.fingerprint import Fingerprint, of_sequences
from ..data.frames import Frame
from ..data.names import Labels, Vocabulary
from ..data.responses import Responses
from ..errors import ModelError
from ..estimate.coefficients import Coefficient
from ..estimate.constraints import Bounds, Fixed, Tied, as_mapping, resolve
from ..estimate.fit import Fit
from ..estimate.protocols import Data
from ..estimate.validation import CrossValidation, cross_validate
from ..runtime import Floats, Progress, Run, flag, number, run, running, whole
from .storage import opened, write_text


class Core(Protocol):
    """A model in the Rust core."""

    def with_values(self, values: Floats) -> Self: ...
    def values(self) -> Floats: ...
    def labels(self) -> tuple[list[str], list[str], list[int | None], list[bool]]: ...
    def parameters(self) -> _core.Parameters: ...
    def groups(self) -> list[str]: ...
    def to_json(self) -> str: ...


class Model(ABC):
    """An immutable specification. `fit` returns a `Fit` and changes nothing."""

    @property
    @abstractmethod
    def core(self) -> Core: ...

    @classmethod
    @abstractmethod
    def from_core(cls, core: Any) -> Self: ...

    @abstractmethod
    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        """The caller's responses, checked against this model."""

    @abstractmethod
    def bind(self, responses: Responses, run: Run) -> Data: ...

    @abstractmethod
    def for_fitting(self, responses: Responses, fixed: Mapping[Any, Any]) -> tuple[Self, list[str]]:
        """The model whose parameters a fit estimates, and what the summary should say of it."""

    @abstractmethod
    def item_table(self) -> pl.DataFrame:
        """A row for each item, for `Fit.items`."""

    @abstractmethod
    def _is_prior(self) -> pl.Expr:
        """Which rows of the labels belong to the prior."""

    def read_new(self, responses: Responses | Frame, threads: int | None) -> Responses:
        """Like `read`, for answers that may have names which this model never saw."""
        return self.read(responses, threads)

    def with_unseen(self, responses: Responses) -> Self:
        """This model, with effect zero for the names in these answers that it never saw."""
        return self

    def names_in(self, responses: Responses) -> Iterable[tuple[Vocabulary, Labels]]:
        """Each kind of name that this model has parameters for, with each row's name."""
        return ()

    def unseen(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """The names in these answers that the model never saw: `kind`, `name` and their `rows`."""
        found = []
        for known, labels in self.names_in(self.read_new(responses, threads)):
            codes, unseen = known.match(labels)
            rows = np.bincount(codes, minlength=len(known.names) + len(unseen))[len(known.names) :]
            found += [(known.kind, *pair) for pair in zip(unseen, rows.tolist(), strict=True)]
        schema = {"kind": pl.String, "name": pl.String, "rows": pl.Int64}
        return pl.DataFrame(found, schema, orient="row")

    def fingerprint_of(self, responses: Responses) -> Fingerprint:
        """What tells the answers that this model reads from any others."""
        log = responses.log
        sequences = None if log is None else of_sequences(log, responses.weights)
        return Fingerprint(responses.fingerprint(responses.items), sequences)

    def centred(self, responses: Responses, threads: int | None) -> Self:
        """The model on which the effects of a fit from this one are centred."""
        return self

    def trade_offs(self, constraints: str, run: Run) -> set[int]:
        """The parameters that one answer to each item cannot identify, as far as is known."""
        return set()

    def known_trade_offs(self) -> list[tuple[str, str, str]]:
        """An item and two of its parameters that trade off, where that is known without work."""
        return []

    def n_possible_patterns(self) -> int | None:
        """The number of possible complete patterns in all groups, if there is such a number."""
        return None

    def with_values(self, values: Floats) -> Self:
        return self.from_core(self.core.with_values(values))

    @cached_property
    def values(self) -> Floats:
        return self.core.values()

    @cached_property
    def named(self) -> _core.Parameters:
        """The values under their names."""
        return self.core.parameters()

    def with_covariates_of(self, model: Self, responses: Responses | None = None) -> Self:
        """This model with the covariates of `model`, and any further ones of `responses`."""
        return self

    def coefficients(self) -> list[Coefficient]:
        """The rows of `Fit.coefficients`."""
        return []

    def group_sizes(self, data: Data, run: Run) -> list[float]:
        """The people in each group, where that decides which groups set a trait's scale."""
        return []

    def rescaled(self, constraints: str, counts: Floats) -> tuple[Self, str] | None:
        """These estimates on a better scale or grid, and the constraints that hold them there."""
        return None

    @cached_property
    def labels(self) -> pl.DataFrame:
        kinds, owners, groups, is_probability = self.core.labels()
        labels = pl.DataFrame(
            {"parameter": kinds, "item": owners, "group": groups, "is_probability": is_probability},
            schema={
                "parameter": pl.String,
                "item": pl.String,
                "group": pl.UInt32,
                "is_probability": pl.Boolean,
            },
        )
        names = pl.Series(self.core.groups(), dtype=pl.String)
        return labels.with_columns(
            pl.col("item").replace("", None), group=names.gather(labels["group"])
        ).with_columns(is_prior=self._is_prior())

    def named_labels(self) -> pl.DataFrame:
        """`parameter`, `item` and, with groups, `group`, for people to read."""
        return self.labels.select("parameter", "item", *(["group"] if self.core.groups() else []))

    def parameters(self) -> pl.DataFrame:
        """Every parameter: `parameter`, `item`, `group` if there are groups, and `value`."""
        return self.named_labels().with_columns(value=self.values)

    def log_likelihood(self, responses: Responses | Frame, *, threads: int | None = None) -> float:
        """The logarithm of the probability of all the answers, in nats."""
        responses = self.read(responses, threads)
        model = self.with_unseen(responses)
        return model.bind(responses, run(threads)).expect(model.core, run(threads))[0]

    def fit(
        self,
        responses: Responses | Frame,
        method: Literal["ml", "md", "mdml"] = "ml",
        accelerate: bool = True,
        starts: int | None = None,
        max_iter: int = 10_000,
        tol: float | None = None,
        informative: bool = True,
        smoothing: float = 0,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = None,
        *,
        fixed: Fixed = None,
        bounds: Bounds = None,
        tied: Tied = None,
        **unknown: Never,
    ) -> Fit[Self]:
        """Estimates the parameters.

        Args:
            responses: A frame, or `Responses`.
            method: Maximum likelihood or, for a BLIM, minimum discrepancy (`"md"`) or maximum
                likelihood among the nearest states (`"mdml"`).
            accelerate: Whether to go on from EM to quasi-Newton steps. With `False` and `tol=0`,
                exactly `max_iter` textbook EM updates are made.
            starts: The number of starts, of which the first is this model's own values. By default
                as many as are cheap, until 12 agree.
            max_iter: The most passes over the data in one start, after the first.
            tol: The gain in log-likelihood that is no longer worth having. By default from 1e-7
                for small problems to 1 where a pass takes seconds.
            informative: Whether more knowledge must never lower the chance of success.
            smoothing: Observations added to every estimated probability, which gives a MAP fit.
            seed: Seeds the random starts.
            threads: The number of threads. The result does not depend on it.
            progress: `True` or `False` for a bar, or a function that is told the passes so far.
            fixed: Parameters to hold, as in `["prior"]` or `{"guess": 0.25, ("slip", "add"): 0}`.
            bounds: Limits, as in `{"slip": (0, 0.3)}`.
            tied: Sets of parameters with one value, as in
                `["slip", [("guess", "add"), ("guess", "divide")]]`.
        """
        if unknown:
            raise ModelError(f"fit has no option {min(unknown)!r}")
        if not isinstance(method, str) or method not in ("ml", "md", "mdml"):
            raise ModelError(f'method must be "ml", "md" or "mdml", got {method!r}')
        responses, fixed = self.read(responses, threads), as_mapping(fixed)
        start, notes = self.with_unseen(responses).for_fitting(responses, fixed)
        start = start.with_covariates_of(self, responses)
        options = {
            # The minimum discrepancy methods are defined by their EM steps.
            "accelerate": flag("accelerate", accelerate) and method == "ml",
            "starts": None if starts is None else whole("starts", starts, 1),
            "max_iter": whole("max_iter", max_iter),
            "tol": None if tol is None else number("tol", tol),
            "seed": whole("seed", seed),
        }
        smoothing = number("smoothing", smoothing)
        constraints = resolve(start, flag("informative", informative), fixed, bounds, tied)
        with running(threads, progress) as job:
            return Fit(start, responses, method, constraints, smoothing, options, notes, job)

    def cross_validate(
        self,
        responses: Responses | Frame,
        folds: int = 5,
        *,
        seed: int = 0,
        threads: int | None = None,
        **options: Any,
    ) -> CrossValidation:
        """How well people who were left out of the fit are predicted, as by `ls.cross_validate`.

        The people are split into `folds` at random, and each fold is scored by the `predictive`
        model of a fit to the others. `options` go to `fit`.
        """

        def fitted(others: Responses) -> Model:
            return self.fit(others, seed=seed, threads=threads, **options).predictive

        return cross_validate(fitted, self.read(responses, threads), folds, seed, threads)

    def to_json(self) -> str:
        """The saved form, which `learnspace.from_json` opens."""
        return self.core.to_json()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the saved form atomically. `learnspace.load` opens it, exact to the bit."""
        write_text(path, self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        return opened, (self.to_json(),)
