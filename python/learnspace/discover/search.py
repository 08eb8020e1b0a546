"""A likelihood search over prerequisites that starts from an expert's."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from ..data.frames import Frame, is_frame, to_frame
from ..data.names import name_of, quoted
from ..data.responses import Responses
from ..data.structure import Structure
from ..errors import ConvergenceWarning, ModelError, TooLargeError
from ..estimate.fit import Fit
from ..models.blim import DEFAULT_LEVELS, Blim, SimpleLearning
from ..models.network import Network
from ..network.nodes import MAX_JOINT_SKILLS
from ..runtime import number, whole
from ._evidence import LEVEL
from ._neighbours import Link, direct_links, is_partial_order, moved, quick_fit, without
from .links import check_prerequisites, suggest_prerequisites

type Links = Frame | Iterable[tuple[object, object]]
#: A change's name, its link, and all the links after it.
type Move = tuple[str, Link, set[Link]]


@dataclass(frozen=True, eq=False)
class Search:
    """Where a search ended.

    Attributes:
        structure: The structure that it found.
        fit: That structure's fit.
        steps: Each `change` (`"add"`, `"remove"` or `"reverse"`) in order, with its
            `prerequisite` and `item`, by how much it lowered BIC (`gain`) and the `bic` after it.
        converged: Whether it ended because no change was worth making.
    """

    structure: Structure
    fit: Fit[Any]
    steps: pl.DataFrame
    converged: bool


def _links(name: str, given: Links, structure: Structure) -> set[Link]:
    if not (is_frame(given) or isinstance(given, Iterable)):
        raise ModelError(f"{name} must be (prerequisite, item) pairs, got {given!r}")
    pairs = to_frame(given, ["prerequisite", "item"]).rows() if is_frame(given) else list(given)
    # Building a structure checks the pairs and their names.
    Structure.from_prerequisites(pairs, structure.items, learned_together=True)
    return {(name_of(needed), name_of(item)) for needed, item in pairs}


def _order(structure: Structure) -> set[Link]:
    return set(structure.surmise_relation().rows())


def _moves(structure: Structure, doubted: Iterable[Link], wanted: Iterable[Link]) -> Iterator[Move]:
    links = direct_links(structure)
    for needed, item in doubted:
        looser = without(links, (needed, item))
        yield from (("remove", (needed, item), rest) for rest in looser)
        yield "reverse", (needed, item), looser[-1] | {(item, needed)}
    for needed, item in wanted:
        for link in ((needed, item), (item, needed)):
            yield "add", link, links | {link}


def _start(structure: Structure, required: set[Link], forbidden: set[Link]) -> Structure:
    if not is_partial_order(structure):
        raise ModelError(
            "the search needs a structure that prerequisites alone describe, without alternatives "
            "and without items that are learned together; build one from structure.prerequisites()"
        )
    links = direct_links(structure) - forbidden | required
    start = Structure.from_prerequisites(sorted(links), structure.items)
    if implied := sorted(forbidden & _order(start)):
        raise ModelError(
            f"the forbidden links {quoted(implied)} are required, or follow from other links; "
            "remove one of those from the structure"
        )
    return start


def search_prerequisites(
    structure: Structure,
    responses: Responses | Frame,
    *,
    required: Links = (),
    forbidden: Links = (),
    qmatrix: Frame | None = None,
    rule: str = "dina",
    levels: int = DEFAULT_LEVELS,
    min_gain: float = 10.0,
    width: int = 3,
    max_steps: int = 50,
    threads: int | None = None,
    progress: Callable[[int], object] | Literal[False] | None = None,
) -> Search:
    """Makes the best change of one link, again and again, while that lowers BIC by `min_gain`.

    Args:
        structure: The expert's prerequisites between items or, with `qmatrix`, between skills.
        required: `(prerequisite, item)` pairs that must hold, directly or through other links.
        forbidden: Pairs that must not hold in either way.
        qmatrix: If given, the model is `Network.from_qmatrix(qmatrix, rule, skills=structure)`
            and every change is refitted. Else it is a `Blim` with `SimpleLearning(levels=levels)`.
        min_gain: How much better the data must be explained to overrule the expert.
        width: For a `Blim`, how many doubtful and how many missing links get refits in a step.
            `check_prerequisites` and `suggest_prerequisites` pick them.
        max_steps: The most changes.
        progress: A function that is told the number of fits so far.
    """
    if not isinstance(structure, Structure):
        raise ModelError(f"expected a Structure, got {type(structure).__name__}")
    if number("min_gain", min_gain) < 0:
        raise ModelError(f"min_gain must be 0 or more, got {min_gain!r}")
    if qmatrix is not None and len(structure.items) > MAX_JOINT_SKILLS:
        raise TooLargeError(
            f"a search between skills takes up to {MAX_JOINT_SKILLS}, got {len(structure.items)}"
        )
    if not (progress is None or callable(progress) or progress is False):
        raise ModelError(f"progress must be a function, got {progress!r}")
    width, max_steps = whole("width", width, 1), whole("max_steps", max_steps)
    must = _links("required", required, structure)
    never = _links("forbidden", forbidden, structure)
    structure, fits = _start(structure, must, never), itertools.count(1)

    def model_of(structure: Structure, near: Fit[Any] | None) -> Blim | Network:
        if qmatrix is not None:
            return Network.from_qmatrix(qmatrix, rule, structure)
        if near is None:
            return Blim(structure, prior=SimpleLearning(levels=levels))
        return moved(near.model, structure)

    data = model_of(structure, None).read(responses, threads)

    def fit_of(structure: Structure, near: Fit[Any] | None) -> Fit[Any]:
        fit = quick_fit(model_of(structure, near), data, threads)
        if callable(progress):
            progress(next(fits))
        return fit

    def shortlist(table: pl.DataFrame, barred: set[Link]) -> list[Link]:
        links = table.filter(pl.col("p_value") < LEVEL).select("prerequisite", "item").rows()
        return [link for link in links if link not in barred][:width]

    def moves(structure: Structure, fit: Fit[Any]) -> Iterator[Move]:
        if qmatrix is not None:
            pairs = itertools.combinations(structure.items, 2)
            return _moves(structure, sorted(direct_links(structure)), pairs)
        doubted = shortlist(check_prerequisites(fit, data, threads=threads), must)
        both_ways = {link for link in never if link[::-1] in never}
        wanted = shortlist(suggest_prerequisites(fit, data, threads=threads), both_ways)
        return _moves(structure, doubted, wanted)

    fit, seen = fit_of(structure, None), {frozenset(direct_links(structure))}
    steps: list[tuple[str, str, str, float, float]] = []
    converged = False
    while not converged and len(steps) < max_steps:
        best, lowest, tried = None, math.inf, set(seen)
        for change, link, links in moves(structure, fit):
            try:
                other = Structure.from_prerequisites(sorted(links), structure.items)
            except ModelError:  # The change closes a cycle.
                continue
            order, key = _order(other), frozenset(direct_links(other))
            if key in tried or never & order or not must <= order:
                continue
            tried.add(key)
            if qmatrix is None and Blim(other, prior=SimpleLearning()).cost.engine is None:
                continue
            if (refit := fit_of(other, fit)).bic < lowest:
                best, lowest = (change, link, other, refit), refit.bic
        converged = not fit.bic - lowest > min_gain
        if best and not converged:
            steps.append((best[0], *best[1], fit.bic - lowest, lowest))
            structure, fit = best[2:]
            seen.add(frozenset(direct_links(structure)))
    if not converged:
        message = f"the search stopped after {max_steps} changes; raise max_steps"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    schema = {"change": str, "prerequisite": str, "item": str, "gain": float, "bic": float}
    return Search(structure, fit, pl.DataFrame(steps, schema, orient="row"), converged)
