"""What an author says of a course, by name, and the same by position as the core takes it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ...data.frames import Frame, column_names, is_frame, labels_of, to_frame
from ...data.names import Vocabulary, by_name, name_of, names_of, quoted
from ...data.structure import Structure
from ...errors import ModelError
from ...runtime import number, to_json

type Pairs = Iterable[tuple[object, object]] | Frame
type Link = tuple[str, str]
#: The name of the covariate that a log's groups are.
GROUP = "group"


class Covariate(NamedTuple):
    """A column of numbers with their mean and spread, or one `level` of a column of texts."""

    name: str
    level: str | None
    centre: float = 0
    scale: float = 1


@dataclass(frozen=True)
class Spec:
    """The fields of the core's `Spec`, with names in place of positions."""

    skills: list[str] = field(default_factory=list)
    hard: list[Link] = field(default_factory=list)
    soft: list[Link] = field(default_factory=list)
    items: dict[str, tuple[str, ...]] = field(default_factory=dict)
    has_bank: bool = False
    taught: dict[str, float] = field(default_factory=dict)
    domain: dict[str, str] = field(default_factory=dict)
    grade: float | None = None
    columns: list[str] = field(default_factory=list)
    covariates: list[Covariate] = field(default_factory=list)
    steps: dict[str, Any] = field(default_factory=dict)
    learning: bool = True
    timed: bool | None = None

    @cached_property
    def known_skills(self) -> Vocabulary:
        return Vocabulary("skill", self.skills)

    @cached_property
    def known_items(self) -> Vocabulary:
        return Vocabulary("item", self.items)

    def levels_of(self, column: str) -> Vocabulary:
        """The levels of a covariate, of which one of numbers has none."""
        own = (covariate.level for covariate in self.covariates if covariate.name == column)
        return Vocabulary(column, (level for level in own if level is not None))

    def to_json(self) -> str:
        place = {name: at for at, name in enumerate(self.skills)}
        numbered = {
            "hard": [[place[before], place[after]] for before, after in self.hard],
            "soft": [[place[before], place[after]] for before, after in self.soft],
            "items": list(self.items),
            "item_skills": [[place[skill] for skill in own] for own in self.items.values()],
            "taught": [self.taught.get(skill) for skill in self.skills],
            "domain": [self.domain.get(skill) for skill in self.skills],
            "covariates": [covariate._asdict() for covariate in self.covariates],
        }
        return to_json({name: getattr(self, name) for name in self.__match_args__} | numbered)

    @classmethod
    def of_json(cls, text: str) -> Spec:
        stored = json.loads(text)
        skills = stored["skills"]
        named: dict[str, Any] = {
            "items": {
                item: tuple(skills[at] for at in own)
                for item, own in zip(stored["items"], stored.pop("item_skills"), strict=True)
            },
            "covariates": [Covariate(**covariate) for covariate in stored["covariates"]],
        }
        for key in ("hard", "soft"):
            named[key] = [(skills[before], skills[after]) for before, after in stored[key]]
        for key in ("taught", "domain"):
            pairs = zip(skills, stored[key], strict=True)
            named[key] = {skill: value for skill, value in pairs if value is not None}
        return cls(**stored | named)


def _pairs(argument: str, given: object, columns: tuple[str, str]) -> list[Link]:
    """The distinct rows of two columns, or of a list of pairs."""
    if is_frame(given) or (isinstance(given, Mapping) and set(columns) <= set(column_names(given))):
        table = to_frame(given, columns)
        first, second = (labels_of(table[name]).to_list() for name in columns)
        return list(dict.fromkeys(zip(first, second, strict=True)))
    expected = f"{argument} must be a frame with {quoted(columns)}, or such pairs"
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ModelError(f"{expected}; got {given!r:.80}")
    pairs = [names_of(pair, f"each pair of {argument}") for pair in given]
    if odd := [pair for pair in pairs if len(pair) != 2]:
        raise ModelError(f"{expected}; got {odd[0]!r}")
    return list(dict.fromkeys((first, second) for first, second in pairs))


def _by_skill(argument: str, given: object, skills: list[str]) -> dict[str, Any]:
    if not isinstance(named := by_name(given, skills), dict):
        raise ModelError(f"{argument} must be a mapping by topic, got {given!r:.80}")
    return {skill: value for skill, value in named.items() if value is not None and value == value}


def _prerequisites(structure: object) -> tuple[list[str], list[Link]]:
    if not isinstance(structure, Structure):
        raise ModelError(f"structure must be a Structure, got {type(structure).__name__}")
    if not (structure.is_learning_space and len(structure.base()) == len(structure.items)):
        raise ModelError(
            "a course needs a structure from prerequisites, in which no topic has a choice of "
            "them; Structure.from_prerequisites(structure.prerequisites(), structure.items) is one"
        )
    return list(structure.items), structure.prerequisites().rows()


def revised(
    old: Spec, structure: object, items: object, soft: object, taught: object, domain: object
) -> Spec:
    """`old` with each part that is not `None` replaced.

    A structure names all the topics. Without one, the topics are those that anything names.
    """
    skills, hard = (old.skills, old.hard) if structure is None else _prerequisites(structure)
    new: dict[str, Any] = {}
    named: dict[str, Iterable[str]] = {}
    if items is not None:
        bank: dict[str, list[str]] = {}
        for item, skill in _pairs("items", items, ("item", "skill")):
            bank.setdefault(item, []).append(skill)
        new |= {"items": {item: tuple(sorted(own)) for item, own in bank.items()}, "has_bank": True}
        named["items"] = [skill for own in bank.values() for skill in own]
    if soft is not None:
        new["soft"] = _pairs("soft", soft, ("prerequisite", "item"))
        if loops := [before for before, after in new["soft"] if before == after]:
            raise ModelError(f"soft makes {quoted(loops)} a prerequisite of itself")
        named["soft"] = [skill for link in new["soft"] for skill in link]
    if taught is not None:
        grades = _by_skill("taught", taught, skills).items()
        named["taught"] = new["taught"] = {
            key: number(f"taught[{key!r}]", own) for key, own in grades
        }
    if domain is not None:
        strands = _by_skill("domain", domain, skills).items()
        named["domain"] = new["domain"] = {skill: name_of(own) for skill, own in strands}

    for argument, names in named.items():
        known = Vocabulary("skill", skills)
        foreign = [name for name in dict.fromkeys(names) if known.find(name) is None]
        if foreign and (structure is not None or hard):
            raise ModelError(f"{argument} names {quoted(foreign)}, which the structure lacks")
        skills = [*skills, *foreign]
    spec, kept = replace(old, skills=skills, hard=hard, **new), set(skills)
    remaining = ((item, tuple(filter(kept.__contains__, own))) for item, own in spec.items.items())
    return replace(
        spec,
        soft=[link for link in spec.soft if kept.issuperset(link)],
        items={item: own for item, own in remaining if own},
    )
