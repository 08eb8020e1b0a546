"""Pictures of change from answer to answer."""

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..assess.assessment import Assessment
from ..data.codebook import Codebook
from ..data.frames import Frame, column_names, labels_of, refuse_first, to_frame
from ..data.names import names_of, quoted
from ..errors import DataError, ModelError
from ..models.network import Network
from ..runtime import whole
from ._axes import MAX_ROW_LABELS, axes_for, name_rows, rows_size, shades, short, wilson

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CURVES = 10


def course(test: Assessment, *, ax: Axes | None = None) -> Axes:
    """The mastery of each item or skill before any question and after each, the highest on top.

    An answer is marked on its item's row or, in a network, on the rows of the item's skills.
    """
    if not isinstance(test, Assessment):
        raise ModelError(f"expected an Assessment, got {type(test).__name__}")
    history, model, earlier = test.history, test.model, copy.copy(test)
    skills, scored = test.sitting.belief.skills(), test.scored
    columns = [earlier.mastery()]
    for _ in history:
        earlier.undo()
        columns.insert(0, earlier.mastery())
    order = np.argsort(-columns[-1], kind="stable")
    names = np.array(skills)[order].tolist()
    ax = axes_for(ax, rows_size(len(names)))
    image = ax.imshow(
        np.transpose(columns)[order],
        shades(),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
    )
    ax.figure.colorbar(image, ax=ax, label="mastery", aspect=30)
    rows, marks = {name: at for at, name in enumerate(names)}, dict[str, list[tuple[int, int]]]()
    for step, (question, answer) in enumerate(history, 1):
        if (question, answer) not in scored:
            continue
        highest = len(model.levels[question.item]) - 1 if isinstance(model, Network) else 1
        kind = (
            {0: "wrong", highest: "right"}.get(answer, "other")
            if isinstance(answer, int)
            else "other"
        )
        about = test.sitting.belief.skills_of(question.item)
        marks.setdefault(kind, []).extend((step, rows[name]) for name in about if name in rows)
    for kind, marker in (("right", "o"), ("wrong", "x"), ("other", "_")):
        if marks.get(kind):
            size = 6 if len(names) <= MAX_ROW_LABELS else 4
            ax.plot(*np.transpose(marks[kind]), marker, color="black", ms=size, label=kind)
    if any(marks.values()):
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    ax.locator_params(axis="x", integer=True)
    if len(names) <= MAX_ROW_LABELS:
        name_rows(ax, names)
    else:
        # A few of many rows' names would seem to name the marks beside them.
        ax.set(yticks=[], ylabel=f"{len(names):,} items or skills, by their last mastery")
        if len(history) <= MAX_ROW_LABELS:
            asked = [f"{short(one.item)}  {step}" for step, (one, _) in enumerate(history, 1)]
            ax.set_xticks(range(len(asked) + 1), ["0", *asked], rotation=90, fontsize=8)
    ax.set_xlabel("questions answered")
    return ax


def _curves(log: Frame, columns: list[str], predicted: str | None) -> pl.DataFrame:
    """By `skill` and `attempt`: the answers `n`, the share `correct` and the mean `predicted`."""
    frame = to_frame(log, columns + ([predicted] if predicted else []))
    person, skill, order, correct = (frame[name] for name in columns)
    if not (order.dtype.is_numeric() or order.dtype.is_temporal()):
        raise DataError(f"column {order.name!r} must hold numbers or times, not {order.dtype}")
    refuse_first(
        order, (order.fill_nan(None) if order.dtype.is_float() else order).is_null(), "an order"
    )
    labels_of(person)
    table = pl.DataFrame(
        {
            "person": person,
            "skill": labels_of(skill),
            "order": order,
            "correct": Codebook.RIGHT_OR_WRONG.read(correct),
        }
    )
    means = [pl.mean("correct")]
    if predicted:
        chances = frame[predicted].cast(pl.Float64, strict=False)
        is_bad = ~chances.is_between(0, 1).fill_null(False) & (table["correct"] >= 0)
        refuse_first(frame[predicted], is_bad, "a probability")
        table, means = table.with_columns(predicted=chances), [*means, pl.mean("predicted")]
    return (
        table.with_columns(attempt=pl.col("order").rank("ordinal").over("person", "skill"))
        .filter(pl.col("correct") >= 0)
        .group_by("skill", "attempt")
        .agg(*means, n=pl.len())
        .sort("skill", "attempt")
    )


def learning_curves(
    log: Frame,
    skills: Iterable[object] | None = None,
    *,
    person: str = "person",
    skill: str = "skill",
    order: str = "order",
    correct: str = "correct",
    predicted: str | None = None,
    min_answers: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """The share of right answers at each attempt on a skill, with 95% Wilson intervals.

    Args:
        log: A row an answer. The keywords name its columns.
        skills: Those to draw. By default the 10 with the most answers.
        predicted: A column of predicted chances, whose means are drawn dashed. By default the
            column `predicted`, if there is one.
        min_answers: An attempt with fewer answers is too noisy to draw.
    """
    predicted = predicted or ("predicted" if "predicted" in column_names(log) else None)
    curves = _curves(log, [person, skill, order, correct], predicted)
    totals = curves.group_by("skill").agg(pl.sum("n")).sort("n", "skill", descending=[True, False])
    chosen = sorted(totals["skill"][:MAX_CURVES]) if skills is None else names_of(skills, "skills")
    if odd := set(chosen) - set(totals["skill"]):
        raise DataError(f"the log has no answers on {quoted(sorted(odd))}")
    curves = curves.filter(
        pl.col("n") >= whole("min_answers", min_answers), pl.col("skill").is_in(chosen)
    )
    if curves.is_empty():
        raise DataError(f"no attempt has {min_answers} answers; lower min_answers")
    ax, handles, labels = axes_for(ax, (6.4, 3.6)), [], [short(name) for name in chosen]
    for at, name in enumerate(chosen):
        own, colour = curves.filter(skill=name), f"C{at % 10}"
        x, share, n = (own[column].to_numpy() for column in ("attempt", "correct", "n"))
        ax.fill_between(x, *wilson(share, n), color=colour, alpha=0.15, linewidth=0)
        handles += ax.plot(x, share, ".-", color=colour)
        if predicted:
            ax.plot(x, own["predicted"].to_numpy(), "--", color=colour)
    if predicted:
        handles += ax.plot([], [], "--", color="grey")
        labels.append("predicted")
    if skills is None and totals.height > MAX_CURVES:
        ax.set_title(f"the {MAX_CURVES} most practised of {totals.height} skills")
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="attempt", ylabel="share right", ylim=(0, 1))
    return ax
