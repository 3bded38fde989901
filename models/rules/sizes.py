"""The check for settings that decide how much memory or work a model takes."""

MAX_SIZE = 200_000_000
MAX_PER_CLICK = 100_000


def require_sizes(settings: object, most: int, *names: str) -> None:
    for name in names:
        if not 1 <= (value := getattr(settings, name)) <= most:
            raise ValueError(f"{name} must be from 1 to {most:,}, not {value}")
