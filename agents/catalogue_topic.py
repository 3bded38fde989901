"""Keeps a server's catalogue in step with the site's compacted topic."""

import logging

from nextclick.agents import metrics
from nextclick.agents.decoding.catalogue import CatalogueDecoder
from nextclick.agents.decoding.clicks import RejectedError
from nextclick.agents.kafka.follower import Follower, Record
from nextclick.agents.settings import Settings
from nextclick.models.catalogue import Catalogue

log = logging.getLogger(__name__)


class CatalogueTopic:
    def __init__(self, settings: Settings, topic: str, catalogue: Catalogue) -> None:
        """Read the whole topic, so that not even the first list holds an unavailable item."""
        self._catalogue = catalogue
        self._decoder = CatalogueDecoder(settings.catalogue)
        self._follower = Follower(settings, topic)
        for record in self._follower.backlog():
            self._apply(record)

    async def follow(self) -> None:
        for record in self._follower.poll(limit=5000):
            self._apply(record)

    def _apply(self, record: Record) -> None:
        try:
            self._catalogue.update(*self._decoder.decode(record.key, record.value))
        except RejectedError as error:
            log.warning("%s, partition %d, offset %d: %s", *record[:3], error)
            metrics.CATALOGUE_REJECTED.inc()
