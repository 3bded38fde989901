"""The per-click loop: learn from a click, then gather its candidates and their features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextclick.models.arrays import Flags, Floats, Longs, Numbers
from nextclick.models.batch import Rows
from nextclick.models.compiled import kernel
from nextclick.models.ensembles.blend import features as f
from nextclick.models.ensembles.blend import pool as p
from nextclick.models.ensembles.blend.activity import count_click, describe
from nextclick.models.ensembles.blend.features import Slates
from nextclick.models.ensembles.blend.habits import add_history, add_session, distinct
from nextclick.models.ensembles.blend.history import MINUTE, Visits, add_visit, read_visits
from nextclick.models.ensembles.blend.neighbours import add_neighbours
from nextclick.models.ensembles.blend.pending import STEP_EVERY, Examples, Waiting, hold, resolve
from nextclick.models.ensembles.blend.pool import Pool
from nextclick.models.ensembles.blend.rules import (
    REACH,
    add_rules,
    add_taste,
    add_walk,
    learn_pairs,
)
from nextclick.models.lists import Lists, select
from nextclick.models.neighbours import session_index
from nextclick.models.neighbours.session_index import SPAN, Index
from nextclick.models.rules.pair_table import Pairs
from nextclick.models.served.vectors import dot


class Memory(NamedTuple):
    """What is learned with every click."""

    pairs: Pairs
    sessions: Index
    visits: Visits
    activity: NDArray[Any]
    clicks: Longs
    waiting: Waiting
    examples: Examples


class Advice(NamedTuple):
    """What the members that work a batch at a time say about each row."""

    trending: Numbers
    trending_shares: Floats
    proposed: Numbers
    """SSRM's best items."""
    queries: Floats
    """These have no columns while there is no checkpoint."""
    vectors: Floats
    item_rows: Numbers


class Desk(NamedTuple):
    """Scratch space, and the slates of the rows gathered in one call."""

    used: Flags
    """By source."""
    pool: Pool
    trail: NDArray[Any]
    table: Floats
    facts: Floats
    slates: Slates
    reasons: Numbers
    rows: Numbers


@kernel
def gather(
    memory: Memory, advice: Advice, desk: Desk, rows: Rows, lists: Lists, first: int
) -> tuple[int, int, bool]:
    """Go on from row `first` until the desk is full or the ranker's step is due.

    Returns the next row, the number of slates, and whether the step is due.
    """
    count, room = 0, np.empty(REACH + 1, np.int32)
    for row in range(first, len(rows.end)):
        teaches = rows.weights[row] > 0
        recent = distinct(rows.items[rows.start[row] : rows.end[row]], room)
        if teaches:
            _learn(memory, rows, row, recent)
        if lists.wanted[row]:
            size = _consult(memory, advice, desk, rows, row, recent)
            _fill_slate(memory, advice, desk, lists, row, recent, size, count)
            if teaches:
                hold(memory.waiting, rows, row, desk.slates, count)
            desk.rows[count] = row
            count += 1
        due = teaches and memory.clicks[0] % STEP_EVERY == 0
        if due or count == len(desk.rows):
            return row + 1, count, due
    return len(rows.end), count, False


@kernel
def publish(desk: Desk, chances: Floats, lists: Lists) -> None:
    """Make the gathered rows' lists from their candidates' chances."""
    sizes, items, reasons, slots = (
        desk.slates.sizes,
        desk.slates.items,
        desk.reasons,
        desk.pool.slots,
    )
    for at in range(len(chances)):
        row, size = desk.rows[at], sizes[at]
        select(lists, row, items[at, :size], chances[at, :size])
        for place in range(size):
            slots[items[at, place]] = reasons[at, place]
        for place in range(lists.sizes[row]):
            lists.sources[row, place] = slots[lists.items[row, place]]
        for place in range(size):
            slots[items[at, place]] = 0


@kernel
def _learn(memory: Memory, rows: Rows, row: int, recent: Numbers) -> None:
    first, last = rows.start[row], rows.end[row] - 1
    moved = last > first and rows.items[last] != rows.items[last - 1]
    returning = False
    for at in range(first, last - 1):
        returning |= rows.items[at] == recent[0]
    memory.clicks[0] += 1
    resolve(memory.waiting, memory.examples, rows, row)
    if recent[0] == 0:
        return
    if moved or last == first:
        count_click(memory.activity, recent[0], memory.clicks[0], moved, returning)
    if moved:
        learn_pairs(memory.pairs, recent)
    session_index.add(memory.sessions, rows, row)
    add_visit(memory.visits, rows, row)


@kernel
def _consult(
    memory: Memory, advice: Advice, desk: Desk, rows: Rows, row: int, recent: Numbers
) -> int:
    """Fill the pool from every source, note the click's facts, and return the pool's size."""
    pool, used, facts = desk.pool, desk.used, desk.facts
    first, end = max(rows.start[row], rows.end[row] - SPAN), rows.end[row]
    size = add_session(rows.items[first:end], rows.times[first:end], pool, 1)
    facts[0], facts[1] = rows.lengths[row] - 1, size - 2
    if end - first > 1:
        pause = abs(rows.times[end - 1] - rows.times[end - 2])
        facts[2] = pause / 16_000
        facts[3] = rows.items[end - 1] == rows.items[end - 2]
    facts[4] = 8 * (end - first - size + 1) / (end - first)
    minute = rows.times[end - 1] // MINUTE
    trail = desk.trail[: read_visits(memory.visits, rows.users[row], desk.trail)]
    if used[p.HISTORY] and len(trail):
        size = add_history(trail, recent, minute, pool, size)
        facts[5], facts[6] = len(trail), 8 * max(len(trail) - size + 1, 0) / len(trail)
        if len(trail) > 1:
            facts[7] = abs(minute - trail[1]["minute"]) / 16
    slot = pool.slots[recent[0]]
    facts[8], facts[9] = pool.evidence[slot, p.SESSION_CLICKS], pool.evidence[slot, p.VISITS]
    facts[10] = memory.pairs.heads[recent[0]]["total"] / 4
    facts[11] = memory.pairs.heads[recent[0]]["size"]
    if len(recent) > 1:
        facts[12] = memory.pairs.heads[recent[1]]["total"] / 4
    describe(memory.activity, recent[0], memory.clicks[0], facts.reshape(1, -1), 0, 14)
    if used[p.TASTE] and len(trail) > len(recent):
        size = add_taste(memory.pairs, pool, size)
    if used[p.RULES]:
        size = add_rules(memory.pairs, recent, pool, size)
    if used[p.NEIGHBOURS]:
        own_key = rows.keys[row] ^ ((rows.lengths[row] - 1) // SPAN)
        size = add_neighbours(memory.sessions, recent, own_key, pool, size)
    if len(recent) > 1:
        facts[13] = pool.evidence[pool.slots[recent[1]], p.NEIGHBOURS] * 64
    if used[p.WALK]:
        size = add_walk(memory.pairs, pool, size)
    for place in range(advice.trending.shape[1]):
        slot, size = p.enter(pool.slots, pool.items, size, advice.trending[row, place])
        pool.evidence[slot, p.TRENDING] = advice.trending_shares[row, place]
    for place in range(advice.proposed.shape[1]):
        slot, size = p.enter(pool.slots, pool.items, size, advice.proposed[row, place])
        pool.evidence[slot, p.SSRM] = 0.3 / (1 + place)
    return size


@kernel
def _fill_slate(
    memory: Memory,
    advice: Advice,
    desk: Desk,
    lists: Lists,
    row: int,
    recent: Numbers,
    size: int,
    at: int,
) -> None:
    pool, table, slates = desk.pool, desk.table, desk.slates
    p.mix(pool, size)
    for slot in range(size):
        pool.mixture[slot] += 0.1 * pool.evidence[slot, p.FAR_WALK]
    p.forbid(pool, size, lists, row)
    chosen = np.empty(len(table), np.int32)
    count = slates.sizes[at] = p.strongest(pool, size, chosen)
    items = slates.items[at]
    f.tabulate(pool, chosen[:count], table, items, desk.reasons[at])
    items[count:] = 0
    f.add_pull(memory.pairs, pool, items[:count], table)
    p.clear(pool, size)
    activity, now = memory.activity, memory.clicks[0]
    for place in range(count):
        describe(activity, items[place], now, table, place, f.ACTIVITY)
    if advice.queries.shape[1]:
        _add_ssrm(advice, row, items[:count], table)
    f.encode(table, count, desk.facts, slates.features[at], slates.contexts[at])


@kernel
def _add_ssrm(advice: Advice, row: int, items: Numbers, table: Floats) -> None:
    """SSRM's softmax over the candidates that its checkpoint knows."""
    queries, vectors, item_rows = advice.queries, advice.vectors, advice.item_rows
    best = np.float32(-np.inf)
    for at in range(len(items)):
        known = item_rows[items[at]]
        table[at, f.SSRM_KNOWS] = known > 0
        table[at, f.SSRM_SCORE] = dot(queries, row, vectors, known) if known else -np.inf
        best = max(best, table[at, f.SSRM_SCORE])
    for at in range(len(items)):
        table[at, f.SSRM_SCORE] = (
            np.exp(table[at, f.SSRM_SCORE] - best) if table[at, f.SSRM_KNOWS] else 0
        )
