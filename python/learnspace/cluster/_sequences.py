"""What a worker does with its share of a log under a model over time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import polars as pl

from ..data.people import column_list
from ..data.responses import Responses
from ..runtime import Floats, run
from ._worker import Rows, Share


class Sequences:
    """A share's sequences, ready for passes. Moved to another worker, they are bound again."""

    def __init__(self, share: Share, model: Any, threads: int | None) -> None:
        self.share, self.model, self.run = share, model, run(threads)

    @cached_property
    def data(self) -> Any:
        """The sequences in the core."""
        return self.model.bind(self.share.responses, self.run).core

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "data"}

    def __sizeof__(self) -> int:
        """Tells the scheduler that a pass should come to the sequences, and not they to it."""
        return (1 << 20) + 32 * (0 if self.share.rows is None else self.share.rows.frame.height)

    def extent(self) -> tuple[list[float], float]:
        """The cycles of a pass over each part, and the people by weight."""
        extent: tuple[list[float], float] = self.data.extent()
        return extent

    def expect(self, part: int, cells: Floats) -> tuple[float, Floats]:
        """The log-likelihood and the expected counts of one part."""
        found: tuple[float, Floats] = self.data.expect_part(part, cells.copy(), self.run)
        return found


def excerpt(share: Share) -> Rows:
    """The rows in which an item of a skill, a group or a value of a kept column first occurs."""
    log, rows = share.responses.log, share.rows
    assert log is not None and rows is not None
    roles = log.roles
    is_new = pl.struct(*{roles.item, roles.skill or roles.item}).is_first_distinct()
    for name in (*column_list("keep", rows.options.get("keep")), *filter(None, [roles.group])):
        is_new |= pl.col(name).is_first_distinct()
    return Rows(log.frame.hstack(rows.frame).filter(is_new), rows.options)


def tabulate(share: Share, work: Callable[[Responses], pl.DataFrame], by_row: bool) -> pl.DataFrame:
    """What `work` gives for each row or for each person, with where that came from."""
    assert share.rows is not None and share.origins is not None
    return work(share.responses).hstack(share.rows.frame if by_row else share.origins)
