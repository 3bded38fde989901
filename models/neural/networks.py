"""Networks by name."""

from collections.abc import Callable
from typing import Any

from nextclick.models.neural.baselines import BprMf, Gru4Rec, Hrnn, Narm
from nextclick.models.neural.network import Network
from nextclick.models.neural.ssrm import Bse, Ssrm

NETWORKS: dict[str, Callable[[Any], Network]] = {
    "bprmf": BprMf,
    "gru4rec": Gru4Rec,
    "narm": Narm,
    "hrnn": Hrnn,
    "bse": Bse,
    "ssrm": Ssrm,
}
