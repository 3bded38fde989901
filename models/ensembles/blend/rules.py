"""Which items are clicked near each other: one hop from the session, and a walk of two."""

import numpy as np

from nextclick.models.arrays import Floats, Numbers
from nextclick.models.compiled import kernel, lean_kernel
from nextclick.models.ensembles.blend import columns as col
from nextclick.models.ensembles.blend.activity import fading
from nextclick.models.ensembles.blend.pool import Pool, enter, rescale, strongest
from nextclick.models.rules.pair_table import Pairs, add

# A pair's weight counts both orders. Its extras count only the target after the source.
EXTRAS = DIRECT, FORWARD, FRESH, LIFT, FADED_AT = range(5)
HALF_LIFE = 12
"""That of `FRESH`, in clicks and as a power of two."""
STAMPS = 2**24
"""`FADED_AT` wraps around here, past which a float32 is no longer exact."""
REACH = 8
"""How many of a session's items a click is paired with, and answered from."""
BACKWARD = 0.7
DOUBT = 2.0
"""Added to a row's total, so that a row of one click is not certain."""
WALK_SEEDS = 24
EARLIER_HEAD, WALK_HEAD, NEARBY_HEAD = 32, 20, 12
"""How many of a row's heaviest pairs are read."""


@lean_kernel
def learn_pairs(pairs: Pairs, recent: Numbers, now: int, popularity: float) -> None:
    """Pair a click with the items before it. `recent` holds distinct items, latest first."""
    extras, stamp = pairs.extras, _stamp(now)
    for distance in range(1, len(recent)):
        weight = 1 / distance
        at = add(pairs, recent[distance], recent[0], weight)
        if at >= 0:
            extras[at, DIRECT] += distance == 1
            extras[at, FORWARD] += weight
            extras[at, FRESH] = _fresh(extras, at, stamp) + weight**2
            extras[at, FADED_AT] = stamp
            extras[at, LIFT] += weight**2 / (1 + popularity)
        add(pairs, recent[0], recent[distance], BACKWARD * weight)


@lean_kernel
def add_rules(pairs: Pairs, recent: Numbers, now: int, pool: Pool, size: int) -> int:
    """What goes with the session's items, the latest above all."""
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    heads, targets, weights, extras = pairs.heads, pairs.targets, pairs.weights, pairs.extras
    reach, stamp, says = min(len(recent), REACH), _stamp(now), 0.0
    for distance in range(reach):
        says += 1 / (1 + distance)
    for distance in range(reach):
        head = heads[recent[distance]]
        unit, say, fresh_total = 1 / (head["total"] + DOUBT), 1 / (1 + distance) / says, 1.0
        length = min(head["size"], EARLIER_HEAD) if distance > 1 else head["size"]
        fresh_column = col.PREVIOUS_FRESH_STEPS if distance else col.FRESH_STEPS
        for at in range(np.uint64(head["start"]), np.uint64(head["start"] + length)):
            slot, size = enter(slots, items, size, targets[at])
            share = weights[at] * unit
            evidence[slot, col.RULES] += say * share
            evidence[slot, col.LINKS] += 1
            if distance > 1:
                evidence[slot, col.EARLIER_RULES] += share / (reach - 2)
                continue
            fresh = evidence[slot, fresh_column] = _fresh(extras, at, stamp)
            fresh_total += fresh
            if distance == 1:
                evidence[slot, col.PREVIOUS_RULES] = share
                continue
            evidence[slot, col.LATEST_RULES] = share
            evidence[slot, col.DIRECT] = extras[at, DIRECT] * unit
            evidence[slot, col.FORWARD] = extras[at, FORWARD] * unit
            evidence[slot, col.LIFT] = extras[at, LIFT] * unit
        if distance <= 1:
            rescale(evidence, size, fresh_column, 1 / fresh_total)
    return size


@kernel
def add_walk(pairs: Pairs, pool: Pool, size: int) -> int:
    """What goes with the best guesses so far. It finds items for those that are rarely clicked."""
    slots, items, evidence, mixture = pool.slots, pool.items, pool.evidence, pool.mixture
    heads, targets, weights = pairs.heads, pairs.targets, pairs.weights
    for slot in range(size):
        mixture[slot] = evidence[slot, col.RULES] + evidence[slot, col.NEIGHBOURS]
        mixture[slot] += evidence[slot, col.HISTORY] / 2
    seeds = np.empty(WALK_SEEDS, np.int32)
    starts, ends = np.empty(WALK_SEEDS, np.uint64), np.empty(WALK_SEEDS, np.uint64)
    count, total = strongest(pool, size, seeds), 0.0
    # Fetching all heads first lets their cache misses overlap.
    for seed in range(count):
        head = heads[items[seeds[seed]]]
        starts[seed], ends[seed] = head["start"], head["start"] + min(head["size"], WALK_HEAD)
        total += mixture[seeds[seed]]
        mixture[seeds[seed]] /= head["total"] + DOUBT
    for seed in range(count):
        unit = mixture[seeds[seed]] / total
        for at in range(starts[seed], ends[seed]):
            slot, size = enter(slots, items, size, targets[at])
            evidence[slot, col.WALK] += weights[at] * unit
    return size


@lean_kernel
def describe_nearby(pairs: Pairs, pool: Pool, candidates: Numbers, table: Floats) -> None:
    """Take one more hop, from each candidate back into the pool."""
    slots, evidence = pool.slots, pool.evidence
    heads, targets, weights = pairs.heads, pairs.targets, pairs.weights
    evidence[0, col.RULES] = evidence[0, col.WALK] = 0
    for row in range(len(candidates)):
        table[row, col.ROW_TOTAL] = heads[np.uint32(candidates[row])]["total"] / 16
    for row in range(len(candidates)):
        head = heads[np.uint32(candidates[row])]
        end = head["start"] + min(head["size"], NEARBY_HEAD)
        by_rules = by_walk = 0.0
        for at in range(np.uint64(head["start"]), np.uint64(end)):
            slot = np.uint32(slots[np.uint32(targets[at])])
            by_rules += weights[at] * evidence[slot, col.RULES]
            by_walk += weights[at] * evidence[slot, col.WALK]
        table[row, col.RULES_NEARBY] = by_rules / (head["total"] + DOUBT)
        table[row, col.WALK_NEARBY] = by_walk / (head["total"] + DOUBT)


@lean_kernel
def _stamp(now: int) -> int:
    return (now >> (HALF_LIFE - 4)) % STAMPS


@lean_kernel
def _fresh(extras: Floats, at: int, stamp: int) -> float:
    return float(extras[at, FRESH] * fading((stamp - int(extras[at, FADED_AT])) % STAMPS))
