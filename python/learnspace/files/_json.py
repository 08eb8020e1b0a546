"""The JSON of the `knowledgespaces` package, checked as it is read."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.names import check_distinct, quoted
from ..errors import DataError, TooLargeError
from ..models.storage import write_text
from .opening import MAX_COLUMNS, check_size, read_text

#: The most sets times items that a file may stand for.
MAX_CELLS = 1 << 28


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    check_distinct([name for name, _ in pairs])
    return dict(pairs)


def read(path: Path, encoding: str | None) -> dict[str, Any]:
    """A file's outer object. Numbers stay text, as they can only be names."""
    text = read_text(path, encoding)
    try:
        content = json.loads(text, object_pairs_hook=_object, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise DataError(f"this is not JSON, or it is cut short: {error}") from None
    except RecursionError:
        raise TooLargeError("the JSON is nested far deeper than the 4 levels it needs") from None
    if not isinstance(content, dict):
        raise DataError("expected a JSON object")
    return content


def write(path: Path, content: dict[str, Any]) -> None:
    """Writes an object atomically."""
    write_text(path, json.dumps(content, ensure_ascii=False) + "\n")


def names(value: object, what: str) -> list[str]:
    """A list of names."""
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise DataError(f"{what} must be a list of names, got {value!r:.80}")
    check_size(len(value), MAX_COLUMNS, f"names in {what}")
    # JSON can spell half of a surrogate pair, which is no text.
    "".join(value).encode()
    return value


def lists(value: object, what: str, known: list[str]) -> list[list[str]]:
    """A list of lists of `known` names."""
    if not isinstance(value, list):
        raise DataError(f"{what} must be a list of lists of names, got {value!r:.80}")
    # All are checked at once, and one by one only to find a fault.
    if not set(map(type, value)) <= {list} or not set(map(type, chain(*value))) <= {str}:
        for at, one in enumerate(value):
            names(one, f"entry {at} of {what}")
    if odd := set(chain(*value)).difference(known):
        raise DataError(f"{what} names {quoted(sorted(odd))}, not among {quoted(known)}")
    return value


def matrix(sets: list[list[str]], members: list[str]) -> NDArray[np.uint8]:
    """A row for each set, with a 1 for each of the `members` that it holds."""
    check_size(len(sets) * len(members), MAX_CELLS, "rows times columns")
    places = {name: at for at, name in enumerate(members)}
    rows = np.repeat(np.arange(len(sets)), np.fromiter(map(len, sets), np.intp))
    found = np.zeros((len(sets), len(members)), np.uint8)
    found[rows, np.fromiter(map(places.get, chain(*sets)), np.intp, len(rows))] = 1
    return found


def by_item(value: object, what: str, items: list[str]) -> dict[str, Any]:
    """An object with an entry for just the `items`, in their order."""
    if not isinstance(value, dict):
        raise DataError(f"{what} must be an object with an entry for each item")
    if odd := value.keys() ^ set(items):
        raise DataError(f"{what} must name just the items, and differs in {quoted(sorted(odd))}")
    return {item: value[item] for item in items}
