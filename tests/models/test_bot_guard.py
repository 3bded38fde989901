import random
from functools import cache

import pytest

from benchmarks.models_reference import REFERENCES
from nextclick.models.engine import Engine, Setup
from nextclick.models.sessions import MINUTE
from tests.models.clicks import click, sessions_of

CONTEXT = {"category": "all"}


def weights(clicks, **rules):
    return [session.weight for session in sessions_of(clicks, **rules)]


def test_a_loop_teaches_twice_and_a_new_step_teaches_again():
    assert weights([click(item) for item in "ababababc"]) == [1, 1, 1, 1, 1, 0, 0, 0, 1]


def test_the_guard_can_be_turned_off():
    assert all(weights([click(item) for item in "ab" * 80], bot_guard=False))


@pytest.mark.parametrize(("pace", "teaching"), [(1000, 100), (MINUTE, 150)])
def test_a_long_session_teaches_only_at_a_persons_pace(pace, teaching):
    assert sum(weights([click(str(at), time=at * pace) for at in range(150)])) == teaching


def people(count, name):
    """Sessions that go from the popular item to two of forty others."""
    rng = random.Random(name)
    paths = [["popular", *map(str, rng.sample(range(40), 2))] for _ in range(count)]
    return sessions_of(
        [
            click(item, f"{name}{at}", context=CONTEXT)
            for at, path in enumerate(paths)
            for item in path
        ]
    )


@cache
def bot(clicks, bot_guard=True):
    items = ["popular", "obscure"] * (clicks // 2)
    loop = [click(item, "bot", time=at, context=CONTEXT) for at, item in enumerate(items)]
    return sessions_of(loop, bot_guard=bot_guard)


def lists_with_the_obscure_item(names, bot_sessions):
    engine = Engine(Setup(models={name: {} for name in names}))
    engine.learn(people(1000, "before"))
    engine.learn(bot_sessions)
    return {
        name: sum("obscure" in items for items in answers.item_lists())
        for name, answers in engine.answer(people(30, "after")).items()
    }


def test_a_bot_cannot_lift_an_obscure_item_into_other_visitors_lists():
    names = [name for name in REFERENCES if name != "random"]
    assert lists_with_the_obscure_item(names, bot(100_000)) == dict.fromkeys(names, 0)


def test_without_the_guard_the_same_bot_would():
    lifted = lists_with_the_obscure_item(
        ["pop", "trending", "mc", "sr", "ar", "ht"], bot(400, False)
    )
    assert min(lifted.values()) >= 30
