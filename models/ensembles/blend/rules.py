"""Which items are clicked near each other, and the three sources that read it."""

import numpy as np

from nextclick.models.arrays import Numbers
from nextclick.models.compiled import kernel
from nextclick.models.ensembles.blend import pool as p
from nextclick.models.ensembles.blend.pool import Pool, enter, mix, strongest
from nextclick.models.rules.pair_table import Pairs, add

EXTRAS = DIRECT_WEIGHT, FORWARD_WEIGHT = range(2)
"""Of a pair's weight, the part from direct steps, and the part from source before target."""
REACH = 8
"""How many of a session's earlier items a click is paired with, and answered from."""
BACKWARD = 0.7
DOUBT = 1.0
"""Added to a row's total, so that a row of one click is not certain."""
EARLIER_HEAD = 48
TASTE_SEEDS, TASTE_HEAD = 16, 16
WALK_SEEDS, WALK_HEAD = 40, 20


@kernel
def learn_pairs(pairs: Pairs, recent: Numbers) -> None:
    """Pair a click with the items before it. `recent` holds distinct items, latest first."""
    for distance in range(1, min(len(recent), REACH + 1)):
        weight = 1 / distance
        at = add(pairs, recent[distance], recent[0], weight)
        if at >= 0:
            pairs.extras[at, DIRECT_WEIGHT] += distance == 1
            pairs.extras[at, FORWARD_WEIGHT] += weight
        add(pairs, recent[0], recent[distance], BACKWARD * weight)


@kernel
def add_rules(pairs: Pairs, recent: Numbers, pool: Pool, size: int) -> int:
    """What goes with the session's items, the latest above all."""
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    heads, targets, weights, extras = pairs.heads, pairs.targets, pairs.weights, pairs.extras
    reach = min(len(recent), REACH)
    says = 0.0
    for distance in range(reach):
        says += 1 / (1 + distance)
    for distance in range(reach):
        head = heads[recent[distance]]
        unit, say = 1 / (head["total"] + DOUBT), 1 / (1 + distance) / says
        length = min(head["size"], EARLIER_HEAD) if distance > 1 else head["size"]
        for at in range(np.uint64(head["start"]), np.uint64(head["start"] + length)):
            slot, size = enter(slots, items, size, targets[at])
            share = weights[at] * unit
            evidence[slot, p.RULES] += say * share
            evidence[slot, p.LINKS] += 1
            if distance == 0:
                evidence[slot, p.LATEST_RULES] = share
                evidence[slot, p.DIRECT] = extras[at, DIRECT_WEIGHT] * unit
                evidence[slot, p.FORWARD] = extras[at, FORWARD_WEIGHT] * unit
            elif distance == 1:
                evidence[slot, p.PREVIOUS_RULES] = share
            else:
                evidence[slot, p.EARLIER_RULES] += share / (reach - 2)
    return size


@kernel
def add_taste(pairs: Pairs, pool: Pool, size: int) -> int:
    """What goes with the user's favourites."""
    for slot in range(size):
        pool.mixture[slot] = pool.evidence[slot, p.VISITS]
    return _spread(pairs, pool, size, TASTE_SEEDS, TASTE_HEAD, p.TASTE)


@kernel
def add_walk(pairs: Pairs, pool: Pool, size: int) -> int:
    """What goes with the best guesses so far: a second hop, for items that are rarely clicked."""
    for slot in range(size):
        pool.mixture[slot] = pool.evidence[slot, p.RULES] + pool.evidence[slot, p.NEIGHBOURS]
    size = _spread(pairs, pool, size, WALK_SEEDS, WALK_HEAD, p.WALK)
    for slot in range(size):
        pool.mixture[slot] = pool.evidence[slot, p.WALK]
    return _spread(pairs, pool, size, WALK_SEEDS, WALK_HEAD, p.FAR_WALK)


@kernel
def _spread(pairs: Pairs, pool: Pool, size: int, seeds: int, length: int, column: int) -> int:
    """Pass the mixture's leaders' shares on to the heads of their rows."""
    slots, items, evidence, mixture = pool.slots, pool.items, pool.evidence, pool.mixture
    heads, targets, weights = pairs.heads, pairs.targets, pairs.weights
    chosen = np.empty(seeds, np.int32)
    chosen = chosen[: strongest(pool, size, chosen)]
    total = 0.0
    for seed in chosen:
        total += mixture[seed]
    for seed in chosen:
        head = heads[items[seed]]
        unit = mixture[seed] / (total * (head["total"] + DOUBT))
        end = head["start"] + min(head["size"], length)
        for at in range(np.uint64(head["start"]), np.uint64(end)):
            slot, size = enter(slots, items, size, targets[at])
            evidence[slot, column] += weights[at] * unit
    return size
