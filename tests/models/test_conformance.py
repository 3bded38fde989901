import pytest

from benchmarks.models_reference import REFERENCES
from nextclick.models.conformance import CHECKS, Trial

TIGHT = {
    **{name: {"width": 6, "max_pairs": 90} for name in ("mc", "sr", "ar", "ht")},
    "attribute": {"width": 6, "max_pairs": 15, "max_values": 3},
    "sknn": {"k": 4, "sample": 9, "max_clicks": 70},
    "vsknn": {"k": 4, "sample": 9, "max_clicks": 70, "idf": 1},
    "beer": {"members": "random,sr,vsknn", "member_settings": "sr.max_pairs=90"},
}
TRIALS = {
    **{name: Trial(name) for name in REFERENCES},
    **{f"{name}-tight": Trial(name, settings, seed=1) for name, settings in TIGHT.items()},
    **{
        f"{name}-window": Trial(name, {"window": 50}, seed=2)
        for name in REFERENCES
        if name != "trending"
    },
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("trial", TRIALS)
def test_every_model_conforms(trial, check):
    check(TRIALS[trial])
