"""The columns of the logs that the field publishes."""

import re
from dataclasses import dataclass

from ..data.names import quoted
from ..errors import DataError
from ._table import Table


@dataclass(frozen=True)
class Known:
    """A kind of log. Of several names for a column, the first that is present is used."""

    person: str
    #: The columns that together name an item.
    item: tuple[str, ...]
    correct: str
    order: tuple[str, ...] = ()
    skill: tuple[str, ...] = ()
    instance: tuple[str, ...] = ()
    time: tuple[str, ...] = ("time",)
    #: What stands between several skills in one cell.
    joiner: str | None = None
    #: That of the published file. A header is no evidence of it, so it needs `format=`.
    encoding: str | None = None
    #: Whether the order is an answer's own identifier, so that a repeated row is the same answer.
    has_copies: bool = False
    #: The outcomes other than "incorrect" that count as wrong.
    wrong: tuple[str, ...] = ()

    def skill_in(self, table: Table) -> str | None:
        """The column of skills. A tutor's skill model may have any name."""
        if (found := table.find(*self.skill)) or self.joiner != "~~":
            return found
        models = [name for name in table.columns if re.fullmatch(r"(?i)KC ?\(.+\)", name)]
        # DataShop adds these two to every data set.
        own = [name for name in models if not name.endswith(("(Single-KC)", "(Unique-step)"))]
        if len(own) > 1:
            raise DataError(f"there are the skill models {quoted(own)}; choose one with skill=")
        return own[0] if own else None


def _tutor(correct: str) -> Known:
    return Known(
        "Anon Student Id",
        ("Problem Name", "Step Name"),
        correct,
        ("First Transaction Time", "Row"),
        ("KC(Default)", "KC(SubSkills)"),
        instance=("Problem View",),
        time=("First Transaction Time",),
        joiner="~~",
        wrong=("hint",),
    )


def _timed(person: str, item: str, time: str, skill: str) -> Known:
    return Known(person, (item,), "correct", (time,), (skill,), time=(time,))


PLAIN = Known("person", ("item",), "correct", ("order",), ("skill",), ("instance",))
LOGS = {
    "assistments2009": Known(
        "user_id",
        ("problem_id",),
        "correct",
        ("order_id",),
        ("skill_id", "skill_name"),
        joiner="_",
        encoding="latin-1",
        has_copies=True,
    ),
    "assistments2012": _timed("user_id", "problem_id", "start_time", "skill_id"),
    "assistments2015": Known("user_id", ("sequence_id",), "correct", ("log_id",)),
    "assistments2017": _timed("studentId", "problemId", "startTime", "skill"),
    "cognitive_tutor": _tutor("Correct First Attempt"),
    "datashop": _tutor("First Attempt"),
    "irw": Known("id", ("item",), "resp", time=("date",)),
}


def recognise(table: Table) -> Known | None:
    """The kind of log whose columns the table has, if any."""
    for known in LOGS.values():
        has_order = not known.order or table.find(*known.order)
        if has_order and all(map(table.find, (known.person, *known.item, known.correct))):
            return known
    return PLAIN if table.find("item", "skill") and table.find("correct") else None
