from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from . import Model, Responses, Structure, _Floats, _Run

def score_tests(
    model: Model, parts: list[tuple[int, Responses]], changes: str, run: _Run
) -> list[tuple[float, float] | None]: ...
def score_screen(
    model: Model,
    parts: list[tuple[int, Responses]],
    scores: str,
    pairs: tuple[NDArray[np.uintp], NDArray[np.uintp]],
    unseen: float,
    run: _Run,
) -> _Floats: ...
def item_tree(
    parts: list[Responses], variant: str, run: _Run
) -> tuple[_Floats, NDArray[np.uintp], list[tuple[float, float]]]: ...

@final
class Query:
    def __new__(cls, items: list[str], max_failed: int) -> Self: ...
    def pending(self) -> tuple[list[int], int] | None: ...
    def record(self, failed: list[int], item: int, fails: bool) -> None: ...
    def structure(self) -> Structure: ...
