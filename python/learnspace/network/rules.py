"""How a node depends on its parents.

A rule takes *terms*. A term is a variable's name, which stands for its level from 0 to 1 (or its
score, for a trait), or a combination such as `any_of("a", all_of("b", "c"))`.

Every rule with parameters also takes:

- `values`: an expert's values by kind of parameter, as in `{"guess": 0.25}`. Fitting starts there.
- `fixed`: `True`, or the kinds of parameter that no fit changes.
- `weight`: how many observations each row of the expert's values is worth, as a prior.
- `share`: a name. Nodes with the same one have the same parameters.
- `share_slopes`: the same for slopes alone.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..data.names import names_of
from ..errors import ModelError

#: The mean and the spread of the logit of the chance of guessing right, before any data.
GUESS_PRIOR = (-1.5, 0.5)


@dataclass(frozen=True)
class Combination:
    """A term that is more than a variable's name."""

    spec: dict[str, Any]


type Term = str | Combination


def _spec(term: Term) -> dict[str, Any]:
    if not isinstance(term, str | Combination):
        raise ModelError(
            f"expected a variable's name or a combination such as all_of(...), got {term!r}"
        )
    return {"variable": term} if isinstance(term, str) else term.spec


def _combine(how: str, terms: Iterable[Term]) -> Combination:
    specs = [_spec(term) for term in terms]
    return Combination(specs[0] if len(specs) == 1 else {how: specs})


def all_of(*terms: Term) -> Combination:
    """The least of the terms."""
    return _combine("all", terms)


def any_of(*terms: Term) -> Combination:
    """The greatest of the terms."""
    return _combine("any", terms)


def mean_of(*terms: Term) -> Combination:
    """The mean of the terms."""
    return _combine("mean", terms)


def not_(term: Term) -> Combination:
    """The term with its scale reversed, as for a misconception that harms."""
    return Combination({"not": _spec(term)})


def at_least(variable: str, level: str | int) -> Combination:
    """1 if the variable is at the named level or above, else 0."""
    return Combination({"at_least": [variable, str(level)]})


def is_level(variable: str, level: str | int) -> Combination:
    """1 if the variable is at the named level, else 0."""
    return Combination({"is": [variable, str(level)]})


def provided(term: Term, condition: Term) -> Combination:
    """The term while the condition is above its lowest value, and else the term's lowest."""
    return Combination({"provided": [_spec(term), _spec(condition)]})


class Options(TypedDict, total=False):
    """What every rule with parameters takes."""

    values: Mapping[str, float]
    fixed: bool | Iterable[str]
    weight: float
    share: str
    share_slopes: str


@dataclass(frozen=True)
class Rule:
    """A conditional distribution."""

    spec: dict[str, Any]


def _rule(form: Any, terms: Iterable[Term], options: Options) -> Rule:
    if odd := options.keys() - Options.__annotations__:
        raise ModelError(f"a rule takes no {sorted(odd)}; give values as in values={{'slip': 0.1}}")
    fixed, values = options.get("fixed", False), options.get("values", {})
    if isinstance(fixed, bool | np.bool_):
        kinds = ["*"] if fixed else []
    else:
        kinds = sorted(names_of([fixed] if isinstance(fixed, str) else fixed, "fixed"))
    if not isinstance(values, Mapping):
        raise ModelError(f"values must be a mapping such as {{'slip': 0.1}}, got {values!r}")
    numbers = {f"the value of {kind!r}": value for kind, value in values.items()}
    for name, value in (numbers | {"weight": options.get("weight", 0)}).items():
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise ModelError(f"{name} must be a number, got {value!r}")
    for name in ("share", "share_slopes"):
        if not isinstance(options.get(name), str | None):
            raise ModelError(f"{name} must be a name, got {options.get(name)!r}")
    return Rule(
        {
            **options,
            "form": form,
            "terms": [_spec(term) for term in terms],
            "fixed": kinds,
            "values": dict(values),
        }
    )


def table(*terms: Term, probabilities: ArrayLike | None = None, **options: Unpack[Options]) -> Rule:
    """A free distribution for each distinct value of the terms. On binary skills, G-DINA.

    `probabilities` has a row for each of those, the last term varying fastest, and a column for
    each of the node's levels. Without terms it is the one row of a root.
    """
    rule = _rule("table", terms, options)
    if probabilities is not None:
        try:
            rows = np.atleast_1d(np.array(probabilities, dtype=float))
        except TypeError, ValueError:
            raise ModelError(
                f"probabilities must be rows of numbers of one length, got {probabilities!r}"
            ) from None
        rule.spec["table"] = rows.reshape(-1, rows.shape[-1] or 1).tolist()
    return rule


def dina(*terms: Term, **options: Unpack[Options]) -> Rule:
    """Success needs all the terms, but for a `slip` or a `guess`."""
    return table(all_of(*terms), **options)


def dino(*terms: Term, **options: Unpack[Options]) -> Rule:
    """Success needs any one term, but for a `slip` or a `guess`."""
    return table(any_of(*terms), **options)


def compensatory(*terms: Term, **options: Unpack[Options]) -> Rule:
    """`logit P(success) = intercept + Σ slope × term`. On binary skills, the LLM.

    With more than two levels, each further one lies a `step` lower: the graded response model.
    """
    return _rule({"curve": "logit"}, terms, options)


def partial_credit(*terms: Term, **options: Unpack[Options]) -> Rule:
    """`compensatory` in the logit of each level against the one below: generalised partial credit.

    Each level past the second lies a `step` lower, which may have either sign.
    """
    return _rule({"curve": "partial_credit"}, terms, options)


def guessing(
    *terms: Term, prior: tuple[float, float] | None = GUESS_PRIOR, **options: Unpack[Options]
) -> Rule:
    """`P(success) = guess + (1 − guess) × compensatory`. On a trait, the 3PL.

    `prior` is the mean and the spread of a normal prior on the logit of `guess`, or `None`.
    """
    rule = _rule({"curve": "guessing"}, terms, options)
    if prior is not None:
        try:
            mean, spread = prior
            rule.spec["guess_prior"] = [float(mean), float(spread)]
        except TypeError, ValueError:
            raise ModelError(
                f"the prior on guessing must be a pair (mean, spread) or None, got {prior!r}"
            ) from None
    return rule


def log_linear(*skills: str, **options: Unpack[Options]) -> Rule:
    """A `table` of binary skills that `fit.coefficients()` reports as an intercept, main effects
    and interactions on the logit scale: the LCDM."""
    if odd := [skill for skill in skills if not isinstance(skill, str)]:
        raise ModelError(f"log_linear takes the names of skills, got {odd[0]!r}")
    return Rule(table(*skills, **options).spec | {"log_linear": True})


def conjunctive(*terms: Term, **options: Unpack[Options]) -> Rule:
    """`compensatory` in the weakest term."""
    return compensatory(all_of(*terms), **options)


def disjunctive(*terms: Term, **options: Unpack[Options]) -> Rule:
    """`compensatory` in the strongest term."""
    return compensatory(any_of(*terms), **options)


def inhibitor(*terms: Term, gate: Term, **options: Unpack[Options]) -> Rule:
    """`compensatory`, but no term counts until `gate` is met, as in `at_least("read", "fair")`."""
    return compensatory(*(provided(term, gate) for term in terms), **options)


def additive(*terms: Term, **options: Unpack[Options]) -> Rule:
    """`P(success) = guess + Σ gain × term`: the ACDM.

    Each gain is estimated as a `share` of what the terms before it leave below 1.
    """
    return _rule({"curve": "additive"}, terms, options)


def noisy_and(*terms: Term, **options: Unpack[Options]) -> Rule:
    """`P(success) = ceiling × Π (1 − strength × (1 − term))`: the reduced RUM."""
    return _rule({"curve": "noisy_and"}, terms, options)


def noisy_or(*terms: Term, **options: Unpack[Options]) -> Rule:
    """`P(failure) = (1 − guess) × Π (1 − strength × term)`."""
    return _rule({"curve": "noisy_or"}, terms, options)


def gate(term: Term) -> Rule:
    """For certain, the level that is as far along the node's scale as the term is along its own."""
    return _rule("gate", [term], {})
