"""The per-click loop: learn from a click, then gather its candidates and their features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextclick.models.arrays import Floats, Longs, Numbers
from nextclick.models.batch import Rows
from nextclick.models.compiled import kernel, lean_kernel
from nextclick.models.ensembles.blend import columns as col
from nextclick.models.ensembles.blend import rules
from nextclick.models.ensembles.blend.activity import count_click, describe
from nextclick.models.ensembles.blend.advisers import (
    Advice,
    add_advice,
    add_ssrm,
    describe_likeness,
)
from nextclick.models.ensembles.blend.features import Slates, encode, tabulate
from nextclick.models.ensembles.blend.habits import add_history, add_session, distinct
from nextclick.models.ensembles.blend.history import Visits, add_visit, read_visits
from nextclick.models.ensembles.blend.neighbours import add_neighbours
from nextclick.models.ensembles.blend.pending import STEP_EVERY, Examples, Waiting, hold, resolve
from nextclick.models.ensembles.blend.pool import Pool, clear, list_the_rest, mix, strongest
from nextclick.models.lists import Lists, select
from nextclick.models.neighbours import session_index
from nextclick.models.neighbours.session_index import SPAN, Index
from nextclick.models.rules.pair_table import Pairs
from nextclick.models.sessions import MINUTE
from nextclick.models.vocabulary import UNKNOWN


class Memory(NamedTuple):
    """What is learned with every click."""

    pairs: Pairs
    sessions: Index
    visits: Visits
    activity: NDArray[Any]
    clicks: Longs
    waiting: Waiting
    examples: Examples


class Desk(NamedTuple):
    """Scratch space for one answer, and the slates of the rows gathered in one call."""

    pool: Pool
    trail: NDArray[Any]
    table: Floats
    scales: Floats
    facts: Floats
    fact_scales: Floats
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
    pairs, sessions, visits, activity, clicks, waiting, examples = memory
    pool, trail, table, scales, facts, fact_scales, slates, reasons, gathered = desk
    room, chosen = np.empty(rules.REACH + 1, np.int32), np.empty(len(table), np.int32)
    count = 0
    for row in range(first, len(rows.end)):
        start, end = max(rows.start[row], rows.end[row] - SPAN), rows.end[row]
        session = rows.items[start:end]
        recent = room[: distinct(session, room)]
        teaches = rows.weights[row] > 0 and recent[0] != UNKNOWN
        if teaches:
            clicks[0] += 1
            resolve(waiting, examples, rows, row)
            _count(pairs, activity, session, recent, clicks[0])
            session_index.add(sessions, rows, row)
            add_visit(visits, rows, row)
        if lists.wanted[row]:
            # 1. Every source adds its items and its evidence to the pool.
            size = add_session(session, rows.times[start:end], pool, facts[0])
            known = read_visits(visits, rows.users[row], trail)
            if pool.says[col.HISTORY] > 0 and known > 0:
                minute = rows.times[end - 1] // MINUTE
                size = add_history(trail[:known], recent, minute, pool, size, facts[0])
            if pool.says[col.RULES]:
                size = rules.add_rules(pairs, recent, clicks[0], pool, size)
            if pool.says[col.NEIGHBOURS]:
                own_key = rows.keys[row] ^ ((rows.lengths[row] - 1) // SPAN)
                size = add_neighbours(sessions, recent, own_key, pool, size)
            if pool.says[col.WALK]:
                size = rules.add_walk(pairs, pool, size)
            size = add_advice(advice, row, pool, size)
            # 2. The leaders of the mixture become candidates.
            mix(pool, size, lists, row)
            if len(advice.queries):
                add_ssrm(advice, row, recent[0], pool, size)
            found = slates.sizes[count] = strongest(pool, size, chosen)
            tabulate(pool, chosen[:found], table, slates.items[count], reasons[count])
            if lists.items.shape[1] > len(chosen):
                list_the_rest(pool, size, chosen[:found], lists, row)
            # 3. They get the features that would be too costly for the whole pool.
            candidates = slates.items[count, :found]
            _describe(pairs, activity, clicks[0], recent, pool, candidates, table, facts)
            if len(advice.queries):
                describe_likeness(advice, recent, candidates, table)
            clear(pool, size)
            encode(table, scales, slates.features[count])
            encode(facts, fact_scales, slates.facts[count : count + 1])
            if teaches:
                hold(waiting, rows, row, slates, count)
            gathered[count] = row
            count += 1
        due = teaches and clicks[0] % STEP_EVERY == 0
        if due or count == len(gathered):
            return row + 1, count, due
    return len(rows.end), count, False


@lean_kernel
def publish(desk: Desk, chances: Floats, lists: Lists) -> None:
    """Make the gathered rows' lists from their candidates' chances."""
    items, reasons, by_item = desk.slates.items, desk.reasons, desk.pool.slots
    for at in range(len(chances)):
        row, size = desk.rows[at], desk.slates.sizes[at]
        select(lists, row, items[at, :size], chances[at, :size])
        for place in range(size):
            by_item[items[at, place]] = reasons[at, place]
        for place in range(lists.sizes[row]):
            lists.sources[row, place] = by_item[lists.items[row, place]]
        for place in range(size):
            by_item[items[at, place]] = 0


@lean_kernel
def _count(
    pairs: Pairs, activity: NDArray[Any], session: Numbers, recent: Numbers, now: int
) -> None:
    """Count a click and its pairs, unless it repeats the click before."""
    item, onward, returns = session[-1], len(session) > 1, False
    if onward and session[-2] == item:
        return
    for at in range(len(session) - 1):
        returns |= session[at] == item
    count_click(activity, item, now, onward, returns)
    rules.learn_pairs(pairs, recent, now, activity[item]["fast_onward"])


@lean_kernel
def _describe(
    pairs: Pairs,
    activity: NDArray[Any],
    now: int,
    recent: Numbers,
    pool: Pool,
    candidates: Numbers,
    table: Floats,
    facts: Floats,
) -> None:
    for at in range(len(candidates)):
        describe(activity, candidates[at], now, table, at, col.ACTIVITY)
    rules.describe_nearby(pairs, pool, candidates, table)
    describe(activity, recent[0], now, facts, 0, col.X_ACTIVITY)
    facts[0, col.CONSTANT] = 16
    facts[0, col.X_ROW_TOTAL] = pairs.heads[recent[0]]["total"] / 4
    facts[0, col.X_ROW_SIZE] = pairs.heads[recent[0]]["size"]
    if len(recent) > 1 and recent[1] != UNKNOWN:
        facts[0, col.PREVIOUS_ROW_TOTAL] = pairs.heads[recent[1]]["total"] / 4
        facts[0, col.COHESION] = 64 * pool.evidence[pool.slots[recent[1]], col.NEIGHBOURS]
