"""The partitions that a server holds: taking them over, and committing their tables."""

import asyncio
import logging
from collections.abc import Collection
from itertools import starmap

from nextclick.agents.changelog import Changelog
from nextclick.agents.partition import Changes, Partition
from nextclick.agents.settings import Settings
from nextclick.models.errors import NextclickError

log = logging.getLogger(__name__)


class Tables:
    def __init__(self, settings: Settings, deployment: str) -> None:
        self.partitions: dict[int, Partition] = {}
        self.generation = -1
        self._settings = settings
        self._deployment = deployment
        self._changelogs: dict[int, Changelog] = {}

    async def hold(self, numbers: Collection[int], generation: int) -> None:
        """Hold exactly these partitions, and read the new ones from their changelogs."""
        # After a missed generation, any partition may have had another owner meanwhile.
        kept = self.partitions.keys() & numbers if generation == self.generation + 1 else set()
        self.partitions = {number: self.partitions[number] for number in kept}
        self._changelogs = {number: self._changelogs[number] for number in kept}
        new = sorted(set(numbers) - kept)
        opened = await asyncio.gather(*(asyncio.to_thread(self._open, number) for number in new))
        for number, (changelog, partition) in zip(new, opened, strict=True):
            self._changelogs[number], self.partitions[number] = changelog, partition
        self.generation = generation
        log.info("holding partitions %s", sorted(self.partitions))

    def take_changes(self) -> dict[int, Changes]:
        taken = {number: each.take_changes() for number, each in self.partitions.items()}
        return {number: changes for number, changes in taken.items() if changes}

    async def write(self, changes: dict[int, Changes], spread_seconds: float) -> None:
        """Start the partitions' transactions at even steps over that time."""

        async def in_turn(turn: int, number: int) -> None:
            await asyncio.sleep(spread_seconds * turn / len(changes))
            await asyncio.to_thread(self._changelogs[number].write, changes[number])

        await asyncio.gather(*starmap(in_turn, enumerate(changes)))

    def _open(self, number: int) -> tuple[Changelog, Partition]:
        changelog = Changelog(self._settings, number)
        partition = Partition(self._settings, changelog.read())
        if partition.marks.deployment not in ("", self._deployment):
            # The stored positions would make new records look like old ones.
            raise NextclickError(
                f"some of the {self._settings.name}-* topics were made anew, but not the "
                "changelogs: delete all of them together, or choose another `name`"
            )
        partition.marks.deployment = self._deployment
        return changelog, partition
