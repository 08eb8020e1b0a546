"""A fit's report, as text and as HTML."""

from collections.abc import Iterable
from html import escape
from typing import Protocol

import polars as pl

from ..data.names import quoted
from ..runtime import Floats

_MOST_ROWS = 40
_STATUS, _KIND, _ESTIMATE = pl.col("status"), pl.col("parameter"), pl.col("estimate")
_IS_EFFECT = _KIND.str.contains(r"^(slope|strength|share)\b")
_IS_HELD = _STATUS == "uninformative"
_IS_SHARE = _KIND.is_in(["state", "profile", "level"])
_ERROR_SUM = _ESTIMATE.filter(_KIND.is_in(["slip", "guess"])).sum().over("item")
_ERROR_COUNT = _KIND.is_in(["slip", "guess"]).sum().over("item")

#: What may be wrong with a parameter, the gravest first. An item is named for its gravest alone.
_FINDINGS = {
    "Check the key and the skills of each item where more knowledge stops helping: {}.": (
        (_IS_HELD & (_KIND.is_in(["slip", "guess"]) | _IS_HELD.all().over("item")))
        | (_IS_EFFECT & (_STATUS != "fixed") & (_ESTIMATE < 1e-3))
        | ((_ERROR_COUNT == 2) & (_ERROR_SUM > 1))
    ),
    "Nobody answered {}; the starting values were kept.": (_STATUS == "unanswered") & ~_IS_SHARE,
    "Parameters of {} trade off against others; see check_identifiability.": (
        (_STATUS == "unidentified") & ~_IS_SHARE
    ),
    "Parameters of {} lie on a bound, and have no standard error.": (
        ((_STATUS == "boundary") | _IS_HELD) & ~_IS_SHARE
    ),
    "Few answers bear on parameters of {}.": (_STATUS == "weak") & ~_IS_SHARE,
}


class Fitted(Protocol):
    """What a summary reports."""

    converged: bool
    log_likelihood: float
    method: str
    n_agreed: int
    n_iter: int
    n_parameters: int
    n_people: float
    notes: list[str]
    starts: Floats

    @property
    def model(self) -> object: ...
    @property
    def items(self) -> pl.DataFrame: ...
    @property
    def aic(self) -> float: ...
    @property
    def bic(self) -> float: ...
    @property
    def g2(self) -> float | None: ...
    @property
    def g2_reason(self) -> str | None: ...
    @property
    def df(self) -> int | None: ...


class Summary(str):
    """A text that a notebook shows as a table."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def _tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag} style='text-align:left'>{escape(text)}</{tag}>" for text in texts)


def _table(header: str, rows: Iterable[Iterable[str]]) -> str:
    return f"<table>{header}" + "".join(f"<tr>{_tags('td', row)}</tr>" for row in rows) + "</table>"


def _facts(fit: Fitted) -> list[tuple[str, str]]:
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


def _findings(fit: Fitted, parameters: pl.DataFrame) -> tuple[list[str], list[str]]:
    """What is wrong, the gravest first, and the items that it concerns in that order."""
    lines = [] if fit.converged else ["The search stopped short of a maximum; raise max_iter."]
    named: dict[str, None] = {}
    owner = pl.coalesce("item", "parameter")
    found = parameters.select(
        *(owner.filter(applies).implode().alias(text) for text, applies in _FINDINGS.items()),
        shares=_STATUS.filter(_IS_SHARE).implode(),
    ).row(0, named=True)
    for text in _FINDINGS:
        if new := [name for name in dict.fromkeys(found[text]) if name not in named]:
            lines.append(text.format(quoted(new, 8 if named else _MOST_ROWS)))
            named |= dict.fromkeys(new)
    shares = found["shares"]
    for status, text in [
        ("unidentified", "cannot be told apart"),
        ("boundary", "are estimated at 0"),
    ]:
        if n := shares.count(status):
            lines.append(f"Of the prior's {len(shares):,} probabilities, {n:,} {text}.")
    if fit.df is not None and fit.df < 0:
        lines.append("There are more parameters than patterns; see check_identifiability.")
    return lines, list(named)


def summarise(fit: Fitted, parameters: pl.DataFrame) -> Summary:
    """`parameters` has each one's labels, `estimate` and `status`."""
    title, facts, notes = f"Fit of a {repr(fit.model).strip('<>')}", _facts(fit), list(fit.notes)
    (findings, named), items = _findings(fit, parameters), fit.items
    if items.height > _MOST_ROWS:
        rank = pl.col("item").replace_strict(named, range(len(named)), default=len(named))
        items = items.sort(rank, maintain_order=True) if named else items
        notes.append(
            f"{_MOST_ROWS} of {fit.items.height} items are shown, any doubtful ones first; "
            "fit.items has all."
        )
    return summary_of(title, findings, facts, items, notes)


def summary_of(
    title: str,
    findings: list[str],
    facts: list[tuple[str, str]],
    items: pl.DataFrame,
    notes: list[str],
) -> Summary:
    """A report with the first rows of `items`."""
    rows = [items.columns] + [list(map(_cell, row)) for row in items.head(_MOST_ROWS).rows()]

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    blocks = [[title], findings, [f"{name:<16}{value}" for name, value in facts], table, notes]
    summary = Summary("\n\n".join("\n".join(lines) for lines in blocks if lines))

    header = f"<tr>{_tags('th', rows[0])}</tr>"
    tables = _table("", facts) + _table(header, rows[1:])
    summary.html = _tags("h4", [title]) + _tags("p", findings) + tables + _tags("p", notes)
    return summary
