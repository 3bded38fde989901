"""Between a checkpoint's rows and the numbers that a process has for the same ids."""

import time
from collections.abc import Sequence

import numpy as np

from nextclick.models.arrays import Flags, Longs, Numbers, grown
from nextclick.models.vocabulary import UNKNOWN, Vocabulary

LOOKUPS_AT_ONCE = 1024


class RowMap:
    """Made on the loading thread, which only reads the vocabulary; `settle` finishes it."""

    def __init__(self, ids: Sequence[str], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.numbers: Numbers = np.zeros(len(ids) + 1, np.int32)
        """By row. UNKNOWN for an id that the process has forgotten or has no room for."""
        hashes: Longs = np.zeros(len(ids) + 1, np.int64)
        for first in range(0, len(ids), LOOKUPS_AT_ONCE):
            some = ids[first : first + LOOKUPS_AT_ONCE]
            numbers = vocabulary.find(some)
            seen = vocabulary.hashes[numbers]
            # A number may have passed to another id since the look-up. No hash is negative.
            seen[(vocabulary.ids[numbers] != np.array(some, object)) & (numbers != UNKNOWN)] = -1
            rows = slice(first + 1, first + 1 + len(some))
            self.numbers[rows], hashes[rows] = numbers, seen
            time.sleep(0)  # Lets the serving thread have the interpreter.
        self._rows: Numbers = np.zeros(vocabulary.capacity, np.int32)
        self._rows[self.numbers] = np.arange(len(self.numbers))
        self._rows[UNKNOWN] = 0
        self._hashes = hashes
        self._strange_rows = np.flatnonzero(self.numbers == UNKNOWN)[1:]
        self._strange_ids = [ids[row - 1] for row in self._strange_rows.tolist()]

    @property
    def rows(self) -> Numbers:
        """By number. 0 for an id that the checkpoint lacks."""
        self._rows = grown(self._rows, self._vocabulary.capacity)
        return self._rows

    def settle(self, limit: int) -> Longs:
        """Catch up with the vocabulary, and add the ids it lacks until it holds `limit`.

        Returns the rows that are left without a number.
        """
        vocabulary = self._vocabulary
        gone = np.flatnonzero(vocabulary.hashes.take(self.numbers) != self._hashes)
        self._rows[self.numbers[gone]] = 0
        self.numbers[gone] = UNKNOWN
        numbers = vocabulary.find(self._strange_ids)
        added = np.flatnonzero(numbers == UNKNOWN)[::-1][: max(limit - len(vocabulary), 0)]
        numbers[added] = vocabulary.add([self._strange_ids[at] for at in added.tolist()])
        self.numbers[self._strange_rows] = numbers
        self.rows[numbers] = np.where(numbers == UNKNOWN, 0, self._strange_rows)
        del self._hashes, self._strange_ids
        return np.concatenate([gone, self._strange_rows[numbers == UNKNOWN]])

    def forget(self, flags: Flags) -> Numbers:
        """Unmap the flagged numbers, and return the rows that they had."""
        rows = self.rows[flags]
        self.numbers[rows] = UNKNOWN
        self.rows[flags] = 0
        return rows
