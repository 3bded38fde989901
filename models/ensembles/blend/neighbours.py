"""What the latest sessions that share an item with this one went on to click."""

import numpy as np

from nextclick.models.arrays import Numbers
from nextclick.models.compiled import kernel
from nextclick.models.ensembles.blend import pool as p
from nextclick.models.ensembles.blend.pool import Pool, enter, rescale
from nextclick.models.neighbours.session_index import CLICKS, SPAN, Index

QUOTAS = (48, 20, 12, 8, 8)
"""How many sessions are read for each of the session's items, from the latest back."""
MOST = sum(QUOTAS)
CLICKS_READ = 160
"""Long sessions use a quota up sooner."""
FRESHNESS = 5000.0


@kernel
def add_neighbours(index: Index, recent: Numbers, own_key: int, pool: Pool, size: int) -> int:
    """The pool must hold the session's own evidence, which says how similar a neighbour is."""
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    clicks, sessions, now = index.clicks, index.sessions, index.counters[CLICKS]
    read, members = np.zeros(MOST, np.int32), np.empty(SPAN, np.uint32)
    count = 0
    votes = close_votes = fresh_votes = steps = 0.0
    for distance in range(min(len(recent), len(QUOTAS))):
        anchor = index.items[recent[distance]]["newest"]
        before, quota, step_weight = count, 8 * QUOTAS[distance], 1.0
        for _ in range(QUOTAS[distance]):
            if anchor == 0 or quota <= 0:
                break
            click = clicks[np.uint32(anchor)]
            session, here, anchor = sessions[np.uint32(click["session"])], anchor, click["older"]
            skip = session["size"] == 1 or session["key"] == own_key
            for other in range(before):
                skip |= read[other] == click["session"]
            if skip:
                continue
            read[count] = click["session"]
            count += 1
            at, length, place, overlap = session["latest"], 0, 0, 0.0
            while at:
                slot, size = enter(slots, items, size, clicks[np.uint32(at)]["item"])
                members[length] = slot
                overlap += np.sqrt(evidence[slot, p.SESSION_RECENCY])
                place = length if at == here else place
                at, length = clicks[np.uint32(at)]["earlier"], length + 1
            quota -= length
            similarity = overlap / np.sqrt(length)
            closeness = similarity * overlap**3
            freshness = similarity * FRESHNESS / (FRESHNESS + now - session["active"])
            for member in range(length):
                if member == place:
                    continue
                slot = members[member]
                # Members are latest first, so those before `place` came after the shared item.
                nearness = (
                    2 / (1 + place - member) if member < place else 1.4 / (1 + member - place)
                )
                evidence[slot, p.NEIGHBOURS] += similarity * overlap * nearness
                evidence[slot, p.CLOSE_VOTES] += closeness
                evidence[slot, p.FRESH_VOTES] += freshness * nearness
                evidence[slot, p.VOTERS] += 1
                evidence[slot, p.BEST_NEIGHBOUR] = max(
                    evidence[slot, p.BEST_NEIGHBOUR], similarity * nearness / 8
                )
                votes += similarity * overlap * nearness
                fresh_votes += freshness * nearness
            close_votes += closeness
            if distance == 0 and place > 0:
                evidence[members[place - 1], p.RECENT_STEPS] += step_weight
                steps += step_weight
                step_weight *= 0.95
    rescale(evidence, size, p.NEIGHBOURS, 1 / (votes + 0.5))
    rescale(evidence, size, p.CLOSE_VOTES, 1 / (close_votes + 0.5))
    rescale(evidence, size, p.FRESH_VOTES, 1 / (fresh_votes + 0.5))
    rescale(evidence, size, p.RECENT_STEPS, 1 / (steps + 0.5))
    return size
