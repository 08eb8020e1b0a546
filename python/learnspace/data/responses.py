"""Answers, checked once and reduced to distinct patterns."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .. import _core
from ..errors import DataError
from ..runtime import Floats, run
from .codebook import Categories, Codebooks, codebook_of, codebooks_of
from .frames import Frame, column_names, is_lazy, joined, to_frame, with_index
from .log import Log, Roles
from .names import Vocabulary, names_of, quoted
from .people import About, People, about_of, check_columns, column_list
from .recoding import Recoding
from .wide import Block, Layout, Part, Stream


def _codebooks(
    items: list[str], categories: Categories | Codebooks | None, dont_know: object
) -> Codebooks:
    """Each item's codebook, from the arguments of `Responses`."""
    declared = codebooks_of(categories)
    if declared is not categories and declared and items:
        # The categories may be those of a whole bank, of which a few items were asked.
        known = Vocabulary("item", declared)
        if all([known.find(item) is None for item in items]):
            raise DataError(
                f"categories names {quoted(declared)}, but the items are {quoted(items)}"
            )
    own = declared.of(items)
    if dont_know is None:
        return own
    if not isinstance(dont_know, str | int | float | np.number):
        raise DataError(f"dont_know must be one number or text, got {dont_know!r}")
    return Codebooks({item: codebook_of(c.levels, True, c.ordered) for item, c in own.items()})


class Responses:
    """Wide answers, with a row a person and a column an item.

    Booleans, 0 and 1, and the texts "0" and "1" are answers. Null and NaN are missing, which is no
    evidence. Anything else is an error. Every method that takes responses also takes the frame;
    making `Responses` first saves the work when they are used more than once. A lazy frame is
    reduced batch by batch, so only its distinct patterns need to fit in memory.

    `Responses` are a snapshot. Where a large lazy frame must be read again and has changed, that is
    an error.

    Args:
        frame: A polars frame (eager or lazy), a pandas frame, a mapping of columns or an array.
        items: The columns that are items, or an array's column names. By default, all the others.
        person: The column that names the people. By default a pandas index that holds names.
        weight: The column that says how many people a row stands for, in whole numbers.
        group: The column that puts each person in a group with a prior of its own.
        covariates: Columns of numbers about the person, which shift a trait or the overall level.
        sampling_weight: The column of a survey's weights, whose scale means nothing.
        replicate_weights: The columns of that survey's replicate weights, on the same scale.
        categories: For items that are not right or wrong, the number or names of their levels.
        dont_know: The value that stands for "don't know".
        threads: The number of threads, by default one for each core.
    """

    #: Each item's codebook, in the order of `items`.
    codebooks: Codebooks
    #: The rows, if these answers were given in long form.
    log: Log | None = None
    #: A lazy table of several batches, of which only the patterns are kept.
    source: Stream | None = None
    #: Whether a model's items are matched whatever their letter case, as they are in a file.
    is_from_file = False
    #: Whether a column names the people.
    has_names = False
    _people: People
    _about = About()
    #: The items that were answered with `True` and `False`.
    truths = frozenset[str]()

    def __init__(
        self,
        frame: Frame,
        items: Iterable[object] | None = None,
        person: str | None = None,
        weight: str | None = None,
        *,
        group: str | None = None,
        covariates: Iterable[str] = (),
        sampling_weight: str | None = None,
        replicate_weights: Iterable[str] = (),
        categories: Categories | Codebooks | None = None,
        dont_know: object = None,
        threads: int | None = None,
    ) -> None:
        frame, index = with_index(frame, "person")
        self._about = about_of(weight, group, covariates, sampling_weight, replicate_weights)
        check_columns(person=person)
        person = index if person is None and index not in self._about.columns else person
        others = [name for name in (person, *self._about.columns) if name is not None]
        given = None if items is None else names_of(items)
        names = given
        if names is None:
            names = [name for name in column_names(frame) if name not in (*others, index)]
        # Covariates and survey weights tell people apart, so their patterns would not merge.
        if not is_lazy(frame) or self._about.covariates or sampling_weight is not None:
            frame = to_frame(frame, [*names, *others], given)
        if not names or len({*names, *others}) < len(names) + len(set(others)):
            raise DataError(
                f"expected one or more distinct item columns apart from {others}, got {names}"
            )
        self.codebooks, self._run = _codebooks(names, categories, dont_know), run(threads)
        is_declared = given is None and not isinstance(categories, Codebooks)
        if is_declared and (absent := codebooks_of(categories).keys() - set(names)):
            raise DataError(f"categories names {quoted(sorted(absent))}, which are no columns")
        self.has_names = person is not None
        layout = Layout(self.codebooks, dont_know, person, self._about)
        if is_lazy(frame):
            self._stream(Stream(frame, layout))
        else:
            block, self.truths = layout.read(frame)
            self._hold(block)

    def _hold(self, block: Block) -> None:
        """Reduces answers in memory, and keeps who gave each pattern."""
        self.source, self._people = None, block.people
        self.parts = block.parts(self.codebooks, self._run)

    def _stream(self, source: Stream) -> None:
        """Keeps only the patterns of a lazy table, unless all of it comes in one batch."""
        reduced, self.truths = source.reduced(self.codebooks, self._run), source.truths
        if isinstance(reduced, Block):
            self._hold(reduced)
        else:
            self.source, self._people, self._merged = source, People(reduced[0]), reduced[1]

    def _copy(self) -> Responses:
        """A copy without what was worked out from the answers."""
        other = copy.copy(self)
        for name in ("parts", "levels"):
            vars(other).pop(name, None)
        return other

    def _holding(self, block: Block) -> Responses:
        """A copy with these answers in memory."""
        other: Responses = self._copy()
        other._hold(block)
        return other

    def pieces(self) -> Iterator[Responses]:
        """The people in order, in pieces that fit in memory."""
        if self.source is None:
            return iter([self])
        return (self._holding(block) for block in self.source.blocks())

    @classmethod
    def from_long(
        cls,
        frame: Frame,
        person: str = "person",
        item: str = "item",
        correct: str = "correct",
        order: str | None = None,
        instance: str | None = None,
        skill: str | None = None,
        *,
        time: str | None = None,
        keep: Iterable[str] = (),
        date_format: str | None = None,
        weight: str | None = None,
        group: str | None = None,
        covariates: Iterable[str] = (),
        sampling_weight: str | None = None,
        replicate_weights: Iterable[str] = (),
        categories: Categories | Codebooks | None = None,
        dont_know: object = None,
        threads: int | None = None,
    ) -> Responses:
        """From a log with a row an answer. A person may answer an item many times or never.

        The arguments name columns. Those called `order`, `instance` and `skill` are found unasked,
        and without items each skill is one. `time` holds dates or seconds, and orders the rows if
        there is no `order`. `keep` names further columns that a model reads. `date_format` settles
        dates such as 01/02/2024. What describes a person must be the same in all their rows.

        With `order`, rows alike in person, item, instance and order are an error, unless they
        differ in `skill`: then they are one answer that is tagged with several skills.
        """
        about = about_of(weight, group, covariates, sampling_weight, replicate_weights)
        roles = Roles(person, item, correct, order, instance, skill, weight, group, time)
        check_columns(**roles._asdict())
        if None in (person, item, correct):
            raise DataError("person, item and correct must each be the name of a column, got None")
        if not isinstance(date_format, str | None):
            raise DataError(f'date_format must be a text such as "%d/%m/%Y", got {date_format!r}')
        frame = with_index(frame, person)[0]
        log = Log(frame, roles, [*about.columns, *column_list("keep", keep)], date_format)
        self = cls.__new__(cls)
        self.codebooks, self._run = _codebooks(log.items, categories, dont_know), run(threads)
        log.read_answers(self.codebooks, dont_know)
        self.log, self._about, self.has_names = log, about, True
        if log.frame[correct].dtype == pl.Boolean:
            self.truths = frozenset(log.items)
        self._people = People.read(log.frame, about, log.people, log.by_person)
        return self

    @cached_property
    def parts(self) -> list[Part]:
        """The patterns and who gave each, found at their first use, which tracing never makes."""
        if self.log is None:
            return self._whole().parts
        items, sizes, parts = self.log.items, self.sizes, []
        for name, rows in self._people.by_group():
            answers, weights = self.log.answers_of(rows), self._people.weights_of(rows)
            core = _core.Responses.from_log(items, sizes, answers, weights, self._run)
            parts.append(Part(name, core, rows))
        return parts

    def parts_with(self, covariates: Sequence[str]) -> list[Part]:
        """`parts`, in which people share a pattern only if they share these covariates too."""
        if not covariates:
            return self.parts
        table, names = self.covariates, list(covariates)
        if absent := [name for name in names if name not in table]:
            raise DataError(
                f"the model has the covariates {quoted(absent)}, so the answers need those "
                "columns, or Responses(frame, covariates=[...])"
            )
        values, parts = np.column_stack([table[name].to_numpy() for name in names]), []
        for part in self.parts:
            own = (values if part.rows is None else values[part.rows]).ravel()
            weights = self._people.weights_of(part.rows)
            parts.append(
                replace(part, core=part.core.with_covariates(names, own, weights, self._run))
            )
        return parts

    def _whole(self) -> Responses:
        """A copy that has all its people in memory."""
        return copy.copy(self) if self.source is None else self._holding(self.source.whole())

    def under(self, codebooks: Codebooks) -> Responses:
        """These answers as a model's codebooks would have read them."""
        recoding = Recoding.between(
            self.codebooks, codebooks, self.truths, any_case=self.is_from_file
        )
        return self if recoding is None else self.recoded(recoding)

    def recoded(self, recoding: Recoding) -> Responses:
        """These answers under other names and codebooks."""
        other: Responses = self._copy()
        other.codebooks = recoding.after
        if self.log is not None:
            other.log = self.log.recoded(recoding)
        elif self.source is not None:
            other._stream(self.source.recoded(recoding))
        else:
            block = Block.of_parts(self._people, self.parts, len(self.codebooks), self._run)
            other._hold(block.recoded(recoding, self._people.first))
        other.truths = frozenset()
        return other

    def fingerprint(self, items: Iterable[str]) -> Floats:
        """`Fingerprint.answers` of the answers to these items."""
        names = list(items)
        prints = [part.core.fingerprint(names, self._run) for part in self.patterns]
        total: Floats = np.reshape(prints, (-1, 2)).sum(axis=0)
        return total

    def with_weights(self, weights: ArrayLike) -> Responses:
        """The same answers with other `weights`, as for a fold or a replicate of a survey.

        These need not be whole and are not scaled. A person of weight 0 stays, and is not fitted.
        """
        other: Responses = self._whole()
        other._people = other._people.with_weights(weights)
        if "parts" in vars(other):
            new, parts = other.weights, other.parts
            owns = (new if part.rows is None else new[part.rows] for part in parts)
            other.parts = [
                replace(part, core=part.core.with_weights(own))
                for part, own in zip(parts, owns, strict=True)
            ]
        return other

    @property
    def patterns(self) -> list[Part]:
        """As `parts`, for work that need not know who gave a pattern."""
        return self.parts if self.source is None or "parts" in vars(self) else self._merged

    @property
    def is_log(self) -> bool:
        return self.log is not None

    @property
    def items(self) -> tuple[str, ...]:
        """The items' names."""
        return tuple(self.codebooks)

    @cached_property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The names of each item's levels."""
        return {item: own.levels for item, own in self.codebooks.items()}

    @property
    def sizes(self) -> list[int]:
        """Each item's number of categories."""
        return [own.size for own in self.codebooks.values()]

    @property
    def has_dont_know(self) -> bool:
        """Whether "don't know" is an answer."""
        return any(own.has_dont_know for own in self.codebooks.kinds)

    @property
    def people(self) -> pl.Series:
        """The people, in input order. Without a `person` column, their row numbers."""
        if self.source is not None and self.has_names:
            names = (block.people.names for block in self.source.blocks())
            return joined(own.to_frame() for own in names if own is not None).to_series()
        if self._people.names is None:
            return pl.Series("person", self._people.first + np.arange(self.n_people))
        return self._people.names.clone()

    @property
    def weights(self) -> Floats:
        """What each person counts for in a fit: their `weight` times their `sampling_weight`.

        Sampling weights are scaled so that these add up to the number of people who have one.
        """
        if self.source is not None and self._about.weight is not None:
            return np.concatenate([piece.weights for piece in self.pieces()])
        weights = self._people.weights
        return np.ones(self.n_people) if weights is None else weights.copy()

    @property
    def is_survey(self) -> bool:
        """Whether there is a `sampling_weight`."""
        return self._about.sampling_weight is not None

    @property
    def counts(self) -> Floats:
        """How many people each stands for. Except in a survey, these are the `weights`."""
        counts = self._people.survey_counts
        return self.weights if counts is None else counts.copy()

    @property
    def replicate_weights(self) -> Floats | None:
        """People by replicates, if there are any. Each column can take the place of `weights`."""
        replicates = self._people.replicate_weights
        return None if replicates is None else replicates.copy()

    @property
    def covariates(self) -> pl.DataFrame:
        """A row a person and a column of floats a covariate. Without any, an empty frame."""
        covariates = self._people.covariates
        return pl.DataFrame() if covariates is None else covariates.clone()

    @property
    def person_groups(self) -> pl.Series | None:
        """The name of each person's group, if there is a `group` column."""
        if self.source is not None and self._about.group is not None:
            return self._whole().person_groups
        return self._people.groups

    @property
    def n_people(self) -> int:
        """The number of people, whatever their weights."""
        return self._people.n

    @property
    def n_patterns(self) -> int:
        """The number of distinct patterns, which decides the time of a pass."""
        return sum(part.core.n_patterns() for part in self.patterns)

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups' names, if there is a `group` column."""
        if self._people.groups is not None:
            return tuple(sorted(self._people.groups.unique()))
        parts = [] if self.source is None else self.patterns
        return tuple(part.group for part in parts if part.group is not None)

    def __repr__(self) -> str:
        return f"<Responses of {self.n_people} people to {len(self.codebooks)} items>"
