"""Nearest neighbours with the weightings of V-SkNN, STAN and VSTAN, all as half-lives in clicks."""

from dataclasses import dataclass

from nextclick.models.neighbours.sknn import KnnSettings, SessionKnn
from nextclick.models.neighbours.voting import Weighting, halving
from nextclick.models.settings import require_positive

MAX_IDF = 10


@dataclass(frozen=True, kw_only=True)
class VectorKnnSettings(KnnSettings):
    """A half-life of `inf` turns its weighting off."""

    k: int = 300
    steps: int = 10
    position_half_life: float = 2.0
    """In the similarity, an item counts half when it lies this far from the session's end."""
    match_half_life: float = 1.0
    """A neighbour's votes count half when the latest item that it shares lies this far back."""
    distance_half_life: float = 8.0
    """A vote counts half when its item lies this far from that shared item in the neighbour."""
    age_half_life: float = 100_000.0
    """A neighbour is half as similar after this many clicks on the whole stream."""
    idf: float = 0.0
    """Scores are multiplied by log(1 + sessions / sessions with the item) to this power."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(
            self, "position_half_life", "match_half_life", "distance_half_life", "age_half_life"
        )
        if not 0 <= self.idf <= MAX_IDF:
            raise ValueError(f"idf must be from 0 to {MAX_IDF}, not {self.idf}")


class VectorSessionKnn(SessionKnn):
    """Recent clicks, recent sessions and items near the shared one count for more."""

    Settings = VectorKnnSettings

    def weighting(self) -> Weighting:
        settings, plain = self.settings, super().weighting()
        return plain._replace(
            by_position=halving(settings.position_half_life, settings.steps),
            by_match=halving(settings.match_half_life, settings.steps),
            by_distance=halving(settings.distance_half_life),
            age_rate=1 / settings.age_half_life,
            idf=float(settings.idf),
        )
