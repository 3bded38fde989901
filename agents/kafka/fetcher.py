"""Reading the partitions that the consumer group has given to this worker."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition
from faust.types import TP
from msgspec import Struct

from nextclick.agents.kafka.clients import consumer_config, report_read_error
from nextclick.agents.settings import Settings
from nextclick.models.errors import NextclickError

FETCH_BYTES = 128 * 1024
MOST_RECORDS = 100_000
PACE_MS = 5
"""From a fetch that brought records to the next. A click costs several times more on its own."""
GLANCES = 5
"""Looks, a millisecond apart, before a thread takes over the wait. They cost less than it does."""
WAIT_SECONDS = 0.1


class Fetched(Struct, gc=False):
    offset: int
    time: int
    """The record's own timestamp, or -1."""
    value: bytes | None


class Fetcher:
    """It is no member of the group, and commits nothing."""

    def __init__(self, settings: Settings, group: str) -> None:
        self._timeout = settings.timing.stall_seconds
        self._starts: list[TopicPartition] = []
        self._next_due = 0.0
        self._consumer = Consumer(
            # A fetch can leave a partition out by chance, and then must not wait for long.
            consumer_config(settings, wait_ms=10)
            | {
                "group.id": group,
                "enable.auto.offset.store": False,
                "auto.offset.reset": "earliest",
                "max.partition.fetch.bytes": FETCH_BYTES,
                # Fetch only once all is taken. Running ahead costs the broker many tiny fetches.
                "queued.min.messages": 1,
                "fetch.queue.backoff.ms": PACE_MS,
                "topic.metadata.refresh.interval.ms": 10_000,
            }
        )

    def start_over(self, partitions: Iterable[TP]) -> None:
        """Read exactly these partitions, from the group's committed offsets."""
        asked = [TopicPartition(*each) for each in partitions]
        try:
            starts = self._consumer.committed(asked, self._timeout) if asked else []
        except KafkaException as error:
            raise NextclickError(f"cannot read the offsets: {error.args[0].str()}") from None
        for each in starts:
            if each.error:
                raise NextclickError(f"cannot read the offset in {each.topic}: {each.error.str()}")
            if each.offset < 0:
                each.offset = OFFSET_BEGINNING
        self._consumer.assign(starts)
        self._starts = starts

    async def fetch(self) -> dict[TP, list[Fetched]]:
        """Return all that has arrived, after a short wait for a first record."""
        runs: defaultdict[tuple[str, int], list[Fetched]] = defaultdict(list)
        await asyncio.sleep(self._next_due - time.monotonic())
        messages = await self._arrived()
        self._next_due = time.monotonic() + (PACE_MS - 1) / 1000
        for message in messages:
            if error := message.error():
                report_read_error(message.topic(), error)
            else:
                record = Fetched(message.offset(), message.timestamp()[1], message.value())
                runs[message.topic(), message.partition()].append(record)
        return {TP(*key): records for key, records in runs.items()}

    def lags(self) -> dict[TP, int]:
        """Per partition, the records that the latest fetch saw and that are not yet taken."""
        lags, starts = {}, self._starts
        for start, at in zip(starts, self._consumer.position(starts), strict=True):
            first, end = self._consumer.get_watermark_offsets(at, cached=True)
            position = max(first, 0, start.offset if at.offset < 0 else at.offset)
            lags[TP(at.topic, at.partition)] = max(0, end - position)
        return lags

    async def _arrived(self) -> list[Any]:
        consume = self._consumer.consume
        for _ in range(GLANCES):
            if messages := consume(MOST_RECORDS, 0):
                return messages
            await asyncio.sleep(0.001)
        return await asyncio.to_thread(consume, 1, WAIT_SECONDS) + consume(MOST_RECORDS, 0)
