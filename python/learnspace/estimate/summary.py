"""A fit's report, as text and as HTML."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

import polars as pl

from ..data.names import quoted

if TYPE_CHECKING:
    from .fit import Fit

_MOST_ROWS = 40
_WARNINGS = {
    "unanswered": "Nobody answered {}; the starting values were kept.",
    "uninformative": "Held at the bound where more knowledge stops helping: {}.",
    "unidentified": "Parameters of {} trade off against others; see check_identifiability.",
    "weak": "Few answers bear on parameters of {}.",
}


class Summary(str):
    """A text that a notebook shows as a table."""

    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def _tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag} style='text-align:left'>{escape(text)}</{tag}>" for text in texts)


def _table(header: str, rows: Iterable[Iterable[str]]) -> str:
    return f"<table>{header}" + "".join(f"<tr>{_tags('td', row)}</tr>" for row in rows) + "</table>"


def _facts(fit: Fit[Any]) -> list[tuple[str, str]]:
    ending = "converged" if fit.converged else "NOT CONVERGED"
    if fit.g2 is None or fit.df is None:
        g2 = f"none, because {fit.g2_reason}"
    else:
        digits = fit.df.bit_length() * 0.30103
        g2 = (
            f"{fit.g2:.2f} on {f'{fit.df:,}' if digits < 12 else f'about 1e{digits:.0f}'} degrees "
            "of freedom"
        )
    return [
        ("People", f"{fit.n_people:,.10g}"),
        ("Parameters", f"{fit.n_parameters:,}"),
        ("Log-likelihood", f"{fit.log_likelihood:.3f}"),
        ("AIC, BIC", f"{fit.aic:.1f}, {fit.bic:.1f}"),
        ("G²", g2),
        (
            "Search",
            f"{fit.method.upper()}, {ending} after {fit.n_iter} passes; {fit.n_agreed} of "
            f"{len(fit.starts)} starts agreed",
        ),
    ]


def summarise(fit: Fit[Any]) -> Summary:
    title, facts, notes = f"Fit of a {repr(fit.model).strip('<>')}", _facts(fit), list(fit.notes)
    for status, warning in _WARNINGS.items():
        marked = (
            fit.status.filter(pl.col("status") == status)["item"]
            .drop_nulls()
            .unique(maintain_order=True)
        )
        if len(marked):
            notes.append(
                warning.format(quoted(marked, _MOST_ROWS if status == "uninformative" else 8))
            )
    if fit.df is not None and fit.df < 0:
        notes.append("There are more parameters than patterns; see check_identifiability.")
    if fit.items.height > _MOST_ROWS:
        notes.append(
            f"The first {_MOST_ROWS} of {fit.items.height} items are shown; fit.items has all."
        )
    rows = [fit.items.columns] + [
        [_cell(value) for value in row] for row in fit.items.head(_MOST_ROWS).rows()
    ]

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    lines = [title, "", *(f"{name:<16}{value}" for name, value in facts), "", *table, "", *notes]
    summary = Summary("\n".join(lines).rstrip())

    header = f"<tr>{_tags('th', rows[0])}</tr>"
    summary._html = (
        _tags("h4", [title]) + _table("", facts) + _table(header, rows[1:]) + _tags("p", notes)
    )
    return summary
