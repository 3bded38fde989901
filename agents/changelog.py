"""One partition's changelogs: written in transactions, by one server at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException, Producer

from nextclick.agents.formats import MARKS, SESSION, Marks
from nextclick.agents.kafka.follower import Follower
from nextclick.agents.kafka.outbox import producer_config
from nextclick.agents.kafka.topics import Topics
from nextclick.agents.partition import Changes
from nextclick.agents.settings import Settings
from nextclick.models.errors import NextclickError
from nextclick.models.sessions import Session

MARKS_KEY = b"marks"
"""In the sessions' changelog. Sessions' own keys start with `s:` or `u:`."""


class Changelog:
    def __init__(self, settings: Settings, partition: int) -> None:
        """Fence the partition's earlier owner: even if it was only paused, it can write no more."""
        self._settings = settings
        self._topics = Topics(settings)
        self._partition = partition
        self._producer = Producer(
            producer_config(settings, linger_ms=100)
            | {
                "transactional.id": f"{settings.name}-tables-{partition}",
                "retry.backoff.ms": 20,
                "delivery.report.only.error": True,
            }
        )
        with self._explained("take over"):
            self._producer.init_transactions(settings.timing.stall_seconds)

    def read(self) -> Changes:
        """Return the tables as last committed."""
        sessions, marks = self._rows(self._topics.sessions)
        reservoir, _ = self._rows(self._topics.reservoir)
        return Changes(sessions, reservoir, marks)

    def write(self, changes: Changes) -> None:
        """Commit the rows and the marks together, or not at all."""
        topics, send = self._topics, self._producer.produce
        tables = ((topics.sessions, changes.sessions), (topics.reservoir, changes.reservoir))
        # Most of the reservoir's changes are open sessions too, and are encoded only once.
        encoded: dict[int, bytes] = {}
        with self._explained("commit"):
            self._producer.begin_transaction()
            for topic, rows in tables:
                for key, session in rows.items():
                    value = encoded.get(id(session))
                    if session and not value:
                        value = encoded[id(session)] = SESSION.encode(session)
                    send(topic, value, key, self._partition)
            send(topics.sessions, MARKS.encode(changes.marks), MARKS_KEY, self._partition)
            self._producer.commit_transaction(self._settings.timing.stall_seconds)

    def _rows(self, topic: str) -> tuple[dict[str, Session | None], Marks]:
        follower = Follower(self._settings, topic, [self._partition])
        latest: dict[bytes, bytes] = {}
        for record in follower.backlog():
            key = record.key or b""
            latest.pop(key, None)
            if record.value is not None:
                latest[key] = record.value
        if self._settings.embedded and follower.span(self._partition)[0]:
            raise NextclickError(f"the embedded cluster has dropped the start of {topic}")
        follower.close()
        marks = MARKS.decode(latest.pop(MARKS_KEY)) if MARKS_KEY in latest else Marks()
        return {key.decode(): SESSION.decode(value) for key, value in latest.items()}, marks

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            fenced = error.code() in (KafkaError._FENCED, KafkaError.PRODUCER_FENCED)
            cause = "another server has taken it over" if fenced else error.str()
            raise NextclickError(f"cannot {action} partition {self._partition}: {cause}") from None
