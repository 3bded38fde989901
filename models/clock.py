"""Event time for one stream of clicks."""

import time
from statistics import median_low

RECENT_CLICKS = 255


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


class Clock:
    """Follows the median time of recent clicks, so odd ones cannot move it. Never goes back."""

    def __init__(self) -> None:
        self.now = 0
        self._recent: list[int] = []

    def observe(self, times: list[int]) -> None:
        self._recent += times
        if len(self._recent) >= RECENT_CLICKS:
            self.advance(median_low(self._recent))
            self._recent.clear()

    def advance(self, to: int) -> None:
        self.now = max(self.now, to)
