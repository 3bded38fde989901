"""What a site says about its items: which may be listed, and their attributes."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from nextclick.models.arrays import Longs, grown
from nextclick.models.vocabulary import UNKNOWN, Vocabulary

NEVER = int(np.iinfo(np.int64).min)
FOR_EVER = int(np.iinfo(np.int64).max)


class Entry(Struct, frozen=True):
    available: bool = True
    published: int | None = None
    attributes: dict[str, tuple[str, ...]] = {}


class Catalogue:
    """An item without an entry is available, has no age and has no attributes."""

    def __init__(self, items: Vocabulary, max_age_ms: int | None = None) -> None:
        self.entries: dict[str, Entry] = {}
        self._items = items
        self._max_age_ms = max_age_ms
        self._listed_until: Longs = np.zeros(0, np.int64)
        self._holders: dict[tuple[str, str], set[str]] = {}
        items.on_add = self._place

    def update(self, item_id: str, entry: Entry | None) -> None:
        """Replace an item's entry, or remove it."""
        for pair in _pairs(self.entries.pop(item_id, None)):
            self._holders[pair].discard(item_id)
            if not self._holders[pair]:
                del self._holders[pair]
        if entry is not None:
            self.entries[item_id] = entry
        for pair in _pairs(entry):
            self._holders.setdefault(pair, set()).add(item_id)
        if (number := self._items.number(item_id)) != UNKNOWN:
            self._place(item_id, number)

    def listed_until(self, filters: Mapping[str, Sequence[str]] | None = None) -> Longs:
        """By item number, the time from which it may not be listed.

        With `filters`, an item needs one of the given values for every attribute named.
        """
        until = self._listed_until = grown(self._listed_until, self._items.capacity, FOR_EVER)
        for name, values in (filters or {}).items():
            matching = np.full(len(until), NEVER)
            for value in values:
                numbers = self._items.find(self._holders.get((name, value), ()))
                matching[numbers] = until[numbers]
            until = matching
        return until

    def renumber(self) -> None:
        """Follow a vocabulary that was replaced as a whole."""
        self._listed_until = np.zeros(0, np.int64)
        for item_id in self.entries:
            self._place(item_id, self._items.number(item_id))

    def _place(self, item_id: str, number: int) -> None:
        entry, until = self.entries.get(item_id), FOR_EVER
        if entry is not None and not entry.available:
            until = NEVER
        elif entry is not None and entry.published is not None and self._max_age_ms is not None:
            until = entry.published + self._max_age_ms
        self.listed_until()[number] = until


def _pairs(entry: Entry | None) -> set[tuple[str, str]]:
    attributes = entry.attributes if entry else {}
    return {(name, value) for name, values in attributes.items() for value in values}
