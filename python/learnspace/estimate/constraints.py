"""From the user's names for parameters to their positions."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from ..data.names import name_of, quoted
from ..errors import ModelError

if TYPE_CHECKING:
    from ..models.base import Model

#: A kind of parameter (`"slip"`), one item's (`("slip", "add")`), or `"prior"`.
type Selector = str | tuple[str, str]
type Fixed = Mapping[Any, Any] | Iterable[Selector] | None
type Bounds = Mapping[Any, Any] | None
type Tied = Iterable[Selector | Iterable[Selector]] | None


def _select(model: Model, selector: object) -> list[int]:
    labels = model.labels.with_row_index()
    if selector == "prior":
        return labels.filter("is_prior")["index"].to_list()
    kind, *item = selector if isinstance(selector, tuple) and len(selector) == 2 else (selector,)
    found = labels.filter(pl.col("parameter") == str(kind))
    if found.is_empty():
        kinds = labels["parameter"].unique(maintain_order=True)
        raise ModelError(
            f"this model has no parameter {kind!r}; it has {quoted(kinds)} and 'prior'"
        )
    if item:
        found = found.filter(pl.col("item") == name_of(item[0]))
        if found.is_empty():
            raise ModelError(f"this model has no {kind} for {item[0]!r}")
    return found["index"].to_list()


def _by_item(given: Mapping[Any, Any]) -> Iterable[tuple[object, Any]]:
    for selector, value in given.items():
        if isinstance(value, Mapping):
            yield from (((selector, item), own) for item, own in value.items())
        else:
            yield selector, value


def as_mapping(fixed: Fixed) -> Mapping[Any, Any]:
    """What is fixed, with `None` for "where it is"."""
    if isinstance(fixed, Mapping):
        return fixed
    return dict.fromkeys([fixed] if isinstance(fixed, str) else fixed or ())


def resolve(
    model: Model, informative: bool, fixed: Fixed, bounds: Bounds, tied: Tied
) -> dict[str, Any]:
    """The constraints of one fit, as the core takes them."""
    limits: dict[int, tuple[float, float]] = {}
    # What names one item overrides what names them all.
    for selector, value in sorted(
        _by_item(as_mapping(fixed)), key=lambda pair: isinstance(pair[0], tuple)
    ):
        values = model.values
        for at in _select(model, selector):
            limits[at] = (
                (values[at], values[at]) if value is None or value is True else (value, value)
            )
    narrowed = [(at, *limit) for at, limit in limits.items()]
    for selector, limit in _by_item(bounds or {}):
        if not isinstance(limit, tuple | list) or len(limit) != 2:
            raise ModelError(
                f"the bounds of {selector!r} must be a pair (low, high), got {limit!r}"
            )
        low, high = (
            (-1e300 if limit[0] is None else max(limit[0], -1e300)),
            (1e300 if limit[1] is None else min(limit[1], 1e300)),
        )
        narrowed += [(at, low, high) for at in _select(model, selector)]
    ties = [
        [
            at
            for selector in ([tie] if isinstance(tie, str) else tie)
            for at in _select(model, selector)
        ]
        for tie in ([tied] if isinstance(tied, str) else tied or ())
    ]
    return {"informative": bool(informative), "bounds": narrowed, "ties": ties}
