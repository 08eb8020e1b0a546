"""The parts of item response models."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Literal, get_args

from ..data.categories import read_skill_map
from ..data.frames import Frame
from ..data.names import names_of, quoted
from ..errors import ModelError
from . import nodes, rules
from .nodes import Fragment, Levels

type ItemModel = Literal["rasch", "2pl", "3pl", "graded", "gpcm"]


def _loadings(items: list[str], qmatrix: Frame) -> tuple[list[str], dict[str, tuple[str, ...]]]:
    """The traits, and those of each item."""
    traits, rows = read_skill_map(qmatrix)
    if odd := rows.keys() ^ set(items):
        raise ModelError(
            f"traits must name exactly the items, and differs in {quoted(sorted(odd))}"
        )
    if several := [item for item, own in rows.items() if len(own) > 1]:
        raise ModelError(f"traits has several rows for {quoted(several)}; give each item one")
    if unused := [name for name in traits if all(name not in own[0] for own in rows.values())]:
        raise ModelError(f"no item measures {quoted(unused)}; leave that column out of traits")
    return traits, {item: tuple(own[0]) for item, own in rows.items()}


def item_response_parts(
    items: Iterable[str] | Mapping[str, Levels],
    model: ItemModel,
    points: int | None,
    qmatrix: Frame | None,
    guess_prior: tuple[float, float] | None,
) -> list[Fragment]:
    """The traits and the tasks of `Network.item_response`."""
    if model not in (known := get_args(ItemModel.__value__)):
        raise ModelError(f"model must be one of {quoted(known)}, got {model!r}")
    if model != "3pl" and guess_prior is not rules.GUESS_PRIOR:
        raise ModelError(f'guess_prior is for the model "3pl", not for {model!r}')
    names = names_of(items)
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise ModelError(f"items has {quoted(repeated)} more than once")
    if not names:
        raise ModelError("items is empty; an item response model needs at least one")
    levels = items.values() if isinstance(items, Mapping) else [2] * len(names)
    traits, loadings = (
        (["ability"], dict.fromkeys(names, ("ability",)))
        if qmatrix is None
        else _loadings(names, qmatrix)
    )

    @cache
    def rule(own: tuple[str, ...]) -> rules.Rule:
        if model == "3pl":
            return rules.guessing(*own, prior=guess_prior)
        if model == "gpcm":
            return rules.partial_credit(*own)
        if model != "rasch":
            return rules.compensatory(*own)
        if len(traits) == 1:
            return rules.compensatory(*own, share_slopes="slope")
        slopes = ["slope"] if len(own) == 1 else [f"slope({name})" for name in own]
        return rules.compensatory(*own, values=dict.fromkeys(slopes, 1.0), fixed=slopes)

    sizes = Counter(name for own in loadings.values() for name in own)
    tasks = (
        nodes.task(item, rule(loadings[item]), own) for item, own in zip(names, levels, strict=True)
    )
    return [nodes.traits({name: sizes[name] for name in traits}, points), *tasks]
