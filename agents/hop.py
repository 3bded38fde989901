"""The topic that takes a click from the server that read it to the server of its session."""

import heapq
import logging
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from nextclick.agents import metrics
from nextclick.agents.faust_internals import Fetch
from nextclick.agents.formats import HOP, Arrival, in_pieces
from nextclick.agents.kafka.fetcher import Fetched
from nextclick.agents.kafka.outbox import Outbox
from nextclick.agents.kafka.topics import Topics
from nextclick.agents.partition import Partition, partition_of
from nextclick.agents.settings import Settings
from nextclick.models.clock import wall_ms
from nextclick.models.sessions import Click, visitor_key

log = logging.getLogger(__name__)

BATCH_CLICKS = 1024
"""A backlog is worked off in batches of about this size, so that HTTP requests get their turn.

Half as many cost `sr` 7% more per click.
"""

ByPartition = dict[int, list[Arrival]]


class Bundle(NamedTuple):
    partition: int
    offset: int
    arrivals: Sequence[Arrival]


class Hop:
    """A server's own clicks skip the hop, but must not overtake earlier ones that are still on it.

    So after a rebalance it sends a probe down each of its partitions, and reads no clicks until
    all have come back.
    """

    def __init__(self, settings: Settings, outbox: Outbox) -> None:
        self._topic = Topics(settings).hop
        self._partitions = settings.partitions
        self._outbox = outbox
        self._probe = ""
        self._probed: set[int] = set()

    @property
    def is_clear(self) -> bool:
        """Whether all that was on the hop at the last `probe` has been read."""
        return not self._probed

    def probe(self, numbers: Collection[int]) -> None:
        self._probe, self._probed = secrets.token_hex(8), set(numbers)
        self.repeat_probe()

    def repeat_probe(self) -> None:
        """A probe that the broker has lost must not hold the clicks back for good."""
        # No partition takes in a click at offset -1.
        probe = Arrival(self._probe, -1, wall_ms(), Click("", None, None, "", 0))
        for number in self._probed:
            self._send(number, [probe])

    def forward(self, arrivals: Iterator[Arrival], held: Collection[int]) -> Iterator[ByPartition]:
        """Send other servers their clicks, and yield batches of those for the partitions held."""
        count = self._partitions
        size = BATCH_CLICKS * count // max(len(held), 1)
        while taken := list(islice(arrivals, size)):
            bundles: ByPartition = defaultdict(list)
            for arrival in taken:
                visitor = visitor_key(arrival.click.session_id, arrival.click.user_id)
                bundles[partition_of(visitor, count)].append(arrival)
            for number in [number for number in bundles if number not in held]:
                self._send(number, bundles.pop(number))
            yield bundles

    def unread(self, fetch: Fetch, partitions: Mapping[int, Partition]) -> Iterator[ByPartition]:
        """Yield batches of what has arrived, without the bundles that the tables already hold."""
        for batch in micro_batches(fetch):
            unread: ByPartition = defaultdict(list)
            for number, offset, arrivals in batch:
                marks = partitions[number].marks
                if (missing := offset - marks.hop_offset) > 0:
                    log.error("%d records of hop partition %d are gone unread", missing, number)
                    metrics.LOST.inc(missing)
                if missing >= 0:
                    unread[number] += arrivals
                    marks.hop_offset = offset + 1
                if arrivals[0].origin == self._probe:
                    self._probed.discard(number)
            yield unread

    def _send(self, number: int, arrivals: list[Arrival]) -> None:
        for value in in_pieces(arrivals, lambda _, piece: HOP.encode(piece)):
            self._outbox.send(self._topic, value, partition=number)


def micro_batches(fetch: Fetch) -> Iterator[list[Bundle]]:
    """Yield whatever has arrived on the hop, earliest clicks first."""

    def bundles(partition: int, records: list[Fetched]) -> Iterator[Bundle]:
        return (Bundle(partition, each.offset, HOP.decode(each.value)) for each in records)

    batch: list[Bundle] = []
    clicks = 0
    runs = [bundles(tp.partition, records) for tp, records in fetch.records.items()]
    for bundle in heapq.merge(*runs, key=lambda bundle: bundle.arrivals[0].record_time):
        batch.append(bundle)
        clicks += len(bundle.arrivals)
        if clicks >= BATCH_CLICKS:
            yield batch
            batch, clicks = [], 0
    if batch:
        yield batch
