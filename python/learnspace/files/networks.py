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
from ._parts import MAX_ROWS
from .opening import FilePath, check_choice, check_size, naming, path_of, read_text

_FORMATS = {"bif": _bif, "net": _hugin}
_WORD = "[A-Za-z_][A-Za-z0-9_]*"
#: What a level may be called. NET quotes its levels, and BIF does not.
_LEVELS = {_bif: rf"{_WORD}|[0-9]+", _hugin: r'[^"\\\x00-\x1f]+'}
_KEYWORDS = {
    _bif: "network|variable|probability|property|type|discrete|default|table",
    _hugin: "net|node|potential|states|data|discrete",
}


def _format(path: Path, format: str | None) -> ModuleType:
    check_choice("format", format, _FORMATS)
    name = path.suffix.lower()[1:] if format is None else format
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

    - A variable with one state says nothing, and is left out.
    - Comments, properties, unknown attributes and text between BIF's blocks are skipped, also if
      they are not UTF-8.
    - A row that does not sum to 1 is rescaled in NET, where rows are weights. In BIF it is only if
      rounding to two places explains it.
    - A NET `class` without instances is a network. A potential without `data` is even, unless it
      has an expression. States without labels are named by their values, intervals or positions.
    - Expressions, instances, XMLBIF, and continuous, decision, utility or function nodes are
      errors.

    Args:
        path: The file.
        tasks: The variables that are observed, which a file does not say. The others are skills.
            By default, those that have parents and no children.
        format: `"bif"` or `"net"`, if the file's name ends otherwise.
        encoding: That of a text which is not UTF-8.
    """
    file, asked = path_of(path), None if tasks is None else set(names_of(tasks, "tasks"))
    parse = _format(file, format).parse
    with naming(file):
        parts = parse(read_text(file, encoding, errors="replace"))
        if absent := [name for name in parts.levels if name not in parts.tables]:
            raise DataError(f"there is no table for {quoted(absent)}; is the file cut short?")
        levels = {name: own for name, own in parts.levels.items() if len(own) > 1}
        if not levels:
            raise DataError("there is no variable with two or more states")
        parents = {name: [one for one in parts.parents[name] if one in levels] for name in levels}
        leaves = {name for name in levels if parents[name]}.difference(*parents.values())
        observed = leaves if asked is None else asked
        if unknown := sorted(observed - levels.keys()):
            raise ModelError(f"the tasks {quoted(unknown)} are not among {quoted(levels)}")
        return Network(
            (nodes.task if name in observed else nodes.skill)(
                name,
                rules.table(*parents[name], probabilities=parts.tables[name]),
                own,
                ordered=False,
            )
            for name, own in levels.items()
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
    form, families = _format(path_of(path), format), {}
    for name, levels in network.variables.items():
        if not re.fullmatch(_WORD, name) or re.fullmatch(_KEYWORDS[form], name):
            raise ModelError(
                f"this format cannot hold the name {name!r}: it takes letters, digits and "
                "underscores, with no digit first, and none of its own keywords"
            )
        for level in levels:
            is_keyword = form is _bif and re.fullmatch(_KEYWORDS[form], level)
            if is_keyword or not re.fullmatch(_LEVELS[form], level):
                raise ModelError(
                    f"this format cannot hold the level {level!r} of {name!r}: BIF takes plain "
                    "words and whole numbers, and NET any line without quotes or backslashes"
                )
        table = network.table(name, group)
        check_size(table.size // len(levels), MAX_ROWS, f"rows in the table of {name!r}")
        families[name] = (network.parents(name), table)
    write_text(path, "\n".join(form.spell(network.variables, families)) + "\n")
