"""The result of fitting a course."""

from collections.abc import Callable
from functools import cached_property
from statistics import NormalDist
from typing import Any, NoReturn, Protocol, Self

import numpy as np
import polars as pl

from ...data.frames import Frame
from ...data.names import quoted
from ...data.responses import Responses
from ...errors import ModelError
from ...estimate.fit import Fit, Information, tail_of
from ...estimate.protocols import Estimable
from ...estimate.summary import Summary, summary_of
from ...runtime import Progress
from .reading import Survey
from .spec import Spec

#: An item or a topic with fewer answers than this is not judged.
_FEW = 20
#: The chance of success with mastery, less that without, below which an item tells nothing.
_LEAST_GAP = 0.05


class _Course(Estimable, Protocol):
    @property
    def spec(self) -> Spec: ...
    def skill_table(self) -> pl.DataFrame: ...
    def read(self, responses: Responses | Frame, threads: int | None) -> Responses: ...
    def log_likelihood(
        self, responses: Responses | Frame, *, threads: int | None = None
    ) -> float: ...


class CourseFit[M: _Course](Fit[M]):
    """What `Course.fit` found. The estimates borrow strength, so `model` is also `predictive`.

    Attributes:
        spreads: The `spread` of the effects of each kind of `parameter`.
        n_parameters: The effects, each counted by how far the data and not its prior decide it.
        trace: The log-likelihood of each pass over the log, summed as the estimates changed.
    """

    def __init__(
        self,
        start: M,
        model: M,
        log: Responses | Frame,
        found: dict[str, Any],
        survey: Survey,
        again: Callable[..., Self],
        threads: int | None,
    ) -> None:
        self.start, self.model, self._log, self._again = start, model, log, again
        self._run, self._questions = (threads, None), survey.questions
        self._spread_of = found["errors"]
        self.spreads = pl.DataFrame(found["spreads"], ["parameter", "spread"], orient="row")
        self.trace = found["trace"]
        self.n_iter, self.starts = len(self.trace), self.trace[-1:]
        self.n_parameters, self.n_people = round(found["n_effective"]), survey.n_people
        self.method, self.converged, self.n_agreed, self.notes = "map", True, 1, []
        self.constraints, self.is_constrained = '{"bounds": [], "ties": []}', False
        self.smoothing, self.options = 0, {}

    @cached_property
    def responses(self) -> Responses:  # type: ignore[override]
        return self.start.read(self._log, self._run[0])

    @cached_property
    def log_likelihood(self) -> float:  # type: ignore[override]
        """That of `model`, in nats, which takes a pass over the log."""
        return self.model.log_likelihood(self.responses, threads=self._run[0])

    @cached_property
    def predictive(self) -> M:
        """The same as `model`."""
        return self.model

    def refit(self, responses: Responses, threads: int | None = None) -> Self:
        """The fit of the same course, with the same settings, to other answers."""
        return self._again(responses, threads=threads)

    @cached_property
    def status(self) -> pl.DataFrame:
        return self.model.named_labels().with_columns(status=pl.lit("ok"))

    def errors(self, information: Information = None, progress: Progress = None) -> NoReturn:
        raise ModelError("a course has no covariance of its estimates; see standard_errors()")

    @cached_property
    def _saturated(self) -> tuple[float | None, str | None]:
        return None, "a log over time is no table of patterns"

    def _with_answers(
        self, table: pl.DataFrame, name: str, questions: pl.DataFrame
    ) -> pl.DataFrame:
        counts = questions.group_by(name).agg(pl.col("answers", "right").sum())
        joined = table.join(counts, on=name, how="left", maintain_order="left")
        answers = pl.col("answers")
        return joined.with_columns(
            answers.fill_null(0), right=pl.when(answers > 0).then(pl.col("right") / answers)
        )

    @cached_property
    def items(self) -> pl.DataFrame:
        """`model.item_table()`, with the number of `answers` and the share that were `right`."""
        return self._with_answers(self.model.item_table(), "item", self._questions)

    @cached_property
    def skills(self) -> pl.DataFrame:
        """`model.skill_table()`, with the number of `answers` and the share that were `right`."""
        questions = self._questions.explode("skills").rename({"skills": "skill"})
        return self._with_answers(self.model.skill_table(), "skill", questions)

    def standard_errors(
        self, level: float = 0.95, *, information: Information = None, progress: Progress = None
    ) -> pl.DataFrame:
        """Each parameter's `estimate`, and as `se` its spread if the others were known.

        Effects that add up trade off, so this understates the uncertainty of each alone.
        """
        if information is not None:
            raise ModelError("a course has one kind of standard error; omit information")
        margin = NormalDist().inv_cdf(1 - tail_of(level)) * self._spread_of
        values = self.model.values
        return self.model.named_labels().with_columns(
            estimate=values,
            se=self._spread_of,
            lower=values - margin,
            upper=values + margin,
            status=pl.lit("ok"),
        )

    def coefficients(self) -> pl.DataFrame:
        """The `estimate` and `se` of what one unit of each `covariate` adds to the level."""
        if not (covariates := self.model.spec.covariates):
            raise ModelError("coefficients() needs a course with covariates=[...], or groups")
        scales = np.array([own.scale for own in covariates])
        names = [own.name if own.level is None else f"{own.name}={own.level}" for own in covariates]
        rows = self.standard_errors().filter(parameter="covariate")
        return rows.select(pl.Series("covariate", names), pl.col("estimate", "se") / scales)

    def _findings(self) -> list[str]:
        answers, gap = pl.col("answers"), 1 - pl.col("slip") - pl.col("guess")
        is_doubtful = (gap < _LEAST_GAP) | (pl.col("right") == 0)
        doubtful = self.items.filter(answers >= _FEW, is_doubtful)["item"]
        outside = self._questions.filter(~pl.col("item").is_in(self.items["item"].implode()))
        found = {
            "Check the key and topics of {}: mastery hardly helps.": doubtful,
            "The bank lacks {}, so the course keeps no effects for them.": outside["item"]
            .unique()
            .sort(),
            "Nobody answered on the topics {}.": self.skills.filter(answers == 0)["skill"],
        }
        return [text.format(quoted(names)) for text, names in found.items() if len(names)]

    def summary(self) -> Summary:
        """A report that reads well in a terminal and in a notebook."""
        n_answers, spec = float(self._questions["answers"].sum()), self.model.spec
        facts = [
            ("People", f"{self.n_people:,.10g}"),
            ("Answers", f"{n_answers:,.10g}"),
            ("Parameters", f"{len(self._spread_of):,}, or {self.n_parameters:,} in effect"),
            ("Log-loss", f"{-self.trace[-1] / n_answers:.4f} in the last of {self.n_iter} passes"),
        ]
        notes = ["Chances are for an average learner. fit.skills and fit.items have every row."]
        if spec.learning:
            notes.append(f"half_life is in {'days' if spec.timed else 'answers'}.")
        table = self.skills.sort("answers", descending=True, maintain_order=True).cast(
            {"answers": pl.Int64}
        )
        return summary_of(
            f"Fit of a {repr(self.model).strip('<>')}", self._findings(), facts, table, notes
        )

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r}>"
