"""Reads and writes Bayesian networks as BIF and Hugin NET."""

import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ..data.names import names_of, quoted
from ..errors import DataError, ModelError
from ..models.network import Network
from ..models.storage import write_text
from ..network import nodes, rules
from . import _bif, _hugin
from ._text import FilePath, check_size, naming, read_text
from ._tokens import MAX_ROWS

_FORMATS = {"bif": _bif, "net": _hugin}
_WORD = "[A-Za-z_][A-Za-z0-9_]*"
#: What a level may be called. NET quotes its levels, and BIF does not.
_LEVELS = {_bif: rf"{_WORD}|[0-9]+", _hugin: r'[^"\\\x00-\x1f]+'}
_KEYWORDS = {
    _bif: (
        "network",
        "variable",
        "probability",
        "property",
        "type",
        "discrete",
        "default",
        "table",
    ),
    _hugin: ("net", "node", "potential", "states", "data", "discrete"),
}


def _format(path: FilePath, format: str | None) -> ModuleType:
    name = format or Path(path).suffix.lower()[1:]
    if name not in _FORMATS:
        raise DataError(f'{path}: expected a .bif or .net file, or format="bif" or "net"')
    return _FORMATS[name]


def read_network(
    path: FilePath,
    tasks: Iterable[object] | None = None,
    *,
    format: str | None = None,
    encoding: str | None = None,
) -> Network:
    """A network from a BIF or Hugin NET file. Its levels are mere names, in the file's order.

    Args:
        path: The file.
        tasks: The variables that are observed, which a file does not say. The others are skills.
            By default, those that have parents and no children.
        format: `"bif"` or `"net"`, if the file's name ends otherwise.
        encoding: That of a text which is not UTF-8.
    """
    parse = _format(path, format).parse
    with naming(path):
        parts = parse(read_text(Path(path), encoding))
        if absent := [name for name in parts.levels if name not in parts.tables]:
            raise DataError(f"there is no table for {quoted(absent)}; is the file cut short?")
        if not parts.levels:
            raise DataError("there are no variables")
        with_parents = {name for name, parents in parts.parents.items() if parents}
        leaves = with_parents.difference(*parts.parents.values())
        observed = leaves if tasks is None else set(names_of(tasks, "tasks"))
        if unknown := sorted(observed - parts.levels.keys()):
            raise ModelError(f"the tasks {quoted(unknown)} are not among {quoted(parts.levels)}")
        return Network(
            (nodes.task if name in observed else nodes.skill)(
                name,
                rules.table(*parts.parents[name], probabilities=parts.tables[name]),
                levels,
                ordered=False,
            )
            for name, levels in parts.levels.items()
        )


def write_network(
    network: Network, path: FilePath, *, format: str | None = None, group: object = None
) -> None:
    """Writes a network's full tables atomically, as BIF or Hugin NET. Its rules are not kept.

    Args:
        network: The network, such as `fit.model`.
        path: The file.
        format: `"bif"` or `"net"`, if the file's name ends otherwise.
        group: Whose tables to write, if the network has groups.
    """
    if not isinstance(network, Network):
        raise ModelError(f"expected a Network, such as fit.model, got {type(network).__name__}")
    form, families = _format(path, format), {}
    for name, levels in network.variables.items():
        if not re.fullmatch(_WORD, name) or name in _KEYWORDS[form]:
            raise ModelError(
                f"this format cannot hold the name {name!r}: it takes letters, digits and "
                "underscores, with no digit first, and none of its own keywords"
            )
        for level in levels:
            if not re.fullmatch(_LEVELS[form], level) or (
                form is _bif and level in _KEYWORDS[form]
            ):
                raise ModelError(
                    f"this format cannot hold the level {level!r} of {name!r}: BIF takes plain "
                    "words and whole numbers, and NET any line without quotes or backslashes"
                )
        table = network.table(name, group)
        check_size(table.size // len(levels), MAX_ROWS, f"rows in the table of {name!r}")
        families[name] = (network.parents(name), table)
    write_text(path, "\n".join(form.spell(network.variables, families)) + "\n")
