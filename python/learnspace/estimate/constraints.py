"""From the user's names for parameters to their positions."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np
import polars as pl

from .. import _core
from ..data.names import name_of, quoted
from ..errors import ModelError
from ..runtime import Floats

#: A kind of parameter (`"slip"`), one item's (`("slip", "add")`), one group's
#: (`("mean", "ability", "north")`), or `"prior"`.
type Selector = str | tuple[str, str] | tuple[str, str, object]
type Fixed = Mapping[Any, Any] | Iterable[Selector] | None
type Bounds = Mapping[Any, Any] | None
type Tied = Iterable[Selector | Iterable[Selector]] | None

_NO_LIMIT = 1e300


class Parameterised(Protocol):
    """A model, as far as constraints concern it."""

    @property
    def named(self) -> _core.Parameters: ...
    @property
    def labels(self) -> pl.DataFrame: ...
    @property
    def values(self) -> Floats: ...


def _select(model: Parameterised, selector: object) -> list[int]:
    parts = selector if isinstance(selector, tuple) else (selector,)
    if not 1 <= len(parts) <= 3 or not isinstance(parts[0], str):
        raise ModelError(
            f'expected a parameter such as "slip" or ("slip", "add"), got {selector!r}'
        )
    if parts == ("prior",):
        return model.labels["is_prior"].arg_true().to_list()
    kind, *owner = (name_of(part) for part in parts)
    if found := model.named.positions(kind, *owner):
        return found
    if model.named.positions(kind):
        raise ModelError(f"this model has no {kind} for {' in the group '.join(map(repr, owner))}")
    kinds = model.labels["parameter"].unique(maintain_order=True)
    raise ModelError(f"this model has no parameter {kind!r}; it has {quoted(kinds)} and 'prior'")


def _listed(name: str, given: Any) -> list[Any]:
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    if not isinstance(given, Iterable):
        raise ModelError(f'{name} must list parameters such as "slip", got {given!r}')
    return list(given)


def _spelled_out(given: Mapping[Any, Any]) -> Iterable[tuple[tuple[Any, ...], Any]]:
    """Each selector with its value, where mappings by item, and then by group, may be nested."""
    for selector, value in given.items():
        parts = selector if isinstance(selector, tuple) else (selector,)
        if isinstance(value, Mapping):
            yield from _spelled_out({(*parts, name): own for name, own in value.items()})
        else:
            yield parts, value


def as_mapping(fixed: Fixed) -> Mapping[Any, Any]:
    """What is fixed, with `None` for "where it is"."""
    if isinstance(fixed, Mapping):
        return fixed
    listed = _listed("fixed", fixed)
    try:
        return dict.fromkeys(tuple(own) if isinstance(own, list) else own for own in listed)
    except TypeError:
        raise ModelError(f'fixed must list parameters such as "slip", got {fixed!r}') from None


def _fixed_values(selector: object, given: Any, current: Floats) -> Floats:
    if given is None or given is True:
        return current
    try:
        values = np.array(given, dtype=float)
    except TypeError, ValueError:
        values = np.array(np.nan)
    if given is False or not np.isfinite(values).all():
        raise ModelError(f"fixed gives {selector!r} the value {given!r}; expected a number")
    if values.shape not in ((), current.shape) or not current.size:
        raise ModelError(
            f"fixed gives {values.size} values for {selector!r}, which has {current.size} "
            "parameters"
        )
    return np.broadcast_to(values, current.shape)


def _held(model: Parameterised, fixed: Fixed) -> dict[int, float]:
    """The value of each fixed parameter. A narrower name overrides a wider one."""
    held: dict[int, tuple[int, float]] = {}
    for parts, given in _spelled_out(as_mapping(fixed)):
        places, name = _select(model, parts), parts if parts[1:] else parts[0]
        width = 0 if name == "prior" else len(parts)
        values = _fixed_values(name, given, model.values[places])
        for at, value in zip(places, values.tolist(), strict=True):
            other_width, other = held.setdefault(at, (width, value))
            if other_width == width and other != value:
                raise ModelError(
                    f"fixed holds {name!r}, which is shared, at both {other} and {value}"
                )
            held[at] = max(held[at], (width, value))
    return {at: value for at, (_, value) in held.items()}


def _check_informative(model: Parameterised, held: Mapping[int, float]) -> None:
    """Refuses an item whose slip and guess are both fixed, and anew, so that mastery does harm."""
    labels = model.labels[list(held)].with_columns(
        value=pl.Series(held.values(), dtype=pl.Float64), old=model.values[list(held)]
    )
    pairs = labels.filter(pl.col("parameter").is_in(["slip", "guess"])).group_by("item", "group")
    sums = pairs.agg(pl.len(), pl.sum("value"), is_new=(pl.col("value") != pl.col("old")).any())
    harmed = sums.filter(pl.col("len") == 2, pl.col("value") >= 1, "is_new")["item"].sort()
    if harmed.len():
        raise ModelError(
            f"fixed gives {quoted(harmed)} a slip and a guess that add up to 1 or more, so a right "
            "answer would speak against mastery; lower them or pass informative=False"
        )


def _range(selector: object, given: Any) -> tuple[float, float]:
    try:
        low, high = given
        limits = np.array(
            [-np.inf if low is None else low, np.inf if high is None else high], float
        )
    except TypeError, ValueError:
        limits = np.array([np.nan])
    if isinstance(given, str) or np.isnan(limits).any():
        raise ModelError(f"the bounds of {selector!r} must be a pair (low, high), got {given!r}")
    return max(limits[0], -_NO_LIMIT), min(limits[1], _NO_LIMIT)


def resolve(
    model: Parameterised, informative: bool, fixed: Fixed, bounds: Bounds, tied: Tied
) -> dict[str, Any]:
    """The constraints of one fit, as the core takes them."""
    if not isinstance(bounds, Mapping | None):
        raise ModelError(f'bounds must be a mapping such as {{"slip": (0, 0.3)}}, got {bounds!r}')
    if (held := _held(model, fixed)) and informative:
        _check_informative(model, held)
    narrowed = [(at, value, value) for at, value in held.items()]
    for parts, given in _spelled_out(bounds or {}):
        limits = _range(parts if parts[1:] else parts[0], given)
        narrowed += [(at, *limits) for at in _select(model, parts)]
    ties = [
        [at for selector in _listed("tied", tie) for at in _select(model, selector)]
        for tie in _listed("tied", tied)
    ]
    return {"informative": informative, "bounds": narrowed, "ties": ties}
