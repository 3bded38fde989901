"""Liveness and readiness that follow a worker's progress."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Health:
    """A worker is live while none of its activities has gone `stall_seconds` without progress."""

    def __init__(self, stall_seconds: float) -> None:
        self.not_ready: str | None = "starting"
        """Why the worker should get no requests now, or None."""
        self._stall_seconds = stall_seconds
        self._last_progress: dict[str, float] = {}

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        self.progress(activity)
        try:
            yield
        finally:
            del self._last_progress[activity]

    def progress(self, activity: str) -> None:
        self._last_progress[activity] = time.monotonic()

    def liveness_problem(self) -> str | None:
        oldest = time.monotonic() - self._stall_seconds
        stuck = [name for name, when in list(self._last_progress.items()) if when < oldest]
        return f"stuck: {', '.join(stuck)}" if stuck else None

    def readiness_problem(self) -> str | None:
        return self.liveness_problem() or self.not_ready
