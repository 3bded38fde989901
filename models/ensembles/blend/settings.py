"""The blend's settings."""

from dataclasses import dataclass

from nextclick.models.ensembles.blend.columns import SOURCES
from nextclick.models.settings import ModelSettings, require_positive


@dataclass(frozen=True, kw_only=True)
class BlendSettings(ModelSettings):
    candidates: int = 64
    """Items that the ranker puts in order. A longer list ends with trending items."""
    without: tuple[str, ...] = ()
    """Sources to leave out."""
    learning_rate: float = 0.01
    pending: int = 4096
    """Answers that may wait for their next click, to teach the ranker."""
    width: int = 128
    """Items that one item is paired with, at most."""
    max_pairs: int = 2_000_000
    session_clicks: int = 1_000_000
    """The latest clicks, among whose sessions neighbours are found."""
    history_clicks: int = 2_000_000
    """The latest clicks of known users, which make up their histories."""
    history: int = 500
    """How many of a user's latest clicks are read for an answer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "candidates", "learning_rate", "pending", "width", "max_pairs")
        require_positive(self, "session_clicks", "history_clicks", "history")
        if unknown := set(self.without) - set(SOURCES):
            raise ValueError(f"there is no source {min(unknown)!r}: use {', '.join(SOURCES)}")
