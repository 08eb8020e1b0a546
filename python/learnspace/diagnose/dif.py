"""Differential item functioning: items that differ between groups at the same ability.

Each item gets a score test of its parameters' differences between the groups. The scores of the
model's own parameters are regressed out, among them each group's prior, so a real difference
between the groups is not taken for bias. Then the item with the clearest difference joins those
parameters and the others are tested again, until no more stand out. The rest are the anchor.
"""

import itertools
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import _core
from ..data.frames import Frame, column_names
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..measure.subject import (
    Fitted,
    check_rate,
    design_effect,
    discoveries,
    is_fitted_to,
    refuse_covariates,
    static,
    statistics,
)
from ..runtime import Floats, Progress, running

#: A group is compared on an item if so many of its people answered it.
FEWEST = 20
#: A direction of which the others leave less than this share of the variance tells nothing new.
COLLINEAR = 1e-7


def _inverse(products: Floats, sizes: Floats) -> tuple[Floats, int]:
    """A generalised inverse and the rank, for directions whose variances once were `sizes`."""
    scales = np.outer(*[1 / np.sqrt(np.maximum(sizes, 1e-12))] * 2)
    values, vectors = np.linalg.eigh(products * scales)
    kept = vectors[:, values > COLLINEAR]
    return (kept / values[values > COLLINEAR]) @ kept.T * scales, kept.shape[1]


class _Differences:
    """The scores of the items' differences between groups, less what the model's own explain.

    A column is one direction of one item in one group. An item's first group has none.
    """

    def __init__(self, sums: list[Floats], compared: list[list[int]], own: list[list[int]]) -> None:
        n = int(np.sqrt(len(sums[0])))
        gradients = np.array([one[:n] for one in sums])
        products = np.array([one[n:].reshape(n, n) for one in sums])
        columns = [
            (item, group, direction)
            for item, groups in enumerate(compared)
            for group, direction in itertools.product(groups[1:], own[item])
        ]
        item, group, direction = np.array(columns, dtype=np.intp).reshape(-1, 3).T
        self.columns = [np.flatnonzero(item == at) for at in range(len(compared))]
        with_common, common = products[group, direction], products.sum(axis=0)
        among = with_common[:, direction] * (group[:, None] == group)
        inverse, self.n_fitted = _inverse(common, common.diagonal())
        slopes = with_common @ inverse
        self._sizes = among.diagonal()
        self._scores = gradients[group, direction] - slopes @ gradients.sum(axis=0)
        self._products = among - slopes @ with_common.T

    def tests(self, freed: list[int]) -> list[tuple[float, int, Floats]]:
        """Each item's statistic, degrees of freedom and differences, if the `freed` may differ."""
        loose = np.concatenate([np.zeros(0, np.intp), *(self.columns[item] for item in freed)])
        inverse, _ = _inverse(self._products[np.ix_(loose, loose)], self._sizes[loose])
        slopes, estimates = self._products[:, loose] @ inverse, inverse @ self._scores[loose]
        found = []
        for item, own in enumerate(self.columns):
            if item in freed:
                places = np.flatnonzero(np.isin(loose, own))
                covariance, differences = inverse[np.ix_(places, places)], estimates[places]
                precision, df = _inverse(covariance, covariance.diagonal())
                found.append((differences @ precision @ differences, df, differences))
                continue
            scores = self._scores[own] - slopes[own] @ self._scores[loose]
            explained = slopes[own] @ self._products[np.ix_(loose, own)]
            covariance, df = _inverse(
                self._products[np.ix_(own, own)] - explained, self._sizes[own]
            )
            found.append((scores @ covariance @ scores, df, covariance @ scores))
        return found


def _size(differences: Floats, shares: Floats, slopes: Floats) -> tuple[float, NDArray[np.intp]]:
    """The widest mean gap between two groups' curves, and the groups by rising expected score."""
    slopes = slopes.reshape(len(shares), -1)
    curves = np.vstack([np.zeros(len(shares)), differences.reshape(-1, slopes.shape[1]) @ slopes.T])
    gaps = np.abs(curves[:, None] - curves) @ shares
    return min(float(gaps.max()), 1.0), np.argsort(curves @ shares)


def _with_groups(model: Any, responses: Responses | Frame, threads: int | None) -> Responses:
    if not isinstance(responses, Responses) and not model.groups:
        columns = set(column_names(responses))
        if "group" in columns - set(model.items):
            is_log = "correct" in columns - set(model.items)
            person = "person" if "person" in columns else None
            responses = (
                Responses.from_long(responses, group="group", categories=model.codebooks)
                if is_log
                else Responses(
                    responses, model.items, person, group="group", categories=model.codebooks
                )
            )
    read: Responses = model.read(responses, threads)
    if len(read.groups) < 2:
        raise DataError(
            'check_dif compares two groups or more, so the answers need a column "group", or '
            f"Responses(frame, group=...); these have {len(read.groups)}"
        )
    return read


def check_dif(
    fit: Fitted,
    responses: Responses | Frame | None = None,
    *,
    fdr: float = 0.05,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """Does an item differ between groups among people who know as much?

    Each group has a prior of its own, so a group that knows more shows no bias. Items that do
    differ are taken out of the anchor, one by one and up to half of all. The answers may have gaps
    and repeats, or come from adaptive tests.

    Args:
        fit: A fit of a `Blim` or a `Network`. Unless it was made to these very answers with their
            groups, the model is first fitted to them.
        responses: Answers with a `group`, by default those of the fit.
        fdr: The false discovery rate at which items are flagged and leave the anchor.

    Returns:
        A row an `item`, the most suspect first: a χ² `statistic` for all of its parameters, `df`,
        `p_value`, `size`, the group that it `favours`, the one that it works `against`, `q_value`
        and `flagged`. `size` is the mean gap between the groups' chances of success at the same
        ability; from 0.05 it is usually called moderate, and from 0.1 large. An item has no test
        unless 20 people in each of two groups answered it.
    """
    check_rate(fdr)
    is_fit = isinstance(fit, Fitted)
    model: Any = static(fit.model if is_fit else fit, "check_dif", "Use check_items on each group")
    refuse_covariates(model, "check_dif")
    if responses is None and not is_fit:
        raise DataError("a model that is not a fit needs responses to be checked against")
    answers = _with_groups(model, fit.responses if responses is None else responses, threads)
    has_groups = set(model.groups) == set(answers.groups)
    if not (is_fit and has_groups and is_fitted_to(fit, answers, threads)):
        model = model.fit(answers, starts=1, threads=threads, progress=False).model
    if not model.groups:
        raise ModelError(
            "check_dif needs a prior that is estimated for each group, and this model's is fixed"
        )
    with running(threads, progress, "steps") as job:
        sums, people, items = statistics(model, answers, threads).group_scores(job)
    compared = [np.flatnonzero(row >= FEWEST).tolist() for row in np.transpose(people)]
    differences = _Differences(sums, compared, [own for own, _, _ in items])
    # A regression on many scores leaves too little of the variance.
    n_people = answers.weights.sum()
    scale = max(1 - differences.n_fitted / n_people, 0) / design_effect(answers)

    freed: list[int] = []
    while True:
        tests = differences.tests(freed)
        p_values = [_core.chi_squared_tail(max(scale * chi, 0), df) for chi, df, _ in tests]
        anchor = [at for at, p in enumerate(p_values) if p is not None and at not in freed]
        n_tested = len(anchor) + len(freed)
        if 2 * (len(freed) + 1) >= n_tested:
            break
        clearest = min(anchor, key=lambda at: (p_values[at], -tests[at][0]))
        if (p_values[clearest] or 0) > fdr * (len(freed) + 1) / n_tested:
            break
        freed.append(clearest)

    names, rows = [part.group for part in answers.parts], list[tuple[object, ...]]()
    for at, (item, (statistic, df, found)) in enumerate(zip(model.items, tests, strict=True)):
        if p_values[at] is None:
            rows.append((item, *[None] * 6))
            continue
        size, order = _size(found, *map(np.array, items[at][1:]))
        ends = (names[compared[at][order[end]]] for end in (-1, 0))
        rows.append((item, scale * statistic, df, p_values[at], size, *ends))
    schema = {"item": str, "statistic": float, "df": int, "p_value": float, "size": float}
    table = pl.DataFrame(rows, schema | {"favours": str, "against": str}, orient="row")
    return discoveries(table.sort("statistic", descending=True, maintain_order=True), fdr)
