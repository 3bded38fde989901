"""The visitor's own items: those of the session, and those of the user's history."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextclick.models.arrays import Longs, Numbers
from nextclick.models.compiled import kernel
from nextclick.models.ensembles.blend import pool as p
from nextclick.models.ensembles.blend.pool import Pool, enter, rescale
from nextclick.models.vocabulary import UNKNOWN

DAY = 24 * 60
BREAK = 6 * 60
"""Minutes between two visits that make them separate occasions."""


@kernel
def distinct(session: Numbers, recent: Numbers) -> Numbers:
    """Return as many of a session's distinct items as `recent` holds, latest first."""
    count = 0
    for at in range(len(session) - 1, -1, -1):
        repeated = False
        for other in range(count):
            repeated |= recent[other] == session[at]
        if not repeated:
            recent[count] = session[at]
            count += 1
            if count == len(recent):
                break
    return recent[:count]


@kernel
def add_session(session: Numbers, times: Longs, pool: Pool, size: int) -> int:
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    last = len(session) - 1
    pace = abs(times[last] - times[0]) / max(last, 1) + 1
    distance, total = 0, 0.0
    for at in range(last, -1, -1):
        if session[at] == UNKNOWN:
            continue
        slot, size = enter(slots, items, size, session[at])
        evidence[slot, p.SESSION_CLICKS] += 1
        if at < last:
            evidence[slot, p.SESSION_DWELL] += abs(times[at + 1] - times[at]) / pace
        if at == 0:
            evidence[slot, p.SESSION_OPENER] = 1
        elif session[at - 1] == session[last]:
            evidence[slot, p.SESSION_FOLLOWED] += session[at] != session[last]
        if at == last or session[at] != session[at + 1]:
            distance += 1
            evidence[slot, p.SESSION] += 1 / distance
            evidence[slot, p.SESSION_RECENCY] = max(evidence[slot, p.SESSION_RECENCY], 1 / distance)
            total += 1 / distance
    rescale(evidence, size, p.SESSION, 1 / max(total, 1))
    return size


@kernel
def add_history(trail: NDArray[Any], recent: Numbers, minute: int, pool: Pool, size: int) -> int:
    """`trail` holds the user's visits, latest first. The pool must hold the session's evidence."""
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    current, previous = recent[0], recent[1] if len(recent) > 1 else -1
    places = np.empty(len(trail), np.uint32)
    before = near = 0.0
    for at in range(len(trail)):
        slot, size = enter(slots, items, size, trail[at]["item"])
        places[at] = slot
        age = max(minute - trail[at]["minute"], 0)
        if evidence[slot, p.VISITS] == 0:
            evidence[slot, p.VISIT_DISTANCE] = 1000 / (1 + at)
            evidence[slot, p.VISIT_AGE] = 40_000 / (10 + age)
        evidence[slot, p.VISIT_SESSIONS] += age - evidence[slot, p.SPARE_A] > BREAK
        evidence[slot, p.SPARE_A] = age
        evidence[slot, p.VISITS] += 1
        evidence[slot, p.RECENT_VISITS] += 50 / (10 + at)
        hours = abs((age + DAY // 2 + 30) % DAY - DAY // 2) / 60
        evidence[slot, p.SAME_HOUR] += (age > DAY // 2) * 4 / (1 + hours * hours / 2)
        evidence[slot, p.CAME_BEFORE] += before
        evidence[slot, p.CAME_NEAR] += near
        before = 0.7 * before + 4 * (at > 0 and trail[at]["item"] == current)
        near = 0.7 * near + 4 * (at > 8) * evidence[slot, p.SESSION_RECENCY]
    after = near = total = 0.0
    for at in range(len(trail) - 1, -1, -1):
        slot = places[at]
        evidence[slot, p.CAME_AFTER] += after
        evidence[slot, p.SPARE_B] += near
        guess = (0.25 + after) / (30 + at)
        evidence[slot, p.HISTORY] += guess
        total += guess
        if at + 1 < len(trail) and trail[at + 1]["item"] == current:
            evidence[slot, p.FOLLOWED] += 1
            evidence[slot, p.LAST_FOLLOWED] = 1000 / (1 + at)
            if at + 2 < len(trail) and trail[at + 2]["item"] == previous:
                evidence[slot, p.FOLLOWED_PAIR] += 1
        after = 0.6 * after + 4 * (trail[at]["item"] == current)
        near = 0.7 * near + 4 * (at > 8) * evidence[slot, p.SESSION_RECENCY]
    rescale(evidence, size, p.HISTORY, 1 / (total + 0.03))
    return size
