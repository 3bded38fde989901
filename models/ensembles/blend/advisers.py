"""The two sources that are models of their own and work a batch at a time: trending and SSRM."""

from typing import NamedTuple

import numpy as np

from nextclick.models.arrays import Floats, Numbers
from nextclick.models.batch import Batch
from nextclick.models.compiled import kernel
from nextclick.models.ensembles.blend import columns as col
from nextclick.models.ensembles.blend.pool import Pool, enter
from nextclick.models.lists import Lists, empty_lists
from nextclick.models.rules.trending import Trending
from nextclick.models.served.scorer import Scorer
from nextclick.models.served.vectors import dot

TRENDING_ITEMS = 48
SSRM_ITEMS = 20


class Advice(NamedTuple):
    """A row per click. SSRM's arrays are empty while there is no checkpoint."""

    trending: Numbers
    trending_shares: Floats
    proposed: Numbers
    queries: Floats
    vectors: Floats
    item_rows: Numbers


def consult(trending: Trending, scorer: Scorer | None, batch: Batch, lists: Lists) -> Advice:
    """Trending also learns from the batch."""
    leaders = empty_lists(lists, TRENDING_ITEMS)
    trending.process(batch, leaders)
    shares = leaders.scores * np.float32(np.log(2) / trending.settings.half_life)
    if scorer is None or not lists.wanted.any():
        numbers, floats = np.zeros((0, 0), np.int32), np.zeros((0, 0), np.float32)
        return Advice(leaders.items, shares, numbers, floats, floats, numbers.ravel())
    queries, best = scorer.queries(batch.rows, lists.wanted), empty_lists(lists, SSRM_ITEMS)
    scorer.select(queries, best)
    return Advice(leaders.items, shares, best.items, queries, scorer.vectors, scorer.item_rows)


@kernel
def add_advice(advice: Advice, row: int, pool: Pool, size: int) -> int:
    slots, items, evidence = pool.slots, pool.items, pool.evidence
    trending, shares, proposed = advice.trending, advice.trending_shares, advice.proposed
    for place in range(trending.shape[1]):
        slot, size = enter(slots, items, size, trending[row, place])
        evidence[slot, col.TRENDING] = shares[row, place]
    for place in range(proposed.shape[1]):
        slot, size = enter(slots, items, size, proposed[row, place])
        evidence[slot, col.SSRM] = 0.3 / (2 + place)
    return size


@kernel
def describe_by_ssrm(
    advice: Advice, row: int, clicked: int, candidates: Numbers, table: Floats
) -> None:
    """SSRM's chances relative to its best candidate, and its likeness to the item just clicked.

    That item itself counts as unknown, since SSRM is not trained to score it.
    """
    queries, vectors, item_rows = advice.queries, advice.vectors, advice.item_rows
    own, best = item_rows[clicked], np.float32(-np.inf)
    own_square = dot(vectors, own, vectors, own)
    for at in range(len(candidates)):
        known = item_rows[candidates[at]]
        if known and known != own:
            lengths = np.sqrt(own_square * dot(vectors, known, vectors, known)) + np.float32(1e-9)
            table[at, col.SSRM_LIKENESS] = max(16 * dot(vectors, own, vectors, known) / lengths, 0)
            table[at, col.SSRM_KNOWS] = 1
            table[at, col.SSRM_CHANCE] = dot(queries, row, vectors, known)
            best = max(best, table[at, col.SSRM_CHANCE])
    for at in range(len(candidates)):
        if table[at, col.SSRM_KNOWS]:
            table[at, col.SSRM_CHANCE] = np.exp(table[at, col.SSRM_CHANCE] - best)
