"""From a site's records to checked clicks and dead letters."""

import asyncio
import heapq
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec
from faust.types import TP

from nextclick.agents import metrics
from nextclick.agents.decoding.clicks import (
    ClickDecoder,
    RegistryUnavailableError,
    RejectedError,
    WithoutConsent,
)
from nextclick.agents.faust_internals import Fetch
from nextclick.agents.formats import Arrival
from nextclick.agents.kafka.fetcher import Fetched
from nextclick.agents.kafka.outbox import Outbox
from nextclick.agents.kafka.topics import Cluster, Topics
from nextclick.agents.messages import DeadLetter
from nextclick.agents.settings import Settings
from nextclick.models.clock import wall_ms
from nextclick.models.sessions import Click

log = logging.getLogger(__name__)

DEAD_LETTER_BYTES = 64 * 1024
REASON_LENGTH = 500


@dataclass
class Read:
    """A fetch, sorted into what becomes of each record."""

    clicks: Iterator[Arrival] = field(init=False)
    """Decoded as they are taken, to be in the cache when answered. The rest fills meanwhile."""
    without_consent: list[Arrival] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    rejected: int = 0
    filtered: int = 0


class Ingest:
    def __init__(self, settings: Settings, cluster: Cluster, outbox: Outbox) -> None:
        self.offsets: dict[TP, int] = {}
        """Per partition, the offset after the last record that was dealt with."""
        self.rejected = 0
        self._settings = settings
        self._topics = Topics(settings)
        self._cluster = cluster
        self._outbox = outbox
        self._decoder = ClickDecoder(settings.input)
        self._topic_ids: dict[str, str] = {}

    async def start_over(self) -> None:
        """Forget the offsets, and look the topics' ids up: a topic may have been made anew."""
        self.offsets = {}
        for topic in self._settings.input.topics:
            self._topic_ids[topic] = await asyncio.to_thread(self._cluster.topic_id, topic)

    async def read(self, fetch: Fetch) -> Read | None:
        """Return None if the Schema Registry is away: nothing is decided, so try again."""
        if any(each[0].offset < self.offsets.get(tp, 0) for tp, each in fetch.records.items()):
            await self.start_over()
        read = Read()
        runs = [self._read_run(tp, records, read) for tp, records in fetch.records.items()]
        # A session may be spread over partitions. Merging keeps each one's own order too.
        read.clicks = heapq.merge(*runs, key=attrgetter("click.timestamp"))
        if self._decoder.may_block:
            try:
                read.clicks = iter(await asyncio.to_thread(list, read.clicks))
            except RegistryUnavailableError as error:
                log.warning("%s", error)
                metrics.REGISTRY_RETRIES.inc()
                return None
        return read

    def finish(self, fetch: Fetch, read: Read) -> None:
        """Call once every click of the fetch is answered or on the hop."""
        for letter in read.dead_letters:
            self._outbox.send(self._topics.dead_letters, msgspec.json.encode(letter))
        self.offsets |= {tp: records[-1].offset + 1 for tp, records in fetch.records.items()}
        if read.rejected or read.filtered:
            self.rejected += read.rejected
            metrics.REJECTED.inc(read.rejected)
            metrics.FILTERED.inc(read.filtered)

    def _read_run(self, source: TP, records: list[Fetched], read: Read) -> Iterator[Arrival]:
        topic, partition = source
        origin = f"{topic}:{self._topic_ids[topic]}:{partition}"
        decode, now = self._decoder.decode, wall_ms()
        for record in records:
            offset = record.offset
            # A producer's clock may be ahead, and old formats carry no time.
            time = record.time if 0 < record.time < now else now
            try:
                click = decode(topic, record.value, time, f"{origin}:{offset}")
            except RejectedError as error:
                read.rejected += 1
                if not error.private:
                    value = record.value if error.keep_value else None
                    start = value and value[:DEAD_LETTER_BYTES]
                    reason = str(error)[:REASON_LENGTH]
                    read.dead_letters.append(DeadLetter(reason, topic, partition, offset, start))
                continue
            if isinstance(click, Click):
                yield Arrival(origin, offset, time, click)
            elif isinstance(click, WithoutConsent):
                read.without_consent.append(Arrival(origin, offset, time, click.click))
            else:
                read.filtered += 1
