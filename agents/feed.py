"""The feed, through which every server and trainer learns from all partitions' clicks.

A retry may bring a partition's clicks in another order, but never those of one origin. So a reader
that keeps a mark per partition and origin learns each click once. A partition also counts its
clicks, which shows a reader how many it has missed.
"""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from nextclick.agents import metrics
from nextclick.agents.erasures import Erasures
from nextclick.agents.formats import FEED, NUMBERED, FeedBatch, Place, in_pieces
from nextclick.agents.kafka.follower import Follower, Record
from nextclick.agents.kafka.outbox import Outbox
from nextclick.agents.kafka.topics import Topics
from nextclick.agents.merging import merged_order
from nextclick.agents.settings import Settings
from nextclick.agents.store.artefacts import Progress
from nextclick.models.sessions import Session

log = logging.getLogger(__name__)


def feed_records(
    first: int, erasures: int, sessions: Sequence[Session], places: Sequence[Place]
) -> Iterator[bytes]:
    def encode(start: int, piece: Sequence[Session | None]) -> bytes:
        own_places = places[start : start + len(piece)]
        return FEED.encode(FeedBatch(first + start, erasures, piece, own_places))

    return in_pieces([session if session.weight else None for session in sessions], encode)


class FeedWriter:
    """Gathers a partition's clicks until `send`, since every reader pays for each record."""

    def __init__(self, settings: Settings, key: bytes) -> None:
        self.outbox = Outbox(settings, patient=True)
        self._topic = Topics(settings).feed
        self._key = key
        self._runs: dict[tuple[int, int], tuple[int, list[Session], list[Place]]] = {}

    def add(
        self, partition: int, first: int, erasures: int, sessions: list[Session], at: list[Place]
    ) -> None:
        _, run, places = self._runs.setdefault((partition, erasures), (first, [], []))
        run += sessions
        places += at

    def send(self) -> None:
        for (partition, erasures), (first, sessions, places) in self._runs.items():
            for value in feed_records(first, erasures, sessions, places):
                self.outbox.send(self._topic, value, self._key, partition)
        self._runs.clear()


class Feed:
    def __init__(self, settings: Settings, erasures: Erasures, start: Progress) -> None:
        self.own_key = secrets.token_bytes(16)
        """Records under this key are not decoded: their writer has claimed them already."""
        self._deployment = start.deployment
        self._erasures = erasures
        self._clicks = dict(start.clicks)
        self._missed = start.gap
        marks = start.origins or {at: {NUMBERED: count - 1} for at, count in start.clicks.items()}
        partitions = range(settings.partitions)
        self._marks = {at: dict(marks.get(at, {})) for at in partitions}
        self._follower = Follower(settings, Topics(settings).feed, partitions, start.offsets)

    @property
    def gap(self) -> int:
        """Clicks that were gone before they could be read."""
        # While a retry brings new clicks ahead of repeated ones, more are known than counted.
        return max(self._missed, 0)

    @property
    def position(self) -> int:
        """How many clicks have gone by, in all partitions together."""
        return sum(self._clicks.values())

    def progress(self, erasures: int) -> Progress:
        offsets, clicks = dict(self._follower.offsets), dict(self._clicks)
        marks = {partition: dict(each) for partition, each in self._marks.items()}
        return Progress(self._deployment, offsets, clicks, erasures, self._missed, marks)

    def poll(self, limit: int = 64, timeout: float = 0) -> list[Session] | None:
        """Return the teaching clicks not seen before, or None if no record has arrived."""
        records = self._follower.poll(limit, timeout)
        return self._unseen(records) if records else None

    def backlog(self) -> Iterator[list[Session]]:
        """Read to the end of every partition."""
        for records in self._follower.backlog_batches(limit=256):
            yield self._unseen(records)

    def close(self) -> None:
        self._follower.close()

    def end_offset(self, partition: int) -> int:
        """Ask the broker. An empty partition counts as ending at 0."""
        first, end = self._follower.span(partition)
        return end if end > first else 0

    def offset(self, partition: int) -> int:
        return self._follower.offsets.get(partition, 0)

    def has_reached(self, partition: int, origins: Mapping[str, int]) -> bool:
        marks = self._marks[partition]
        return all(marks.get(origin, -1) >= offset for origin, offset in origins.items())

    def claim(self, partition: int, first: int, places: Sequence[Place]) -> list[int]:
        """Mark clicks as seen. Returns the rows of those that had been seen already."""
        marks, seen = self._marks[partition], []
        for row, (origin, offset) in enumerate(places):
            if offset > marks.get(origin, -1):
                marks[origin] = offset
            else:
                seen.append(row)
        counted, gap = self._clicks.get(partition, 0), self.gap
        self._clicks[partition] = max(counted, first + len(places))
        self._missed += self._clicks[partition] - counted - (len(places) - len(seen))
        if (gone := self._missed - gap) > 0:
            log.error("%d clicks of feed partition %d are gone unlearned", gone, partition)
            metrics.FEED_GAP.inc(gone)
        return seen

    def _unseen(self, records: Iterable[Record]) -> list[Session]:
        runs: defaultdict[int, list[Session]] = defaultdict(list)
        for record in records:
            if record.key == self.own_key:
                continue
            batch = FEED.decode(record.value)
            seen = set(self.claim(record.partition, batch.first, batch.places))
            sessions = [each for row, each in enumerate(batch.sessions) if each and row not in seen]
            erased = self._erasures.among((each.user_id for each in sessions), batch.erasures)
            runs[record.partition] += [each for each in sessions if each.user_id not in erased]
        # Partitions arrive in runs, but decay and recency want the order of the clicks.
        order = merged_order([each.times[-1] for each in run] for run in runs.values())
        unseen = list(chain.from_iterable(runs.values()))
        return [unseen[at] for at in order]
