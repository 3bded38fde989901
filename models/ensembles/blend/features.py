"""From a pool to the ranker's input: a row of features per candidate, and one for the click.

A feature is a byte that holds a logarithm, 16 steps to the octave. The ranker scores and learns
from the very same bytes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextclick.models.arrays import Floats, Numbers
from nextclick.models.compiled import kernel
from nextclick.models.ensembles.blend import activity as item_activity
from nextclick.models.ensembles.blend import pool as p
from nextclick.models.ensembles.blend.pool import Pool
from nextclick.models.rules.pair_table import Pairs

Codes = NDArray[np.uint8]

MIXTURE, PULL, SSRM_SCORE, SSRM_KNOWS, ROW_TOTAL, PULL_NEAR = range(p.EVIDENCE, p.EVIDENCE + 6)
ACTIVITY = p.EVIDENCE + 6
FEATURES = ACTIVITY + item_activity.FEATURES
FACTS = 24
CONTEXT = FACTS + FEATURES
"""Facts about the click, then each feature's highest value among the candidates."""
SCALES = np.full(FEATURES, 16, np.float32)
SCALES[: p.SHARES] = SCALES[MIXTURE : SSRM_SCORE + 1] = SCALES[PULL_NEAR] = 2**15
REASON = 0.2
"""The part of a candidate's mixture that a source must supply to be named as a reason."""
ONE = 127 << 23


class Slates(NamedTuple):
    """A row per answer. Features past a row's size are 0."""

    sizes: Numbers
    items: Numbers
    features: Codes
    contexts: Codes


def empty_slates(rows: int, candidates: int) -> Slates:
    return Slates(
        np.zeros(rows, np.int32),
        np.zeros((rows, candidates), np.int32),
        np.zeros((rows, candidates, FEATURES), np.uint8),
        np.zeros((rows, CONTEXT), np.uint8),
    )


@kernel
def tabulate(pool: Pool, chosen: Numbers, table: Floats, items: Numbers, reasons: Numbers) -> None:
    """Copy the chosen slots out of the pool."""
    evidence, mixture = pool.evidence, pool.mixture
    for at in range(len(chosen)):
        slot = np.uint32(chosen[at])
        for column in range(p.EVIDENCE):
            table[at, column] = evidence[slot, column]
        table[at, MIXTURE], items[at] = mixture[slot], pool.items[slot]
        bits, needed = 0, np.float32(REASON) * mixture[slot]
        for source in range(len(p.MIX)):
            bits |= (np.float32(p.MIX[source]) * evidence[slot, source] >= needed) << source
        reasons[at] = bits


@kernel
def add_pull(pairs: Pairs, pool: Pool, items: Numbers, table: Floats) -> None:
    slots, evidence = pool.slots, pool.evidence
    heads, targets, weights = pairs.heads, pairs.targets, pairs.weights
    evidence[0, :] = 0
    for row in range(len(items)):
        head = heads[items[row]]
        a = b = 0.0
        for at in range(np.uint64(head["start"]), np.uint64(head["start"] + min(head["size"], 12))):
            slot = np.uint32(slots[np.uint32(targets[at])])
            a += weights[at] * evidence[slot, p.WALK]
            b += weights[at] * evidence[slot, p.RULES]
        table[row, PULL] = a / (head["total"] + 1)
        table[row, PULL_NEAR] = b / (head["total"] + 1)
        table[row, ROW_TOTAL] = head["total"] / 16


@kernel
def encode(table: Floats, size: int, facts: Floats, features: Codes, context: Codes) -> None:
    """Turn values of 0 or more into bytes, and leave the table and the facts at 0."""
    highest = context[FACTS:]
    highest[:] = 0
    for row in range(size):
        for column in range(FEATURES):
            code = _code(table[row, column] * SCALES[column])
            features[row, column], table[row, column] = code, 0
            highest[column] = max(highest[column], code)
    features[size:] = 0
    for column in range(FACTS):
        context[column], facts[column] = _code(facts[column] * np.float32(16)), 0


@kernel
def _code(value: np.float32) -> np.uint8:
    """About 16 * log2(1 + value), read from the float's leading bits."""
    bits = np.float32(value + np.float32(1)).view(np.int32)
    return np.uint8(min((bits - ONE) >> 19, 255))
