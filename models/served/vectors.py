"""Compiled arithmetic on short vectors. A result depends on its inputs alone, unlike BLAS's."""

from typing import cast

import numba
import numpy as np

from nextclick.models.arrays import Floats
from nextclick.models.compiled import Function


def summing_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be regrouped, without which they do not vectorise."""
    compiler = numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
    return cast(Function, compiler(function))


@summing_kernel
def dot(left: Floats, left_row: int, right: Floats, right_row: int) -> np.float32:
    """Multiply a row of each matrix, as far as the left one goes."""
    total = np.float32(0)
    for at in range(left.shape[1]):
        total += left[left_row, at] * right[right_row, at]
    return total


@summing_kernel
def add_product(total: Floats, vector: Floats, matrix: Floats) -> None:
    """`total += vector[:len(matrix)] @ matrix`, four rows at a time to save loads and stores."""
    whole = len(matrix) // 4 * 4
    for row in range(0, whole, 4):
        a, b, c, d = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        for at in range(len(total)):
            total[at] += (
                a * matrix[row, at]
                + b * matrix[row + 1, at]
                + c * matrix[row + 2, at]
                + d * matrix[row + 3, at]
            )
    for row in range(whole, len(matrix)):
        for at in range(len(total)):
            total[at] += vector[row] * matrix[row, at]


@summing_kernel
def apply_tanh(values: Floats) -> None:
    """In place, to within 1e-6, and many times faster than the C library, which is scalar."""
    f = np.float32
    for at in range(len(values)):
        # Lambert's continued fraction for tanh(x / 4), then the doubling formula twice.
        x = min(max(values[at], f(-9)), f(9)) * f(0.25)
        xx = x * x
        t = x * (f(135135) + xx * (f(17325) + xx * (f(378) + xx)))
        t /= f(135135) + xx * (f(62370) + xx * (f(3150) + xx * f(28)))
        t = (t + t) / (f(1) + t * t)
        values[at] = (t + t) / (f(1) + t * t)
