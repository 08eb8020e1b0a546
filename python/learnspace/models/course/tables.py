"""A course's parameters as a teacher reads them: chances for an average learner."""

import numpy as np
import polars as pl

from ...runtime import Floats
from .spec import Spec

_ANSWERS_A_DAY = 24


class Values:
    """The parameters of each kind, and zero for a kind that a course lacks."""

    def __init__(self, parameters: pl.DataFrame) -> None:
        self._by_kind = dict(parameters.group_by("parameter").agg("value").iter_rows())

    def __call__(self, *kinds: str) -> Floats:
        return sum((np.array(self._by_kind.get(kind, 0.0)) for kind in kinds), np.zeros(1))


def _chance(logit: Floats) -> Floats:
    return 1 / (1 + np.exp(-logit))


def _logits(values: Values, owner: str) -> dict[str, Floats]:
    ease = values(f"{owner}_ease")
    return {
        "guess": values(f"{owner}_guess") + ease,
        "slip": values(f"{owner}_slip") - ease,
        "learn": values(f"{owner}_learn"),
    }


def _table(names: dict[str, pl.Series], columns: dict[str, Floats], spec: Spec) -> pl.DataFrame:
    table = pl.DataFrame(names)
    shown = (name for name in columns if spec.learning or name in ("start", "guess", "slip"))
    return table.with_columns(**{name: np.resize(columns[name], table.height) for name in shown})


def skill_table(spec: Spec, values: Values) -> pl.DataFrame:
    columns = {"start": _chance(values("start", "skill_start"))}
    columns |= {name: _chance(values(name) + own) for name, own in _logits(values, "skill").items()}
    columns["last"] = _chance(values("last", "skill_last"))
    days = np.log(2) / np.exp(values("fade", "skill_fade"))
    columns["half_life"] = days * _ANSWERS_A_DAY if spec.timed is False else days
    return _table({"skill": pl.Series(spec.skills, dtype=pl.String)}, columns, spec)


def item_table(spec: Spec, values: Values) -> pl.DataFrame:
    place = {name: at for at, name in enumerate(spec.skills)}
    sizes = np.array([len(own) for own in spec.items.values()], np.intp)
    item = np.repeat(np.arange(len(sizes)), sizes)
    skill = np.array([place[name] for own in spec.items.values() for name in own], np.intp)
    of_skills, columns = _logits(values, "skill"), {}
    for name, own in _logits(values, "item").items():
        total = np.bincount(item, np.resize(of_skills[name], len(place))[skill], len(sizes))
        columns[name] = _chance(values(name) + own + total / sizes)
    names = {
        "item": pl.Series(list(spec.items), dtype=pl.String),
        "skill": pl.Series([", ".join(own) for own in spec.items.values()], dtype=pl.String),
    }
    return _table(names, columns, spec)
