"""From a session to its neighbours' votes. `sknn` and `vsknn` differ only in their `Weighting`."""

from typing import NamedTuple

import numpy as np

from nextclick.models.arrays import Doubles, Numbers
from nextclick.models.compiled import kernel
from nextclick.models.neighbours.session_index import CLICKS, SESSIONS, Index, Neighbours, find
from nextclick.models.rules.tally import Tally, collect, credit
from nextclick.models.vocabulary import UNKNOWN

COSINE, JACCARD, DICE = range(3)


class Weighting(NamedTuple):
    """Each table gives a weight by distance in clicks, and its last entry holds from there on."""

    k: int
    similarity: int
    by_position: Doubles
    """For an item of the session, by its distance from the session's end."""
    by_match: Doubles
    """For a neighbour's votes, by that distance of the latest item that it shares."""
    by_distance: Doubles
    """For one vote, by its distance in the neighbour from that shared item."""
    age_rate: float
    """Halvings of a neighbour's similarity per click since it was active."""
    idf: float
    """The power of an item's inverse document frequency in its score."""


def halving(half_life: float | None, steps: int = 50) -> Doubles:
    """Return a table for `Weighting`. Without a half-life it is flat."""
    return np.exp2(-np.arange(steps) / (half_life or np.inf))


@kernel
def votes(
    index: Index, session: Numbers, weighting: Weighting, found: Neighbours, tally: Tally
) -> tuple[Numbers, Doubles]:
    """Return the items of a session's k nearest neighbours, and their scores."""
    items, distances, weights = _query(session, weighting.by_position)
    similarities = found.overlaps[: find(index, items, weights, found)]
    _normalise(index, found.sessions, similarities, len(items), weighting)
    floor, ties = _kth_largest(similarities, weighting.k)
    clicks, sessions, sums, touched = index.clicks, index.sessions, tally.sums, tally.items
    by_match, by_distance = weighting.by_match, weighting.by_distance
    count = 0
    for at in range(len(similarities)):
        # Neighbours come most recent first, which settles ties.
        ties -= similarities[at] == floor
        if similarities[at] < floor or (similarities[at] == floor and ties < 0):
            continue
        vote = similarities[at] * by_match[min(distances[found.matches[at]], len(by_match) - 1)]
        anchor = clicks[found.anchors[at]]["step"]
        position = sessions[found.sessions[at]]["latest"]
        while position:
            click = clicks[np.uint32(position)]
            distance = np.uint32(min(abs(click["step"] - anchor), len(by_distance) - 1))
            count = credit(sums, touched, count, click["item"], vote * by_distance[distance])
            position = click["earlier"]
    voted, scores = collect(tally, count)
    if weighting.idf:
        for at in range(count):
            rarity = np.log1p(index.counters[SESSIONS] / index.items[voted[at]]["sessions"])
            scores[at] *= rarity**weighting.idf
    return voted, scores


@kernel
def _query(session: Numbers, by_position: Doubles) -> tuple[Numbers, Numbers, Doubles]:
    """A session's distinct items, latest first, with their distances from its end and weights."""
    items, distances = np.zeros(len(session), np.int32), np.zeros(len(session), np.int32)
    weights = np.zeros(len(session), np.float64)
    count = 0
    for distance in range(len(session)):
        item = session[len(session) - 1 - distance]
        repeated = item == UNKNOWN
        for at in range(count):
            repeated |= items[at] == item
        if not repeated:
            items[count], distances[count] = item, distance
            weights[count] = by_position[min(distance, len(by_position) - 1)]
            count += 1
    return items[:count], distances[:count], weights[:count]


@kernel
def _normalise(
    index: Index, slots: Numbers, overlaps: Doubles, size: int, weighting: Weighting
) -> None:
    """Turn overlaps into similarities, in place."""
    sessions, now = index.sessions, index.counters[CLICKS]
    for at in range(len(overlaps)):
        neighbour = sessions[np.uint32(slots[at])]
        if weighting.similarity == COSINE:
            overlaps[at] /= np.sqrt(size * neighbour["size"])
        elif weighting.similarity == JACCARD:
            overlaps[at] /= size + neighbour["size"] - overlaps[at]
        else:
            overlaps[at] /= (size + neighbour["size"]) / 2
        if weighting.age_rate:
            overlaps[at] *= np.exp2((neighbour["active"] - now) * weighting.age_rate)


@kernel
def _kth_largest(values: Doubles, k: int) -> tuple[float, int]:
    """Return it, and how many values equal to it are among the k largest."""
    if len(values) <= k:
        return -1.0, 0
    # Quickselect, with passes that do not branch on the values.
    pool, size = np.zeros(len(values), np.float64), len(values)
    for at in range(size):
        pool[at] = values[at]
    while True:
        pivot = pool[size // 2]
        above, equal = 0, 0
        for at in range(size):
            above += pool[at] > pivot
            equal += pool[at] == pivot
        if above < k <= above + equal:
            return pivot, k - above
        upwards, kept = k <= above, 0
        for at in range(size):
            value = pool[at]
            pool[np.uint64(kept)] = value
            kept += value > pivot if upwards else value < pivot
        size, k = kept, k if upwards else k - above - equal
