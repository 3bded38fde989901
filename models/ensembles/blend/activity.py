"""How much each item is clicked, over spans from minutes to ever. Time is counted in clicks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextclick.models.arrays import Floats
from nextclick.models.compiled import kernel

ACTIVITY = np.dtype(
    [("first", "i8"), ("last", "i8")]
    + [
        (name, "f4")
        for name in ("fast", "medium", "slow", "onward", "total", "returns", "left", "onward_slow")
    ]
)
"""`onward` counts the clicks that did not open their session, and `returns` those on an item that
the session had left before."""
FAST, MEDIUM, SLOW = 8, 11, 14
"""Half-lives, as powers of two."""
STEPS = 4
FADING = np.exp2(-np.arange(512) / 2**STEPS).astype(np.float32)
FEATURES = 10


@kernel
def _fading(last: int, now: int, half_life: int) -> np.float32:
    """Counts fade in 16 steps a half-life, at the same clicks for all items."""
    steps = (now >> (half_life - STEPS)) - (last >> (half_life - STEPS))
    return np.float32(FADING[np.uint64(min(steps, len(FADING) - 1))])


@kernel
def count_click(activity: NDArray[Any], item: int, now: int, onward: bool, returning: bool) -> None:
    each = activity[item]
    fast = _fading(each["last"], now, FAST)
    medium = _fading(each["last"], now, MEDIUM)
    each["fast"] = each["fast"] * fast + 1
    each["onward"] = each["onward"] * fast + onward
    each["medium"] = each["medium"] * medium + 1
    each["onward_slow"] = each["onward_slow"] * medium + onward
    each["slow"] = each["slow"] * _fading(each["last"], now, SLOW) + 1
    each["total"] += 1
    each["returns"] += returning
    each["first"], each["last"] = each["first"] or now, now


@kernel
def describe(activity: NDArray[Any], item: int, now: int, table: Floats, row: int, at: int) -> None:
    """Write an item's `FEATURES` into a row of the table, from column `at` on."""
    each = activity[np.uint32(item)]
    fast = _fading(each["last"], now, FAST)
    medium = _fading(each["last"], now, MEDIUM)
    table[row, at] = each["fast"] * fast * 4
    table[row, at + 1] = each["onward"] * fast * 4
    table[row, at + 2] = each["medium"] * medium
    table[row, at + 3] = each["onward_slow"] * medium
    table[row, at + 4] = each["slow"] * _fading(each["last"], now, SLOW) / 4
    table[row, at + 5] = each["total"] / 16
    table[row, at + 6] = each["returns"] / (each["total"] + 2) * 8
    table[row, at + 7] = np.float32(16384) / np.float32(64 + now - each["first"])
    table[row, at + 8] = np.float32(16384) / np.float32(8 + now - each["last"])
