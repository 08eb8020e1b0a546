"""From the codebooks under which answers were read to a model's."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..errors import DataError
from .codebook import Codebook, Codebooks, Codes, codebook_of
from .frames import first_row
from .names import Numbers, folded

#: In a table of categories, one that the model's item does not have.
_FOREIGN = -2


@lru_cache(maxsize=4096)
def _table(given: Codebook, wanted: Codebook, of_truths: bool) -> Codes | None:
    """The wanted category for each given one, and last for none. `None` if nothing changes."""
    found = wanted.translation(given, of_truths=of_truths)
    if found == tuple(range(given.size)):
        return None
    return np.array([_FOREIGN if at is None else at for at in (*found, -1)], dtype=np.int8)


def _spelled(names: list[str], wanted: Collection[str]) -> list[str]:
    """The names, with those that differ only in letter case from a wanted one spelled as it is."""
    if not (foreign := set(names).difference(wanted)):
        return names
    spelled = {folded(name): name for name in sorted(set(wanted).difference(names))}
    return [spelled.pop(folded(name), name) if name in foreign else name for name in names]


@dataclass(frozen=True)
class Recoding:
    """Gives each item in `before` the name and the codebook that has its place in `after`."""

    before: Codebooks
    after: Codebooks
    tables: list[Codes | None]

    @classmethod
    def between(
        cls, given: Codebooks, wanted: Codebooks, truths: Collection[str], *, any_case: bool
    ) -> Recoding | None:
        """`None` if the answers mean the same under the `wanted` codebooks as they stand.

        `truths` are the items that were answered with `True` and `False`.
        """
        names = _spelled(list(given), wanted) if any_case else list(given)
        is_renamed = any_case and names != list(given)
        # A bank has thousands of items and few kinds, so the kinds are tried first.
        if not is_renamed and len(given.kinds) * len(wanted.kinds) <= len(given):
            readings = (False, True) if truths else (False,)
            kinds = ((a, b, c) for a in given.kinds for b in wanted.kinds for c in readings)
            if all(_table(*kind) is None for kind in kinds):
                return None
        after, tables = Codebooks(), []
        for name, (item, own) in zip(names, given.items(), strict=True):
            target = wanted.get(name, own)
            tables.append(table := _table(own, target, item in truths))
            is_unsure = own.has_dont_know or target.has_dont_know
            changed = codebook_of(target.levels, is_unsure, target.ordered)
            after[name] = own if table is None else changed
        if not is_renamed and all(table is None for table in tables):
            return None
        return cls(given, after, tables)

    def _refuse(self, item: int, row: int, category: int) -> DataError:
        name, given = list(self.before.items())[item]
        return DataError(
            f"row {first_row() + row} (counted from 0) has the answer {given.levels[category]!r} "
            f"to {name!r}. That item has the levels {given.levels} in the responses and "
            f"{list(self.after.values())[item].levels} in the model; pass categories=",
            rows=(first_row() + row,),
        )

    def of_columns(self, columns: list[Codes]) -> list[Codes]:
        """Recodes a column for each item."""
        recoded = []
        for item, (column, table) in enumerate(zip(columns, self.tables, strict=True)):
            recoded.append(column if table is None else table[column])
            if table is not None and (foreign := np.flatnonzero(recoded[-1] == _FOREIGN)).size:
                raise self._refuse(item, int(foreign[0]), column[foreign[0]])
        return recoded

    def of_rows(self, item: Numbers, answers: Codes) -> Codes:
        """Recodes a row for each answer."""
        width = max((own.size for own in self.before.kinds), default=0)
        tables = np.tile(np.array([*range(width), -1], dtype=np.int8), (len(self.tables), 1))
        for row, table in zip(tables, self.tables, strict=True):
            if table is not None:
                row[: len(table) - 1] = table[:-1]
        recoded: Codes = tables[item, answers]
        if (foreign := np.flatnonzero(recoded == _FOREIGN)).size:
            raise self._refuse(item[foreign[0]], int(foreign[0]), answers[foreign[0]])
        return recoded
