"""The columns of the logs that the field publishes."""

from dataclasses import dataclass

from ._table import Table


@dataclass(frozen=True)
class Known:
    """A kind of log. Of several names for the order or the skill, the first present is used."""

    person: str
    #: The columns that together name an item.
    item: tuple[str, ...]
    correct: str
    order: tuple[str, ...] = ()
    skill: tuple[str, ...] = ()
    instance: tuple[str, ...] = ()
    #: What stands between several skills in one cell.
    joiner: str | None = None
    encoding: str | None = None
    #: Whether the order is an answer's own identifier, so that a repeated row is the same answer.
    has_copies: bool = False
    #: The outcomes other than "incorrect" that count as wrong.
    wrong: tuple[str, ...] = ()


def _tutor(correct: str) -> Known:
    return Known(
        "Anon Student Id",
        ("Problem Name", "Step Name"),
        correct,
        ("First Transaction Time", "Row"),
        ("KC(Default)", "KC(SubSkills)"),
        joiner="~~",
        wrong=("hint",),
    )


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
    "assistments2012": Known("user_id", ("problem_id",), "correct", ("start_time",), ("skill_id",)),
    "assistments2015": Known("user_id", ("sequence_id",), "correct", ("log_id",)),
    "assistments2017": Known("studentId", ("problemId",), "correct", ("startTime",), ("skill",)),
    "cognitive_tutor": _tutor("Correct First Attempt"),
    "datashop": _tutor("First Attempt"),
    "irw": Known("id", ("item",), "resp"),
}


def recognise(table: Table) -> Known | None:
    """The kind of log whose columns the table has, if any."""
    for known in LOGS.values():
        has_order = not known.order or table.find(*known.order)
        if has_order and all(map(table.find, (known.person, *known.item, known.correct))):
            return known
    return PLAIN if table.find("item", "skill") and table.find("correct") else None
