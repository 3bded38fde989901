"""Click logs on disk or in a data frame. Importing this package does not load polars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nextclick.pipeline.logs.options import LogOptions

if TYPE_CHECKING:
    from nextclick.pipeline.logs.reader import Log, read_log

__all__ = ["Log", "LogOptions", "read_log"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.reader"), name)
