"""The visitor's own items: those of the session, and those of the user's history."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextclick.models.arrays import Floats, Longs, Numbers
from nextclick.models.compiled import kernel, lean_kernel
from nextclick.models.ensembles.blend import columns as col
from nextclick.models.ensembles.blend.pool import Pool, enter, rescale
from nextclick.models.vocabulary import UNKNOWN

DAY = 24 * 60
LATEST_VISITS = 8
"""These are mostly the session itself, so being near them says nothing new."""
TRACE = 1e-9
"""Keeps a fading value away from the tiny floats that processors are slow with."""
BY_HOUR = (4 / (1 + (np.arange(-12, 12) + 0.5) ** 2 / 2)).astype(np.float32)
"""How alike two times of day are, from 12 hours before to 12 after."""


@lean_kernel
def distinct(session: Numbers, recent: Numbers) -> int:
    """Fill `recent` with a session's distinct items, latest first, and return their count."""
    count = 0
    for at in range(len(session) - 1, -1, -1):
        repeated = False
        for other in range(count):
            repeated |= recent[other] == session[at]
        recent[count] = session[at]
        count += not repeated
        if count == len(recent):
            break
    return count


@lean_kernel
def add_session(session: Numbers, times: Longs, pool: Pool, facts: Floats) -> int:
    """Start the pool with the session's items.

    A run of clicks on the latest item counts as its first click. The bot guard keeps the rest of a
    long run from teaching, so the ranker would never learn what to make of it.
    """
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    last = len(session) - 1
    while last > 0 and session[last - 1] == session[last]:
        last -= 1
    pace = abs(times[last] - times[0]) / max(last, 1) + 1
    size, distance, total = 1, 0, 0.0
    for at in range(last, -1, -1):
        if session[at] == UNKNOWN:
            continue
        slot, size = enter(slots, items, size, session[at])
        evidence[slot, col.SESSION_CLICKS] += 1
        if at < last:
            evidence[slot, col.SESSION_DWELL] += abs(times[at + 1] - times[at]) / pace
        if at > 0 and session[at - 1] == session[last] != session[at]:
            evidence[slot, col.SESSION_FOLLOWED] += 1
        if at == last or session[at] != session[at + 1]:
            distance += 1
            total += 1 / distance
            evidence[slot, col.SESSION] += 1 / distance
            if evidence[slot, col.SESSION_RECENCY] == 0:
                evidence[slot, col.SESSION_RECENCY] = 1 / distance
    rescale(evidence, size, col.SESSION, 1 / max(total, 1))
    facts[col.LENGTH], facts[col.DISTINCT] = last, max(size - 2, 0)
    facts[col.PAUSE] = abs(times[last] - times[max(last - 1, 0)]) / 16_000
    facts[col.REPEATED] = last < len(session) - 1
    facts[col.SESSION_RETURNS] = 8 * max(distance - size + 1, 0) / max(distance, 1)
    facts[col.X_CLICKS] = evidence[slots[session[last]], col.SESSION_CLICKS]
    return size


@kernel
def add_history(
    trail: NDArray[Any], recent: Numbers, minute: int, pool: Pool, size: int, facts: Floats
) -> int:
    """`trail` holds the user's visits, latest first. The pool must hold the session's evidence."""
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    places = np.empty(len(trail), np.uint32)
    near = 0.0
    for at in range(len(trail)):
        slot, size = enter(slots, items, size, trail[at]["item"])
        places[at] = slot
        age = max(minute - trail[at]["minute"], 0)
        if evidence[slot, col.VISITS] == 0:
            evidence[slot, col.VISIT_RECENCY] = 1000 / (1 + at)
            evidence[slot, col.VISIT_FRESHNESS] = 40_000 / (10 + age)
        evidence[slot, col.VISITS] += 1
        evidence[slot, col.RECENT_VISITS] += 50 / (10 + at)
        if age > DAY // 2:
            evidence[slot, col.SAME_HOUR] += BY_HOUR[
                np.uint64(age + DAY // 2) // np.uint64(60) % np.uint64(24)
            ]
        evidence[slot, col.CAME_NEAR] += near
        near = _nearness(near, at, evidence[slot, col.SESSION_RECENCY])
    total = _add_sequels(trail, places, recent, evidence)
    rescale(evidence, size, col.HISTORY, 1 / (total + 0.03))
    facts[col.HISTORY_LENGTH] = len(trail)
    facts[col.HISTORY_RETURNS] = 8 * max(len(trail) - size + 1, 0) / len(trail)
    facts[col.X_VISITS] = evidence[slots[recent[0]], col.VISITS]
    if len(trail) > 1:
        facts[col.ABSENCE] = abs(trail[0]["minute"] - trail[1]["minute"]) / 16
    return size


@lean_kernel
def _add_sequels(
    trail: NDArray[Any], places: NDArray[Any], recent: Numbers, evidence: Floats
) -> float:
    """Go through the visits in their own order, for what came after the session's items."""
    current, previous = recent[0], recent[1] if len(recent) > 1 else UNKNOWN
    after = near = total = 0.0
    for at in range(len(trail) - 1, -1, -1):
        slot, guess = places[at], (0.25 + after) / (30 + at)
        evidence[slot, col.CAME_AFTER] += after
        evidence[slot, col.CAME_NEAR] += near
        evidence[slot, col.HISTORY] += guess
        total += guess
        if at + 1 < len(trail) and trail[at + 1]["item"] == current:
            evidence[slot, col.FOLLOWED] += 1
            evidence[slot, col.FOLLOWED_RECENCY] = 1000 / (1 + at)
            if at + 2 < len(trail) and trail[at + 2]["item"] == previous:
                evidence[slot, col.FOLLOWED_PAIR] += 1
        after = 0.6 * after + 4 * (trail[at]["item"] == current) + TRACE
        near = _nearness(near, at, evidence[slot, col.SESSION_RECENCY])
    return total


@lean_kernel
def _nearness(before: float, at: int, session_recency: float) -> float:
    return 0.7 * before + 4 * (at > LATEST_VISITS) * session_recency + TRACE
