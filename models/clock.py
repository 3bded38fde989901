"""Event time for one stream of clicks."""

from statistics import median_low

RECENT_CLICKS = 255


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

    def advance(self, time: int) -> None:
        self.now = max(self.now, time)
