"""What the ranker is told: features of each candidate, and facts about the click.

`x` is the item just clicked. A saved ranker's weights follow this order, so a change to it must
come with a conversion of saved rankers and pending answers.
"""

import numpy as np

from nextclick.models.arrays import Floats

SOURCES = ("session", "history", "rules", "neighbours", "walk", "trending", "ssrm")
# Each source's own guess. Over all items it adds up to 1 at most.
SESSION, HISTORY, RULES, NEIGHBOURS, WALK, TRENDING, SSRM = range(len(SOURCES))
SAYS = (0.15, 0.25, 0.25, 0.25, 0.3, 0.08, 0.15)
"""The guesses' weights in the mixture, which picks the candidates."""

# Shares of x's row of pairs: all of it, steps straight from x, and all that came after x.
LATEST_RULES, DIRECT, FORWARD = range(7, 10)
FRESH_STEPS = 10  # The same with old clicks faded out.
LIFT = 11  # The same with each click divided by the item's popularity at the time.
PREVIOUS_RULES, PREVIOUS_FRESH_STEPS = 12, 13  # From the row of the item before x.
EARLIER_RULES = 14  # From the rows of the items before that.
CLOSE_VOTES = 15  # Of neighbours that share several items.
LATEST_STEPS = 16  # What x's latest neighbours clicked right after it.
SESSION_RECENCY = 17

LINKS = 18  # How many of the session's items it is paired with.
SESSION_CLICKS, SESSION_DWELL, SESSION_FOLLOWED = range(19, 22)
# In the user's history: how often, how lately in clicks and in time, and at this time of day.
VISITS, RECENT_VISITS, VISIT_RECENCY, VISIT_FRESHNESS, SAME_HOUR = range(22, 27)
# Also there: right after x, how lately so, right after the session's last two items, soon after x,
# and near any of the session's items.
FOLLOWED, FOLLOWED_RECENCY, FOLLOWED_PAIR, CAME_AFTER, CAME_NEAR = range(27, 32)

EVIDENCE = 32
"""The columns above are kept for every item in the pool, those below for candidates only."""

MIXTURE = 32
RULES_NEARBY, WALK_NEARBY = 33, 34  # Those sources' guesses for the items in its own row.
# By SSRM's item vectors: its likeness to x, to the item before, and to the session as a whole.
LIKE_LATEST, LIKE_PREVIOUS, LIKE_SESSION = range(35, 38)
ROW_TOTAL = 38
ACTIVITY = 39  # The first of `activity.describe`'s columns.
ACTIVITY_COLUMNS = 9
FEATURES = ACTIVITY + ACTIVITY_COLUMNS

OWNED = {
    "session": [SESSION, SESSION_RECENCY, *range(SESSION_CLICKS, VISITS)],
    "history": [HISTORY, *range(VISITS, EVIDENCE)],
    "rules": [RULES, *range(LATEST_RULES, CLOSE_VOTES), LINKS],
    "neighbours": [NEIGHBOURS, CLOSE_VOTES, LATEST_STEPS],
    "walk": [WALK, RULES_NEARBY, WALK_NEARBY, ROW_TOTAL],
    "trending": [TRENDING, *range(ACTIVITY, FEATURES)],
    "ssrm": [SSRM, LIKE_LATEST, LIKE_PREVIOUS, LIKE_SESSION],
}

CONSTANT, LENGTH, DISTINCT, PAUSE, REPEATED, SESSION_RETURNS = range(6)
HISTORY_LENGTH, HISTORY_RETURNS, ABSENCE = range(6, 9)
X_CLICKS, X_VISITS, X_ROW_TOTAL, X_ROW_SIZE, PREVIOUS_ROW_TOTAL, COHESION = range(9, 15)
X_ACTIVITY = 15
FACTS = X_ACTIVITY + ACTIVITY_COLUMNS

SHARE_SCALE, COUNT_SCALE = 2**15, 16


def scales(without: tuple[str, ...]) -> Floats:
    """Return the factors that put each feature between 1 and 65,536, or blank it."""
    factors = np.full(FEATURES, COUNT_SCALE, np.float32)
    factors[:LINKS] = factors[MIXTURE:LIKE_LATEST] = SHARE_SCALE
    for source in without:
        factors[OWNED[source]] = 0
    return factors


def says(without: tuple[str, ...]) -> Floats:
    return np.array(SAYS, np.float32) * np.isin(SOURCES, without, invert=True)
