"""A small network that turns candidates' features into their chances of being clicked next."""

import numpy as np

from nextclick.models.arrays import Floats, Numbers, State, nested, part
from nextclick.models.ensembles.blend.features import CONTEXT, FEATURES, MIXTURE, Slates

HIDDEN = 32
UNIT = np.float32(1 / 64)


class Ranker:
    def __init__(self, learning_rate: float, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._rate = learning_rate
        self._weights = {
            "features": random.normal(0, 0.15, (HIDDEN, FEATURES)).astype(np.float32),
            "context": np.zeros((CONTEXT, HIDDEN), np.float32),
            "output": np.zeros((1, HIDDEN), np.float32),
            "linear": np.zeros((1, FEATURES), np.float32),
        }
        self._weights["linear"][0, MIXTURE] = 4 * np.log(2)
        self._means = {name: np.zeros_like(each) for name, each in self._weights.items()}
        self._squares = {name: np.zeros_like(each) for name, each in self._weights.items()}
        self._steps = np.zeros(1, np.int64)

    def chances(self, slates: Slates, count: int) -> Floats:
        return self._forward(slates, count)[-1]

    def learn(self, slates: Slates, targets: Numbers) -> None:
        features, contexts, hidden, errors = self._forward(slates, len(targets))
        errors[np.arange(len(targets)), targets] -= 1
        errors = errors[:, None, :] / np.float32(32)
        inner = (hidden > 0) * errors
        output = self._weights["output"]
        gradients = {
            "features": (inner @ features).sum(0) * output.T,
            "context": contexts[:, 0].T @ inner.sum(2) * output,
            "output": (errors @ hidden.mT).sum(0),
            "linear": (errors @ features).sum(0),
        }
        self._steps += 1
        steps = int(self._steps[0])
        rate = self._rate * (1 - 0.999**steps) ** 0.5 / (1 - 0.9**steps)
        for name, gradient in gradients.items():
            self._means[name] += 0.1 * (gradient - self._means[name])
            self._squares[name] += 0.001 * (gradient**2 - self._squares[name])
            self._weights[name] -= rate * self._means[name] / (np.sqrt(self._squares[name]) + 1e-8)

    def state(self) -> State:
        return {
            "steps": self._steps,
            **nested("weights", self._weights),
            **nested("means", self._means),
            **nested("squares", self._squares),
        }

    def restore(self, state: State) -> None:
        self._steps, self._weights = state["steps"], part("weights", state)
        self._means, self._squares = part("means", state), part("squares", state)

    def _forward(self, slates: Slates, count: int) -> tuple[Floats, Floats, Floats, Floats]:
        weights = self._weights
        features, contexts = slates.features[:count] * UNIT, slates.contexts[:count, None] * UNIT
        hidden = weights["features"] @ features.mT
        hidden += (contexts @ weights["context"]).mT
        np.maximum(hidden, 0, out=hidden)
        scores = (weights["output"] @ hidden + weights["linear"] @ features.mT)[:, 0]
        scores[np.arange(scores.shape[1]) >= slates.sizes[:count, None]] = -1e9
        chances = np.exp(scores - scores.max(1, keepdims=True))
        return features, contexts, hidden, chances / chances.sum(1, keepdims=True)
