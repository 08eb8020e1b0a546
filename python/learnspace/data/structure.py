"""Knowledge structures: which sets of items a learner can have mastered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..errors import ModelError, TooLargeError
from ..runtime import run, to_json, whole
from .categories import indicators, read_skill_map
from .frames import Frame, is_frame, labels_of, to_frame
from .names import name_of, names_of, quoted

State = frozenset[str]
type States = Frame | NDArray[np.generic] | Iterable[Iterable[object]]
#: The most states times items in a sample.
MAX_SAMPLED = 1 << 32
_CLAUSES = (
    'the clauses of {!r} must be sets of names, got {!r}. Write [{{"a", "b"}}] for both, and '
    '[{{"a"}}, {{"b"}}] for either'
)


@dataclass(frozen=True)
class Distance:
    """How far two structures lie apart. The distance between two states counts items.

    Attributes:
        symmetric_difference: The number of states in just one of the structures.
        hausdorff: The largest distance from a state of either to the nearest of the other.
        mean_to_other: The mean distance from a state of the first to the nearest of the second.
        mean_from_other: The same from the second to the first.
    """

    symmetric_difference: int
    hausdorff: int
    mean_to_other: float
    mean_from_other: float


def _listed(what: str, values: object) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ModelError(f"{what} must be a collection, got {values!r}")
    return list(values)


def _positions(items: Mapping[str, int], names: Iterable[object]) -> list[int]:
    try:
        return [items[name] for name in names_of(names, "a set of items")]
    except KeyError as error:
        raise ModelError(f"{error.args[0]!r} is not one of the items {quoted(items)}") from None


def _index(
    items: Iterable[object] | None, named: Iterable[str]
) -> tuple[list[str], dict[str, int]]:
    names = list(dict.fromkeys(named)) if items is None else _in_order(items)
    return names, {name: at for at, name in enumerate(names)}


def _in_order(names: Iterable[object]) -> list[str]:
    """Sets have no order of their own, and sorting them keeps results repeatable."""
    return sorted(names_of(names)) if isinstance(names, set | frozenset) else names_of(names)


def _distinct_texts(states: list[Any]) -> set[str] | None:
    """All that the states hold, if it is plain text and so needs no spelling out."""
    try:
        members = set[str]().union(*states)
    except TypeError:
        return None
    return members if set(map(type, members)) <= {str} else None


def _matrix_of_sets(
    states: list[Any], items: Iterable[object] | None
) -> tuple[list[str], NDArray[np.bool_]]:
    if str in set(map(type, states)):
        names_of(next(state for state in states if isinstance(state, str)))
    members = _distinct_texts(states)
    if members is None:
        spelled = list(map(_in_order, states))
        members = set().union(*spelled)
    else:
        spelled = states
    # The order of the items is settled as soon as all have been named.
    named, n_named = dict[str, None](), len(members) if items is None else 0
    for state in takewhile(lambda _: len(named) < n_named, spelled):
        named.update(dict.fromkeys(_in_order(state)))
    names, index = _index(items, named)
    _positions(index, sorted(members))
    matrix = _core.Structure.rows_of(spelled, index, len(names)).reshape(len(states), len(names))
    are_numbers = all(name.isdecimal() for name in members)
    if are_numbers and (repeats := matrix.sum(axis=1) < list(map(len, states))).any():
        at = np.argmax(repeats)
        raise ModelError(
            f"state {at} is {states[at]!r}, in which a number repeats. A state is a set of names, "
            "or a row with a 0 or a 1 for each item"
        )
    return names, matrix


def _is_row(state: object) -> bool:
    """Whether a state lists a 0 or a 1 for each item, and not the names of some."""
    if not isinstance(state, list) or not state:
        return False
    try:
        values = set(state)
    except TypeError:
        raise ModelError(f"a state must hold names, or a 0 or 1 for each item: {state!r}") from None
    # A name occurs once, so digits that repeat are cells.
    return values <= {0, 1} or (values <= {"0", "1"} and len(values) < len(state))


def _are_rows(states: list[Any]) -> bool:
    if list not in set(map(type, states)):
        return False
    rows = list(map(_is_row, states))
    if all(rows):
        return True
    # One row with a repeat shows that all are rows. Any other cell is then refused by its place.
    pairs = zip(states, rows, strict=True)
    is_table = all(isinstance(one, list) and len(one) == len(states[0]) for one in states)
    return is_table and any(is_row and len(set(one)) < len(one) for one, is_row in pairs)


def _matrix(states: Any, items: Iterable[object] | None) -> tuple[list[str], NDArray[np.bool_]]:
    if not is_frame(states) and not isinstance(states, np.ndarray | Mapping):
        states = [
            one if isinstance(one, (str, set, frozenset)) else _listed("a state", one)
            for one in _listed("states", states)
        ]
        if not _are_rows(states):
            return _matrix_of_sets(states, items)
    wanted = None if items is None else _in_order(items)
    is_plain = isinstance(states, np.ndarray) and states.dtype == bool
    if is_plain and wanted and states.shape[1:] == (len(wanted),) and not np.ma.isMA(states):
        return wanted, np.ascontiguousarray(states)
    frame = to_frame(states, wanted, wanted)
    return frame.columns, indicators(frame)


class Structure:
    """A family of knowledge states, which always holds the empty and the full state.

    Build one with a `from_` method. Without `items`, the items come in the order in which they are
    first named. Prerequisites, clauses and bases are kept as they are and listed only on demand.
    """

    def __init__(self, core: _core.Structure) -> None:
        if not isinstance(core, _core.Structure):
            raise ModelError(
                "build a Structure with from_prerequisites, from_states, from_base, from_clauses "
                "or from_skills"
            )
        self.core = core
        self._items = tuple(core.items())
        self._index = {name: at for at, name in enumerate(self._items)}

    @classmethod
    def from_prerequisites(
        cls,
        pairs: Frame | Iterable[tuple[object, object]],
        items: Iterable[object] | None = None,
        *,
        learned_together: bool = False,
    ) -> Structure:
        """From `(prerequisite, item)` pairs, or a frame with those two columns.

        A cycle is an error, unless its items are `learned_together`.
        """
        if is_frame(pairs):
            frame = to_frame(pairs, ["prerequisite", "item"])
            pairs = zip(*map(labels_of, frame), strict=True)
        links = []
        for row, pair in enumerate(_listed("pairs", pairs)):
            link = (
                list(pair)
                if isinstance(pair, Sequence | np.ndarray) and not isinstance(pair, str)
                else []
            )
            if len(link) != 2 or any(name is None for name in link):
                raise ModelError(f"pair {row} is {pair!r}; expected (prerequisite, item)")
            links.append(names_of(link))
        names, index = _index(items, (name for link in links for name in link))
        positions = [
            (first, second) for first, second in (_positions(index, link) for link in links)
        ]
        return cls(_core.Structure.from_prerequisites(names, positions, bool(learned_together)))

    @classmethod
    def from_states(cls, states: States, items: Iterable[object] | None = None) -> Structure:
        """From a 0/1 frame or array with a row a state, or from sets of names.

        The states keep their order. A repeat counts once, and the empty and the full state are
        appended if they are absent.
        """
        return cls(_core.Structure.from_states(*_matrix(states, items)))

    @classmethod
    def from_base(cls, base: States, items: Iterable[object] | None = None) -> Structure:
        """All unions of the given states, which take the forms of `from_states`."""
        names, matrix = _matrix(base, items)
        return cls(
            _core.Structure.from_base(names, [np.flatnonzero(row).tolist() for row in matrix])
        )

    @classmethod
    def from_clauses(
        cls,
        clauses: Mapping[Any, Iterable[Iterable[object]]],
        items: Iterable[object] | None = None,
    ) -> Structure:
        """From a surmise function: in `{"c": [{"a"}, {"b"}]}`, c needs a or b."""
        if not isinstance(clauses, Mapping):
            raise ModelError(f"clauses must map each item to its clauses, got {clauses!r}")
        given = {}
        for item, several in clauses.items():
            listed = _listed(f"the clauses of {item!r}", several)
            if str in set(map(type, listed)):
                raise ModelError(_CLAUSES.format(item, several))
            given[name_of(item)] = [_in_order(one) for one in listed]
        named = (
            name for item, several in given.items() for one in [*several, [item]] for name in one
        )
        names, index = _index(items, named)
        _positions(index, given)
        by_item = [[_positions(index, one) for one in given.get(name, [])] for name in names]
        return cls(_core.Structure.from_clauses(names, by_item))

    @classmethod
    def from_skills(
        cls, qmatrix: Frame, rule: Literal["all", "any"] = "all", skills: Structure | None = None
    ) -> Structure:
        """The states that skill profiles give.

        Args:
            qmatrix: A column of item names, then a 0/1 column for each skill. An item with several
                rows is solved by any one of them.
            rule: Whether a row needs `"all"` of its skills, or `"any"` one.
            skills: The profiles that can occur, if not all.
        """
        if rule not in ("all", "any"):
            raise ModelError(f'rule must be "all" or "any", got {rule!r}')
        if skills is not None and not isinstance(skills, Structure):
            raise ModelError(f"skills must be a Structure, got {type(skills).__name__}")
        names, rows = read_skill_map(qmatrix)
        skills = cls.from_prerequisites([], names) if skills is None else skills
        if rule == "any":
            rows = {
                item: [[skill] for row in several for skill in row]
                for item, several in rows.items()
            }
        competencies = [[skills.positions(row) for row in several] for several in rows.values()]
        return cls(_core.Structure.from_skills(list(rows), competencies, skills.core))

    def positions(self, names: Iterable[object]) -> list[int]:
        return _positions(self._index, names)

    def _names(self, positions: Iterable[int]) -> State:
        return frozenset(self._items[at] for at in positions)

    @property
    def items(self) -> tuple[str, ...]:
        """The items' names. Every vector and matrix follows this order."""
        return self._items

    @cached_property
    def n_states(self) -> int:
        """The exact number of states, found without a listing."""
        return self.core.count()

    def states(self) -> NDArray[np.bool_]:
        """Every state, a row each. Too many raise `TooLargeError` before memory is taken."""
        return self.core.states().reshape(-1, len(self._items))

    def sample(self, n: int, *, seed: int | None = None) -> NDArray[np.bool_]:
        """`n` states drawn uniformly, a row each, also where they cannot be listed."""
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else whole("seed", seed)
        if whole("n", n) * len(self._items) > MAX_SAMPLED:
            raise TooLargeError(f"n={n} states pass the limit of {MAX_SAMPLED} cells")
        if count := self.core.count_up_to(min(n, 100_000)):
            return self.states().take(np.random.default_rng(seed).integers(count, size=n), axis=0)
        model = _core.Model.blim(self.core, to_json(["uniform", False, []]), {})
        return np.column_stack(model.simulate(n, 0, seed, run(None))[1]).astype(bool)

    def __contains__(self, state: Iterable[object]) -> bool:
        return self.core.contains(self.positions(state))

    @cached_property
    def is_knowledge_space(self) -> bool:
        """Whether the union of any two states is a state."""
        return self.core.is_knowledge_space()

    @cached_property
    def is_well_graded(self) -> bool:
        """Whether any state leads to any other in as many single steps as they differ by items."""
        return self.core.is_well_graded()

    @property
    def is_learning_space(self) -> bool:
        """Whether it is a well-graded knowledge space."""
        return self.is_knowledge_space and self.is_well_graded

    def fringes(self, state: Iterable[object]) -> tuple[State, State]:
        positions = self.positions(state)
        if not self.core.contains(positions):
            raise ModelError(
                f"{{{quoted(sorted(self._names(positions)))}}} is not a state of this structure"
            )
        inner, outer = self.core.fringes(positions)
        return self._names(inner), self._names(outer)

    def inner_fringe(self, state: Iterable[object]) -> State:
        """The items that `state` could lose, one at a time: what was learned last."""
        return self.fringes(state)[0]

    def outer_fringe(self, state: Iterable[object]) -> State:
        """The items that `state` could gain, one at a time: what is ready to be learned."""
        return self.fringes(state)[1]

    def base(self) -> list[State]:
        """The fewest states whose unions give all others. Only a knowledge space has a base."""
        return [self._names(state) for state in self.core.base()]

    def surmise_function(self) -> dict[str, list[State]]:
        """For each item its atoms: the smallest states that hold it."""
        atoms = zip(self._items, self.core.atoms(list(range(len(self._items)))), strict=True)
        return {item: [self._names(atom) for atom in several] for item, several in atoms}

    def atoms(self, item: str) -> list[State]:
        """The smallest states that hold `item`."""
        return [self._names(atom) for atom in self.core.atoms(self.positions([item]))[0]]

    def _pairs(self, pairs: ArrayLike) -> pl.DataFrame:
        names = pl.Series(self._items)
        prerequisites, items = np.asarray(pairs, int).reshape(-1, 2).T
        return pl.DataFrame(
            {"prerequisite": names.gather(prerequisites), "item": names.gather(items)}
        )

    def surmise_relation(self) -> pl.DataFrame:
        """Every pair in which each state with `item` also holds `prerequisite`."""
        necessary = self.core.necessary()
        items = np.repeat(np.arange(len(necessary)), list(map(len, necessary)))
        return self._pairs(np.column_stack([np.fromiter(chain(*necessary), int), items]))

    def prerequisites(self) -> pl.DataFrame:
        """The direct links: those pairs of the surmise relation that no others imply."""
        return self._pairs(self.core.direct_prerequisites())

    def project(self, items: Iterable[object]) -> Structure:
        """The structure that the states leave on some of the items."""
        return Structure(self.core.project(self.positions(_in_order(items))))

    def learning_paths(self) -> Iterator[tuple[str, ...]]:
        """Every order in which the items can be learned one at a time, lazily."""
        return (tuple(self._items[at] for at in path) for path in self.core.learning_paths())

    def distance(self, other: Structure) -> Distance:
        """How far another structure on the same items lies from this one. Lists both."""
        if not isinstance(other, Structure):
            raise ModelError(f"other must be a Structure, got {type(other).__name__}")
        return Distance(*self.core.distance(other.core))

    def __repr__(self) -> str:
        count = self.core.count_up_to(100_000)
        return f"<Structure of {len(self._items)} items and {count or 'over 100000'} states>"
