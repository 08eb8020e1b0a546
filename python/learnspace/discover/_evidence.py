"""Score tests of changes to a fitted model, as tables."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import _core
from ..data.frames import Frame
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..estimate.fit import Fit
from ..estimate.protocols import Data
from ..measure.subject import refuse_covariates
from ..models.blim import Blim
from ..models.static import StaticModel
from ..runtime import Floats, Run, to_json, whole

#: A direction in which a model could change, as `discover::Score` in the core reads it.
type Score = dict[str, Any]
#: Signed directions in which a change would show, and those that the model already has.
type Change = tuple[list[tuple[int, Score]], list[Score]]


#: The level at which a check itself acts on a test.
LEVEL = 0.05
#: With up to this many items or skills, every absent link is tested unless the caller says less.
MAX_UNSCREENED = 32
DEFAULT_CANDIDATES = 40
#: One missing link shows at many relatives of the prerequisite. Past this many, others come first.
MAX_PER_ITEM = 4
MAX_SIMULATED = 20_000
#: The share of a sum that is added to its variance, for rare events that did not happen. For a
#: Poisson count, a half puts the variance midway between the observed count and the expected one.
#: Tests that are many are judged far out in the tail and need that: with a tenth, complete answers
#: to a true map of 503 topics raise false alarms. Where tests are few, it would only cost power.
UNSEEN, UNSEEN_AMONG_FEW = 0.5, 0.1


def judged[M: StaticModel](
    fit: Fit[M] | M, kind: type[M], responses: Responses | Frame, threads: int | None
) -> tuple[M, Responses]:
    """The model to test, and the answers as it reads them.

    That is the maximum itself, unless it rules out some of these answers, as it may new ones.
    """
    model = fit.model if isinstance(fit, Fit) else fit
    if not isinstance(model, kind):
        raise ModelError(
            f"expected a {kind.__name__} or a fit of one, got {type(model).__name__}. A Blim has "
            "check_prerequisites. A Network has check_qmatrix, and search_prerequisites with "
            "qmatrix= for the links between its skills"
        )
    refuse_covariates(model, "a score test")
    responses = model.read(responses, threads)
    if not isinstance(fit, Fit) or responses is fit.responses:
        return model, responses
    with contextlib.suppress(DataError):
        if model.log_likelihood(responses, threads=threads) > -np.inf:
            return model, responses
    return fit.predictive, responses


def expected_answers(model: Blim, data: Data, job: Run) -> tuple[float, Floats]:
    """The log-likelihood, and each item's answers from those who lack it and who master it."""
    log_likelihood, counts = data.expect(model.core, job)
    # The items' tables come first among the cells.
    n, width = len(model.items), len(model.levels[model.items[0]])
    return log_likelihood, counts[: 2 * n * width].reshape(n, 2, width).sum(axis=2).T


class Evidence:
    """A model with the answers that judge it."""

    def __init__(self, model: StaticModel, responses: Responses, job: Run) -> None:
        refuse_covariates(model, "a score test")
        self._model, self.responses, self._job = model, responses, job
        self._unseen = UNSEEN_AMONG_FEW if len(model.items) <= MAX_UNSCREENED else UNSEEN
        placed = model.placed(responses)
        self.parts = [(group, part.core) for group, part in placed]
        self._n_people = sum(core.total_weight() for _, core in self.parts)
        if not self._n_people:
            raise DataError("there are no people in the responses")

    def screen(self, scores: list[Score], pairs: NDArray[np.intp]) -> Floats:
        ones, others = pairs.T.astype(np.uintp)
        native, text = self._model.core, to_json(scores)
        return _core.score_screen(native, self.parts, text, (ones, others), self._unseen, self._job)

    def _screen_bias(self, scores: list[Score], pairs: NDArray[np.intp]) -> Floats | float:
        """What the screen shows beyond noise on the model's own answers, with as many gaps.

        With few answers a person, one answer moves the posterior means of many items together.
        """
        model, threads = self._model, self._job[0]
        if not isinstance(model, Blim):
            return 0
        data = model.bind(self.responses, self._job)
        shares = expected_answers(model, data, self._job)[1].sum(axis=0) / self._n_people
        if shares.min() > 0.9:
            return 0
        n = int(np.clip(self._n_people, 1, MAX_SIMULATED))
        model = model.for_group(model.groups[0]) if model.groups else model
        frame = model.simulate(n, 0, threads=threads)
        asked = np.random.default_rng(0).random(frame.shape) < shares
        frame = frame.select(
            pl.when(pl.Series(own)).then(item)
            for item, own in zip(model.items, asked.T, strict=True)
        )
        z = Evidence(model, model.read(frame, threads), self._job).screen(scores, pairs)
        bias: Floats = np.minimum(z + 1, 0) * np.sqrt(self._n_people / n)
        return bias

    def shortlist(
        self,
        variables: Sequence[int],
        scores: list[Score],
        pairs: NDArray[np.intp],
        candidates: int | None,
    ) -> NDArray[np.intp]:
        """The `pairs` worth an exact test: where a score seems to fall most without a variable.

        A pair holds a position among `variables` and one among `scores`.
        """
        if candidates is None:
            candidates = len(pairs) if len(variables) <= MAX_UNSCREENED else DEFAULT_CANDIDATES
        if whole("candidates", candidates) >= len(pairs) or not candidates:
            return pairs[:candidates]
        both = [*({"lowest": at} for at in variables), *scores]
        places = pairs + np.array([0, len(variables)])
        z = self.screen(both, places) - self._screen_bias(both, places)
        is_crowded = pl.col("z").rank("ordinal").over("score") > MAX_PER_ITEM
        order = pl.DataFrame({"z": z, "score": pairs[:, 1]}).select(
            pl.arg_sort_by(is_crowded, "z", maintain_order=True)
        )
        return pairs.take(order.to_series().to_numpy()[:candidates], axis=0)

    def tests(
        self, changes: Sequence[Change], unseen: float | None = None
    ) -> list[tuple[float, float] | None]:
        """Each change's z and p-value, unless the answers cannot tell."""
        specs = [
            {"directions": directions, "nuisance": nuisance, "unseen": unseen or self._unseen}
            for directions, nuisance in changes
        ]
        return _core.score_tests(self._model.core, self.parts, to_json(specs), self._job)

    def table(self, names: pl.DataFrame, changes: Sequence[Change | None]) -> pl.DataFrame:
        """`names` with each change's `z` and `p_value`."""
        tests = iter(self.tests([change for change in changes if change]))
        rows = [(next(tests) if one else None) or (None, None) for one in changes]
        return names.hstack(pl.DataFrame(rows, {"z": float, "p_value": float}, orient="row"))


def ranked(table: pl.DataFrame, n_tests: int) -> pl.DataFrame:
    """The strongest evidence first, with Holm's `p_adjusted` for `n_tests` possible changes."""
    sizes = [-pl.col(name) for name in ("gain", "z") if name in table]
    holm = (pl.col("p_value") * (n_tests - pl.int_range(pl.len()))).cum_max().clip(0, 1)
    return table.sort("p_value", *sizes, nulls_last=True, maintain_order=True).with_columns(
        p_adjusted=holm
    )
