"""A log as a course reads it: what it adds to the course, and its columns by position."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...data.codebook import Codebook
from ...data.frames import refuse_first, refuse_gaps
from ...data.log import Log
from ...data.names import Labels, Numbers, Vocabulary, quoted
from ...data.numbering import number
from ...data.responses import Responses
from ...errors import DataError
from ...runtime import Floats
from ..tracing.columns import Columns, columns_of, log_of, per_answer
from .spec import GROUP, Covariate, Spec

type Skills = tuple[str, ...]


class CourseColumns(NamedTuple):
    """The core's `course::Log`."""

    common: Columns
    skill_sets: list[list[int]]
    time: Floats = np.zeros(0)
    practice: NDArray[np.bool_] = np.zeros(0, np.bool_)
    grade: Floats = np.zeros(0)
    covariates: Iterable[tuple[Numbers, Floats]] = ()


class Survey(NamedTuple):
    """What some people's rows show. Those of all the shares of a log are put together.

    Attributes:
        questions: Each `item` with its `skills`, and by weight its `answers` and the `right` ones.
        sums: For the grade and each covariate of numbers: the weight, the sum and that of squares.
        levels: Those of each covariate of texts.
    """

    questions: pl.DataFrame
    sums: dict[str, Floats]
    levels: dict[str, set[str]]
    is_timed: bool
    n_people: float


def _given_skills(log: Log) -> tuple[list[Skills], Numbers]:
    """The skills that the log gives each row. The rows of one answer share them all."""
    names, codes = log.skills
    if log.is_tag is None:
        return [(name,) for name in names], codes
    first_row = per_answer(log, np.arange(len(codes), dtype=float), pl.col("chance").min())
    rows = pl.DataFrame({"answer": first_row, "skill": codes})
    joined = pl.col("skill").sort().cast(pl.String).str.join(" ").over("answer")
    sets, codes = number(rows.select(joined).to_series())
    return [tuple(sorted(names[int(at)] for at in own.split())) for own in sets], codes


def _skills(spec: Spec, log: Log) -> tuple[list[Skills], Numbers]:
    """The distinct sets of topics, and each row's: by the bank, by the row, or the item itself."""
    has_skills = log.roles.skill is not None
    if has_skills and not spec.has_bank:
        return _given_skills(log)
    places: dict[Skills, int] = {}
    by_item = [places.setdefault(spec.items.get(item, (item,)), len(places)) for item in log.items]
    codes = np.array(by_item, np.uint32)[log.item]
    is_new = np.array([item not in spec.items for item in log.items])
    if not (has_skills and is_new.any()):
        return list(places), codes
    given, given_codes = _given_skills(log)
    used, codes = number(pl.Series(np.where(is_new[log.item], given_codes + len(places), codes)))
    sets = [*places, *given]
    return [sets[at] for at in used], codes


def _numbers(column: pl.Series) -> Floats:
    """A column of numbers, with NaN where one is missing."""
    text = column.cast(pl.String).str.strip_chars() if column.dtype in _TEXTS else column
    values = text.cast(pl.Float64, strict=False)
    refuse_first(
        column,
        (values.is_null() & column.is_not_null()) | values.abs().is_between(1e15, np.inf),
        "a number",
    )
    return values.to_numpy()


_TEXTS = (pl.String, pl.Categorical, pl.Enum)


def _about(responses: Responses, name: str) -> pl.Series | None:
    """Each person's value of a covariate. Without a group, a person is in none."""
    log = log_of(responses)
    return responses.person_groups if name == GROUP else log.by_person(log.column(name))


def _labels(column: pl.Series) -> Labels:
    refuse_gaps(column, "a name")
    names, codes = number(column.cast(pl.String))
    return Labels(names.to_list(), codes)


def _holds_numbers(spec: Spec, column: pl.Series, name: str) -> bool:
    for covariate in spec.covariates:
        if covariate.name == name:
            return covariate.level is None
    if name == GROUP or column.dtype not in _TEXTS:
        return name != GROUP
    return column.cast(pl.String).cast(pl.Float64, strict=False).null_count() == column.null_count()


def _sums(values: Floats, weights: Floats) -> Floats:
    weights, values = weights[~np.isnan(values)], values[~np.isnan(values)]
    return np.array([weights.sum(), weights @ values, weights @ values**2])


def survey(responses: Responses, spec: Spec) -> Survey:
    log, weights = log_of(responses), responses.weights
    (sets, skill), answers = _skills(spec, log), log.answers_of(None)[3]
    by_row = weights[log.person] * (answers >= 0)
    pairs, pair = number(pl.Series(log.item.astype(np.int64) * len(sets) + skill))
    item_of, set_of = np.divmod(pairs.to_numpy(), max(len(sets), 1))
    questions = pl.DataFrame(
        {
            "item": pl.Series(log.items, dtype=pl.String).gather(item_of),
            "skills": pl.Series(list(map(list, sets)), dtype=pl.List(pl.String)).gather(set_of),
            "answers": np.bincount(pair, by_row, len(pairs)),
            "right": np.bincount(pair, by_row * (answers > 0), len(pairs)),
        }
    )
    sums, levels = {}, {}
    if "grade" in log.frame:
        sums[""] = _sums(_numbers(log.frame["grade"]), by_row)
    for name in dict.fromkeys([*spec.columns, *responses.covariates.columns, GROUP]):
        if (column := _about(responses, name)) is None:
            continue
        if _holds_numbers(spec, column, name):
            sums[name] = _sums(_numbers(column), weights)
        else:
            levels[name] = set(_labels(column).names)
    return Survey(questions, sums, levels, log.times is not None, float(weights.sum()))


def merged(surveys: list[Survey]) -> Survey:
    sums, levels = dict[str, Floats](), dict[str, set[str]]()
    for own in surveys:
        sums |= {name: sums.get(name, 0) + more for name, more in own.sums.items()}
        levels |= {name: levels.get(name, set()) | more for name, more in own.levels.items()}
    if mixed := sums.keys() & levels.keys():
        raise DataError(
            f"the covariate {quoted(mixed)} holds numbers in some rows and texts in others"
        )
    questions = pl.concat(own.questions for own in surveys)
    if len(surveys) > 1:
        questions = questions.group_by("item", "skills").sum()
    n_people = sum(own.n_people for own in surveys)
    return Survey(questions, sums, levels, surveys[0].is_timed, n_people)


def with_names(spec: Spec, questions: pl.DataFrame) -> Spec:
    """`spec` with a log's new topics and items. An item keeps the topics that it mostly has."""
    ranked = questions.sort("item", -pl.col("answers"), "skills").unique(
        "item", keep="first", maintain_order=True
    )
    skills = questions["skills"].explode().drop_nulls().unique().sort().to_list()
    new_skills = spec.known_skills.match(Labels.of(skills), some_known=bool(spec.skills)).unseen
    new = set(spec.known_items.match(Labels.of(ranked["item"])).unseen)
    if not (new or new_skills):
        return spec
    pairs = zip(ranked["item"].to_list(), ranked["skills"].to_list(), strict=True)
    items = spec.items | {item: tuple(own) for item, own in pairs if item in new}
    return replace(spec, skills=spec.skills + new_skills, items=items)


def for_fitting(spec: Spec, found: Survey) -> Spec:
    """`spec` with all that a log adds to it. What an earlier log settled stays as it is."""
    covariates, grade = list(spec.covariates), spec.grade
    for name, (weight, total, squares) in found.sums.items():
        if not weight or any(own.name == name for own in covariates):
            continue
        mean = float(total / weight)
        if name:
            spread = max(squares / weight - mean**2, 0) ** 0.5
            covariates.append(
                Covariate(name, None, mean, spread if spread > 1e-6 * abs(mean) else 1)
            )
        elif grade is None:
            grade = mean
    for name, levels in found.levels.items():
        new = spec.levels_of(name).match(Labels.of(sorted(levels))).unseen
        covariates += [Covariate(name, level) for level in new]
    described = (own.name for own in covariates if own.name != GROUP)
    return replace(
        with_names(spec, found.questions),
        columns=list(dict.fromkeys([*spec.columns, *described])),
        covariates=covariates,
        grade=grade,
        timed=found.is_timed if spec.timed is None else spec.timed,
    )


def tallies(questions: pl.DataFrame, column: str, names: Iterable[str]) -> NDArray[np.uint64]:
    """For each name, a number that depends on its answers alone, and is 0 without any."""
    answers, right = (
        (pl.col(name).sum() * 8).round().cast(pl.UInt64) for name in ("answers", "right")
    )
    rows = questions.explode(column) if column == "skills" else questions
    found = dict(rows.group_by(column).agg(answers * 2**24 + right).iter_rows())
    return np.array([found.get(name, 0) for name in names], np.uint64)


def names_in(spec: Spec, responses: Responses) -> Iterator[tuple[Vocabulary, Labels]]:
    log = log_of(responses)
    if log.roles.item != log.roles.skill:
        yield spec.known_items, Labels(log.items, log.item)
    sets, codes = _skills(spec, log)
    each = pl.Series(list(map(list, sets)), dtype=pl.List(pl.String)).gather(codes)
    if log.is_tag is not None:
        each = each.filter(~log.is_tag)
    yield spec.known_skills, _labels(each.explode())
    for name in dict.fromkeys(own.name for own in spec.covariates if own.level is not None):
        if (column := _about(responses, name)) is not None:
            yield spec.levels_of(name), _labels(column.gather(log.person))


def _covariates(spec: Spec, responses: Responses) -> Iterator[tuple[Numbers, Floats]]:
    for name in dict.fromkeys(own.name for own in spec.covariates):
        if (column := _about(responses, name)) is None:
            continue
        places = [at for at, own in enumerate(spec.covariates) if own.name == name]
        if spec.covariates[places[0]].level is None:
            yield np.full(len(column), places[0], np.uint32), _numbers(column)
        else:
            codes = spec.levels_of(name).match(_labels(column)).codes
            unseen = len(spec.covariates)
            yield (
                np.array([*places, unseen], np.uint32)[codes.clip(max=len(places))],
                np.ones(len(codes)),
            )


def course_columns(spec: Spec, responses: Responses) -> CourseColumns:
    """A log whose items and topics are all in `spec`. A row that only tags an answer has none."""
    log = log_of(responses)
    sets, skill = _skills(spec, log)
    place = {name: at for at, name in enumerate(spec.skills)}
    item = spec.known_items.match(Labels(log.items, log.item)).codes
    common = columns_of(responses)._replace(item=item, skill=skill, answer=log.answers_of(None)[3])
    columns = CourseColumns(common, [[place[name] for name in own] for own in sets])
    if log.times is not None:
        columns = columns._replace(time=log.times.seconds)
    if "grade" in log.frame:
        columns = columns._replace(grade=_numbers(log.frame["grade"]))
    if "practice" in log.frame:
        refuse_gaps(log.frame["practice"], "true or false")
        columns = columns._replace(
            practice=Codebook.RIGHT_OR_WRONG.read(_truths(log.frame["practice"])) > 0
        )
    return columns._replace(covariates=list(_covariates(spec, responses)))


def _truths(column: pl.Series) -> pl.Series:
    """A file gives truth values as texts."""
    if column.dtype not in _TEXTS:
        return column
    text, book = column.cast(pl.String), Codebook.RIGHT_OR_WRONG
    spelled = {}
    for own in text.unique():
        try:
            spelled[own] = book.spelled(own) or own
        except KeyError:
            spelled[own] = own
    return text.replace(spelled)
