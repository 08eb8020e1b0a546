"""The evenly spaced points that stand for a trait.

A sum over such points is an integral to many digits, as long as they reach into the tails and the
step is not much longer than the spread of one person's posterior.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..runtime import Floats

USUAL_POINTS = 41
MAX_POINTS = 255
#: The points of all traits in combination, and of all items' curves, stay near these numbers.
_MAX_COMBINATIONS = 20_000
_MAX_ROWS = 800_000
#: More items than this are a bank, of which nobody takes all.
_LONGEST_TEST = 1000 - 1
#: The step that is chosen and the longest that is kept, in posterior standard deviations.
_GOOD_STEP, _LONGEST_STEP = 1.4, 1.7
_INFORMATION_OF_AN_ITEM = 0.35


def _reach(points: int) -> float:
    """How many standard deviations the points cover on either side."""
    return min(6.0, round(0.94 * math.sqrt(points), 1))


def most_points(n_traits: int, n_items: int) -> int:
    """The most points that each of so many traits can afford."""
    alone = min(MAX_POINTS, max(_MAX_ROWS // max(n_items, 1), USUAL_POINTS))
    return min(alone, max(int(_MAX_COMBINATIONS ** (1 / n_traits)), 7))


def _points(width: float, information: float, most: int) -> int:
    needed = 2 * math.ceil(width / 2 * math.sqrt(information) / _GOOD_STEP) + 1
    return min(max(needed, USUAL_POINTS), most)


def standard(points: int) -> Floats:
    """Points for a standard normal trait."""
    return np.linspace(-_reach(points), _reach(points), points)


def for_test(n_items: int, most: int) -> Floats:
    """Points for a standard normal trait that so many typical items measure."""
    information = _INFORMATION_OF_AN_ITEM * (n_items if n_items <= _LONGEST_TEST else 0)
    return standard(_points(2 * _reach(most), information, most))


def improved(
    grid: Floats, groups: Sequence[tuple[float, float]], information: float, most: int
) -> Floats | None:
    """Up to `most` better points, or `None` if `grid` will do.

    `groups` have a mean and a spread each, and `information` is that of a person's answers.
    """
    means, spreads = np.transpose(groups)
    reach, most = _reach(max(most, len(grid))) * spreads, max(most, len(grid))
    low, high = (means - reach).min(), (means + reach).max()
    information += spreads.min() ** -2
    points = max(_points(high - low, information, most), len(grid))
    is_short = (means - 0.8 * reach).min() < grid[0] or (means + 0.8 * reach).max() > grid[-1]
    is_coarse = (grid[1] - grid[0]) * math.sqrt(information) > _LONGEST_STEP
    if not is_short and not (is_coarse and points > 1.2 * len(grid)):
        return None
    step = math.ceil((high - low) / (points - 1) * 1000) / 1000
    return np.asarray(round(low, 2) + step * np.arange(points), dtype=float)


def level_names(grid: Floats) -> list[str]:
    """The points as text that reads back as them."""
    rounded = (grid.round(12) + 0.0).tolist()
    return [f"{point:.3f}" if round(point, 3) == point else repr(point) for point in rounded]
