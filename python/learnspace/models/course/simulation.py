"""A schedule of practice on a course, with the answers that the core draws for it."""

import numpy as np
import polars as pl

from ... import _core
from ...errors import ModelError
from ..tracing.columns import schedule
from .reading import CourseColumns
from .spec import Spec

_ON_A_TOPIC, _A_DAY = 3, 12


def simulate(
    core: _core.Course, spec: Spec, n: int, length: int, seed: int | None, states: bool
) -> pl.DataFrame:
    if not spec.skills:
        raise ModelError("this course has no topics yet; fit it, or give it a structure")
    common, _, seed = schedule(n, length, 1, seed)
    random, order, person = np.random.default_rng(seed), common.order, common.person
    bank = spec.items or {skill: (skill,) for skill in spec.skills}
    place = {skill: at for at, skill in enumerate(spec.skills)}
    sets = {own: at for at, own in enumerate(dict.fromkeys(bank.values()))}
    set_of = np.array([sets[own] for own in bank.values()], np.uint32)
    sizes, by_set = np.bincount(set_of), np.argsort(set_of, kind="stable").astype(np.uint32)
    chosen = random.integers(len(sets), size=(n, length // _ON_A_TOPIC + 1), dtype=np.uint32)
    skill = chosen[person, order // _ON_A_TOPIC]
    item = by_set[(np.cumsum(sizes) - sizes)[skill] + random.integers(sizes[skill])]
    table = pl.DataFrame(
        {"person": person, "order": order, "item": pl.Series(list(bank)).gather(item)}
    )
    if not spec.has_bank:
        table = table.with_columns(skill=pl.Series(list(map(list, sets))).gather(skill))

    in_bank = item if spec.items else np.zeros_like(item)
    common = common._replace(item=in_bank, skill=skill, answer=np.zeros(len(item), np.int8))
    columns = CourseColumns(common, [[place[name] for name in own] for own in sets])
    if spec.learning and spec.timed is not False:
        seconds = order // _A_DAY * 86_400 + order % _A_DAY * 60
        columns = columns._replace(time=seconds.astype(float))
        table = table.with_columns(time=pl.Series(seconds * 10**6).cast(pl.Datetime("us")))
    if spec.taught:
        grade = random.choice(list(spec.taught.values()), n)[person]
        columns, table = columns._replace(grade=grade), table.with_columns(grade=grade)
    covariates = []
    for name in dict.fromkeys([*spec.columns, *(own.name for own in spec.covariates)]):
        places = [at for at, own in enumerate(spec.covariates) if own.name == name]
        drawn = random.choice(places or [len(spec.covariates)], n).astype(np.uint32)
        if spec.levels_of(name).names:
            values, column = (
                np.ones(n),
                pl.Series([own.level for own in spec.covariates]).gather(drawn),
            )
        else:
            centre, scale = spec.covariates[places[0]][2:] if places else (0, 1)
            column = pl.Series(values := random.normal(centre, scale, n))
        covariates.append((drawn, values))
        table = table.with_columns(column.gather(person).alias(name))
    correct, mastered = core.simulate(columns._replace(covariates=covariates), seed)
    table = table.with_columns(correct=correct, **({"mastered": mastered} if states else {}))
    return table if spec.has_bank else table.explode("skill")
