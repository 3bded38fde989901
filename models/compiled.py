"""The one decorator for per-click loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk for the next process."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))
