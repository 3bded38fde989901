"""The settings that every model has, and checks for the ones it adds."""

from dataclasses import dataclass

MAX_SIZE = 200_000_000
MAX_PER_CLICK = 100_000


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    window: int | None = None
    """Forget a click once this many later ones have been learned."""
    source_types: tuple[str, ...] = ()
    """Event types that recommendations are based on; empty for all."""
    target_types: tuple[str, ...] = ()
    """Event types that the model learns to predict; empty for all."""

    def __post_init__(self) -> None:
        require_positive(self, "window")


def require_positive(settings: object, *names: str) -> None:
    """Refuse zero, negative and NaN values. None means "no limit" and passes."""
    for name in names:
        value = getattr(settings, name)
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


def require_sizes(settings: object, most: int, *names: str) -> None:
    """For settings that decide how much memory or work a model takes."""
    for name in names:
        if not 1 <= (value := getattr(settings, name)) <= most:
            raise ValueError(f"{name} must be from 1 to {most:,}, not {value}")
