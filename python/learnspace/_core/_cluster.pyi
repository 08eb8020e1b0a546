from collections.abc import Callable

from . import Data, Model, Problem, Responses, _Floats, _Run

__all__ = ["cells_of", "expect_at", "extent_of", "patterns_of", "remote_problem"]

def cells_of(model: Model) -> _Floats: ...
def expect_at(model: Model, data: Data, cells: _Floats, run: _Run) -> tuple[float, _Floats]: ...
def extent_of(data: Data) -> tuple[float, float, list[bool]]: ...
def patterns_of(data: Data) -> list[tuple[int, Responses]]: ...
def remote_problem(
    model: Model,
    one_pass: Callable[[_Floats], tuple[float, _Floats]],
    extent: tuple[float, float, list[bool]],
    method: str,
    constraints: str,
    smoothing: float,
) -> Problem: ...
