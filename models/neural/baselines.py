"""The networks that the SSRM paper compares itself with."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextclick.models.neural.network import QUERY_GAIN, Network, Prefixes, Recurrent, projection
from nextclick.models.neural.settings import NetworkSettings
from nextclick.models.neural.ssrm import Bse

SCORE_PENALTY = 0.02
"""BPR-max's weight on the squared scores of negatives."""


class BprMf(Network):
    """Matrix factorisation with the BPR loss. A session is the mean of its items' vectors."""

    def encode(self, prefixes: Prefixes) -> Tensor:
        clicked = (~prefixes.padding).to(prefixes.items.dtype)
        shares = clicked / clicked.sum(1, keepdim=True)
        return prefixes.weighted_sum(QUERY_GAIN * shares, self.dropout(prefixes.items))

    def losses(self, scores: Tensor, targets: Tensor, log_chances: Tensor) -> Tensor:
        """Weighed by their chances, the negatives count as if drawn uniformly."""
        margins, negatives = _margins(scores, targets)
        shares = (-log_chances).expand_as(scores).masked_fill(~negatives, -1e4).softmax(1)
        return -(shares * functional.logsigmoid(margins)).sum(1)


class Gru4Rec(Bse):
    """A GRU with the BPR-max loss and extra negatives (Hidasi and Karatzoglou, 2018)."""

    def losses(self, scores: Tensor, targets: Tensor, log_chances: Tensor) -> Tensor:
        margins, negatives = _margins(scores, targets)
        shares = scores.masked_fill(~negatives, -1e4).softmax(1)
        ranking = -torch.log((shares * margins.sigmoid()).sum(1) + 1e-12)
        return ranking + SCORE_PENALTY * (shares * scores.masked_fill(~negatives, 0) ** 2).sum(1)


class Narm(Recurrent):
    """Attention that the session's last state directs (Li et al., 2017)."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.from_last = nn.Linear(settings.hidden, settings.hidden, bias=False)
        self.from_each = nn.Linear(settings.hidden, settings.hidden, bias=False)
        self.attention = nn.Linear(settings.hidden, 1, bias=False)
        self.bilinear = projection(settings, states=2)

    def encode(self, prefixes: Prefixes) -> Tensor:
        states = self.states(prefixes)
        last = prefixes.last(states)
        match = self.from_last(last)[:, None] + prefixes.each(self.from_each(states))
        purpose = prefixes.weighted_sum(self.attention(match.sigmoid())[..., 0], states)
        query: Tensor = self.bilinear(self.dropout(torch.cat([purpose, last], 1)))
        return query


class Hrnn(Recurrent):
    """A second GRU runs over a user's sessions, and starts the first (Quadrana et al., 2017).

    A user's vector holds that GRU's input and state from before its latest step. The step is taken
    anew in each pass, which is how its weights get a gradient.
    """

    remembers = True

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.user_gru = nn.GRUCell(settings.hidden, settings.hidden)
        self.start = nn.Linear(settings.hidden, settings.hidden)
        self.bilinear = projection(settings, states=1)
        self.user_width = 2 * settings.hidden

    def encode(self, prefixes: Prefixes) -> Tensor:
        query: Tensor = self.bilinear(self.dropout(self._read(prefixes)[0]))
        return query

    def memories(self, whole_runs: Prefixes) -> Tensor:
        return torch.cat(self._read(whole_runs), 1)

    def _read(self, prefixes: Prefixes) -> tuple[Tensor, Tensor]:
        """Return each prefix's session state and user state."""
        user = self.user_gru(*prefixes.users.chunk(2, dim=1))
        initial = self.start(self.dropout(user)).tanh()
        session = prefixes.last(self.states(prefixes, initial[None]))
        return session, user.index_select(0, prefixes.asked_runs)


def _margins(scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return how far each target is ahead of each item, and which items are its negatives."""
    negatives = scores.isfinite().scatter(1, targets[:, None], False)
    margins = scores.gather(1, targets[:, None]) - scores.masked_fill(~negatives, 0)
    return margins, negatives
