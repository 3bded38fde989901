"""A small network that turns candidates' features into their chances of being clicked next.

    hidden = relu(W features + B facts)
    score = hidden . (G facts) + log(mixture)

So the facts about a click decide both when a hidden unit fires and how much it counts. G starts at
0: until it has learned, the ranker follows the mixture. A softmax over the scores gives chances.
"""

from typing import NamedTuple

import numpy as np

from nextclick.models.arrays import Floats, Numbers, State, nested, part
from nextclick.models.ensembles.blend import columns as col
from nextclick.models.ensembles.blend.features import Slates
from nextclick.models.ensembles.blend.optimiser import Optimiser

HIDDEN = 32
UNIT = np.float32(1 / 64)
"""Brings a feature's byte to between 0 and 4."""
TO_NATS = np.float32(np.log(2) / 16 / UNIT)
GATE = np.float32(0.1)
"""G learns more slowly than W and B by this factor."""
LOWEST = np.float32(-30)
"""No score counts as further below the best, which keeps the arithmetic fast."""


class _Pass(NamedTuple):
    """By slate. Each product is one slate's alone, so the number of slates changes no result."""

    features: Floats
    facts: Floats
    hidden: Floats
    gates: Floats
    chances: Floats


class Ranker:
    def __init__(self, learning_rate: float, seed: int) -> None:
        inputs = np.random.default_rng(seed).normal(0, 0.3, (HIDDEN, col.FEATURES))
        inputs -= inputs.mean(1, keepdims=True)
        # The first checkpoint changes nothing until the ranker has seen what it is worth.
        inputs[:, col.OWNED["ssrm"]] = 0
        self._features = Optimiser(inputs.astype(np.float32), learning_rate)
        self._facts = Optimiser(np.zeros((2 * HIDDEN, col.FACTS), np.float32), learning_rate)

    def chances(self, slates: Slates, count: int) -> Floats:
        return self._forward("average", slates, count).chances

    def learn(self, slates: Slates, targets: Numbers) -> None:
        """Take one step on the cross-entropy of the first slates' targets."""
        features, facts, hidden, gates, errors = self._forward("weights", slates, len(targets))
        errors[np.arange(len(targets)), targets] -= 1
        by_gate = (errors[:, None] @ hidden) * GATE
        by_hidden = np.sign(hidden, out=hidden)
        by_hidden *= errors[..., None] @ gates
        by_bias = np.ones((1, errors.shape[1]), np.float32) @ by_hidden
        self._features.step((by_hidden.mT @ features).sum(0))
        self._facts.step(np.hstack([by_bias[:, 0], by_gate[:, 0]]).T @ facts[:, 0])

    def state(self) -> State:
        return nested("features", self._features.arrays) | nested("facts", self._facts.arrays)

    def restore(self, state: State) -> None:
        self._features.arrays, self._facts.arrays = part("features", state), part("facts", state)

    def _forward(self, kind: str, slates: Slates, count: int) -> _Pass:
        features = slates.features[:count].astype(np.float32)
        features *= UNIT
        facts = slates.facts[:count, None] * UNIT
        both = facts @ self._facts.arrays[kind].T
        hidden = features @ self._features.arrays[kind].T
        hidden += both[..., :HIDDEN]
        np.maximum(hidden, 0, out=hidden)
        gates = both[..., HIDDEN:] * GATE
        scores = (hidden @ gates.mT)[..., 0] + TO_NATS * features[..., col.MIXTURE]
        scores[np.arange(scores.shape[1]) >= slates.sizes[:count, None]] = -1e9
        chances = np.exp(np.maximum(scores - scores.max(1, keepdims=True), LOWEST))
        return _Pass(features, facts, hidden, gates, chances / chances.sum(1, keepdims=True))
