"""The feed, through which every server and trainer learns from all partitions' clicks.

A partition numbers the clicks that it takes in. A retry gives them the same numbers, however it is
batched, so a reader that keeps one mark per partition learns each click once.
"""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nextclick.agents import metrics
from nextclick.agents.erasures import Erasures
from nextclick.agents.formats import FEED, FeedBatch, in_pieces
from nextclick.agents.kafka.follower import Follower, Record
from nextclick.agents.kafka.outbox import Outbox
from nextclick.agents.kafka.topics import Topics
from nextclick.agents.settings import Settings
from nextclick.agents.store.artefacts import Progress
from nextclick.models.sessions import Session

log = logging.getLogger(__name__)


def feed_records(
    first: int, erasures: int, sessions: Sequence[Session]
) -> Iterator[tuple[bytes, bytes]]:
    """Yield keys and values. A key is a position that its batch does not reach past."""
    key = (first + len(sessions)).to_bytes(8)
    teaching = [session if session.weight else None for session in sessions]
    for value in in_pieces(
        teaching, lambda start, piece: FEED.encode(FeedBatch(first + start, erasures, piece))
    ):
        yield key, value


class FeedWriter:
    """Gathers a partition's clicks until `send`, since every reader pays for each record."""

    def __init__(self, settings: Settings) -> None:
        self.outbox = Outbox(settings, patient=True)
        self._topic = Topics(settings).feed
        self._runs: dict[tuple[int, int], tuple[int, list[Session]]] = {}

    def add(self, partition: int, first: int, erasures: int, sessions: list[Session]) -> None:
        _, run = self._runs.setdefault((partition, erasures), (first, []))
        run += sessions

    def send(self) -> None:
        for (partition, erasures), (first, sessions) in self._runs.items():
            for key, value in feed_records(first, erasures, sessions):
                self.outbox.send(self._topic, value, key, partition)
        self._runs.clear()


class Feed:
    def __init__(self, settings: Settings, erasures: Erasures, start: Progress) -> None:
        self.gap = start.gap
        """Clicks that were gone before they could be read."""
        self._deployment = start.deployment
        self._erasures = erasures
        self._clicks = dict(start.clicks)
        partitions = range(settings.partitions)
        self._follower = Follower(settings, Topics(settings).feed, partitions, start.offsets)

    @property
    def position(self) -> int:
        """How many clicks have gone by, in all partitions together."""
        return sum(self._clicks.values())

    def progress(self, erasures: int) -> Progress:
        offsets, clicks = dict(self._follower.offsets), dict(self._clicks)
        return Progress(self._deployment, offsets, clicks, erasures, self.gap)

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

    def clicks(self, partition: int) -> int:
        return self._clicks.get(partition, 0)

    def claim(self, partition: int, first: int, count: int) -> int:
        """Mark clicks as seen. Returns how many of the first ones had been seen already."""
        mark = self.clicks(partition)
        if first > mark:
            log.error("%d clicks of feed partition %d are gone unlearned", first - mark, partition)
            self.gap += first - mark
            metrics.FEED_GAP.inc(first - mark)
        self._clicks[partition] = max(mark, first + count)
        return min(max(mark - first, 0), count)

    def _unseen(self, records: Iterable[Record]) -> list[Session]:
        runs: defaultdict[int, list[Session]] = defaultdict(list)
        for record in records:
            # The key spares a server the decoding of its own batches.
            if int.from_bytes(record.key or b"\xff" * 8) <= self.clicks(record.partition):
                continue
            batch = FEED.decode(record.value)
            seen = self.claim(record.partition, batch.first, len(batch.sessions))
            sessions = [session for session in batch.sessions[seen:] if session]
            erased = self._erasures.among((each.user_id for each in sessions), batch.erasures)
            runs[record.partition] += [each for each in sessions if each.user_id not in erased]
        # Partitions arrive in runs, but decay and recency want the order of the clicks.
        return list(heapq.merge(*runs.values(), key=lambda session: session.times[-1]))
