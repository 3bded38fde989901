"""Learning from a site's history before the first live click."""

from collections.abc import Callable
from typing import Protocol

from nextclick.agents.erasures import Erasures
from nextclick.agents.learned import engine_setup
from nextclick.agents.settings import Settings
from nextclick.agents.store.artefacts import Progress, new_id
from nextclick.agents.store.checkpoints import Checkpoints
from nextclick.agents.store.snapshots import Snapshots
from nextclick.models.engine import TIDY_EVERY, Engine
from nextclick.models.served.local import LocalTrainer
from nextclick.models.sessions import Click, OpenSessions, SessionRules


class History(Protocol):
    @property
    def rules(self) -> SessionRules: ...

    def __len__(self) -> int: ...

    def clicks(self, start: int, stop: int) -> list[Click]: ...


def is_cold(settings: Settings, network: str | None) -> bool:
    """Whether the store lacks what a warm start would write."""
    store = Checkpoints(settings, network) if network else Snapshots(settings)
    return not store.ids()


def warm_start(
    settings: Settings,
    network: str | None,
    history: History,
    erasures: Erasures,
    start: Progress,
    on_progress: Callable[[], None],
) -> None:
    """Play the history as the evaluator would, and store a checkpoint and a snapshot of it.

    A snapshot that servers have written is worth more, and is left in place.
    """
    engine, open_sessions = Engine(engine_setup(settings)), OpenSessions(history.rules)
    values = settings.models.get(network or "", {})
    trainer = LocalTrainer(engine, network, values, settings.device) if network else None
    done = 0
    while done < len(history):
        stop = done + (trainer.clicks_until_update if trainer else TIDY_EVERY)
        clicks = history.clicks(done, stop)
        kept = [click for click in clicks if not erasures.covers(click, click.timestamp)]
        sessions = open_sessions.extend_all(kept)
        engine.answer(sessions)
        if trainer:
            trainer.observe(sessions)
        done = stop
        on_progress()
    if not (snapshots := Snapshots(settings)).ids():
        snapshots.save(engine.state(), start)
    if network and trainer:
        trainer.training.update([])
        Checkpoints(settings, network).save(trainer.training.checkpoint(new_id()), start)
