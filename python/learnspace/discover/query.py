"""Building a knowledge space by asking an expert."""

import json
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..data.names import name_of, names_of, quoted
from ..data.structure import Structure
from ..errors import DataError, ModelError
from ..models.storage import as_path, write_text
from ..runtime import whole

FORMAT, VERSION = "learnspace-query", 1


class ExpertQuestion(NamedTuple):
    """Does a learner who fails all of `failed` also fail `item`, luck and slips apart?"""

    failed: tuple[str, ...]
    item: str

    def __str__(self) -> str:
        return f"A learner fails {' and '.join(self.failed)}. Will they also fail {self.item}?"


class Query:
    """The QUERY procedure: an interview that never asks what earlier answers imply.

    Args:
        items: The items.
        max_failed: The most failed items that a question supposes. With 1 it finds prerequisites,
            with 2 also "needs this or that", and with `None` any knowledge space.
    """

    def __init__(self, items: Iterable[object], max_failed: int | None = 2) -> None:
        self._items = list(Structure.from_prerequisites([], items).items)
        self._index = {item: at for at, item in enumerate(self._items)}
        self._max_failed = (
            max(len(self._items), 1) if max_failed is None else whole("max_failed", max_failed, 1)
        )
        self._replay([])

    def _replay(self, history: Iterable[tuple[ExpertQuestion, bool]]) -> None:
        self.core = _core.Query(self._items, self._max_failed)
        self._history: dict[ExpertQuestion, bool] = {}
        #: The question that was handed out last, and the places of its items.
        self._asked: tuple[ExpertQuestion, tuple[list[int], int]] | None = None
        for question, fails in history:
            self.record(question, fails)

    def next_question(self) -> ExpertQuestion | None:
        """The question to put, or `None` when all are settled. It stays until it is answered."""
        pending = self.core.pending()
        if pending is None:
            return None
        name = self._items.__getitem__
        question = ExpertQuestion(tuple(map(name, pending[0])), name(pending[1]))
        self._asked = question, pending
        return question

    def _placed(self, question: object) -> tuple[ExpertQuestion, tuple[list[int], int]]:
        if self._asked is not None and question is self._asked[0]:
            return self._asked
        if not isinstance(question, tuple | list) or len(question) != 2:
            raise ModelError(f"expected a question as (failed items, item), got {question!r}")
        failed, item = names_of(question[0], "the failed items"), name_of(question[1])
        if isinstance(question[0], set | frozenset):
            failed.sort()
        try:
            places = [self._index[name] for name in failed], self._index[item]
        except KeyError as error:
            raise ModelError(f"{error} is not one of the items {quoted(self._items)}") from None
        return ExpertQuestion(tuple(failed), item), places

    def record(self, question: tuple[Iterable[object], object], fails: bool) -> None:
        """Adds an answer, which may be out of turn. One that contradicts others is an error."""
        spelled, (failed, item) = self._placed(question)
        if not isinstance(fails, (bool, np.bool_)):
            raise DataError(f"the answer must be True or False, got {fails!r}")
        self.core.record(failed, item, bool(fails))
        self._history[spelled] = bool(fails)

    def undo(self) -> None:
        """Takes the last answer back."""
        if not self._history:
            raise DataError("there is no answer to take back")
        self._replay(self.history[:-1])

    @property
    def history(self) -> list[tuple[ExpertQuestion, bool]]:
        """The questions so far, with their answers."""
        return list(self._history.items())

    def structure(self) -> Structure:
        """The largest knowledge space that agrees with the answers so far."""
        return Structure(self.core.structure())

    def to_json(self) -> str:
        """The whole interview, as a text."""
        saved = {"format": FORMAT, "version": VERSION, "items": self._items}
        return json.dumps(saved | {"max_failed": self._max_failed, "answers": self.history})

    @classmethod
    def from_json(cls, text: str) -> Query:
        """Resumes an interview."""
        try:
            saved = json.loads(text)
            if (saved["format"], saved["version"]) != (FORMAT, VERSION):
                raise ValueError(f"it is {saved['format']!r} of version {saved['version']!r}")
            self = cls(names_of(saved["items"]), saved["max_failed"])
            self._replay(saved["answers"])
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"this is not a saved interview: {error}") from None
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `to_json` atomically."""
        write_text(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Query:
        """Resumes a saved interview."""
        try:
            return cls.from_json(as_path(path).read_text(encoding="utf-8-sig"))
        except (ModelError, UnicodeDecodeError) as error:
            raise ModelError(f"{path}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Query.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"<Query on {len(self._items)} items after {len(self._history)} answers>"
