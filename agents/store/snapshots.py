"""A server's learned state in the store, with the feed positions that it belongs to."""

import logging

from nextclick.agents import metrics
from nextclick.agents.settings import Settings
from nextclick.agents.store.artefacts import (
    Artefacts,
    DamagedError,
    Progress,
    UnknownVersionError,
    new_id,
)
from nextclick.models.arrays import State

log = logging.getLogger(__name__)

KEPT = 2


class Snapshots(Artefacts):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "snapshot", "snapshots")
        self._models = settings.model_names

    def save(self, state: State, progress: Progress) -> None:
        self.write(new_id(), {"state": state}, progress, models=self._models)
        self.prune(KEPT)

    def newest(self) -> tuple[State, Progress] | None:
        """Return the newest one that is whole."""
        for snapshot_id in reversed(self.ids()):
            try:
                manifest = self.manifest(snapshot_id)
                state = self.read(manifest, "state")
                # Copies, so that an array is freed when its model outgrows it.
                return {name: array.copy() for name, array in state.items()}, manifest.progress
            except UnknownVersionError:
                # Carrying on would soon prune what a later release has learned.
                raise
            except DamagedError as error:
                log.error("%s", error)
                metrics.STORE_ERRORS.inc()
        return None
