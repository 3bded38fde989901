"""A record of the catalogue topic, as an item's entry."""

import msgspec

from nextclick.agents.decoding.clicks import RejectedError
from nextclick.agents.decoding.settings import CatalogueSettings
from nextclick.models.catalogue import Entry


class CatalogueDecoder:
    def __init__(self, settings: CatalogueSettings) -> None:
        self._settings = settings

    def decode(self, key: bytes | None, value: bytes | None) -> tuple[str, Entry | None]:
        """Return the item's id and its entry; None for a tombstone."""
        try:
            return (key or b"").decode(), msgspec.json.decode(value, type=Entry) if value else None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RejectedError(str(error)) from None
