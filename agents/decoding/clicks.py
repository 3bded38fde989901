"""A record of a click topic, as a checked click."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

from nextclick.agents.decoding.errors import RegistryUnavailableError, RejectedError
from nextclick.agents.decoding.readers import reader_for
from nextclick.agents.decoding.settings import MAX_NAMED_FIELDS, InputSettings
from nextclick.agents.decoding.values import as_id, as_text, as_texts, as_time, field_at
from nextclick.models.sessions import MAX_ID_LENGTH, MINUTE, Click

__all__ = ["ClickDecoder", "RegistryUnavailableError", "RejectedError", "WithoutConsent"]

MAX_AHEAD_MS = 5 * MINUTE
MAX_CONTEXT_LENGTH = 1024
"""Characters in all names and values together."""

_shared = lru_cache(maxsize=65_536)(str)
"""One string for an item, not one per click: sessions take less memory, and read it sooner."""


class WithoutConsent(NamedTuple):
    click: Click


class ClickDecoder:
    def __init__(self, settings: InputSettings) -> None:
        self.may_block = any(settings.layout(topic).format != "json" for topic in settings.topics)
        """Whether `decode` can wait on the network, and so must run on a thread."""
        self._topics = {topic: _TopicDecoder(settings, topic) for topic in settings.topics}

    def decode(
        self, topic: str, value: bytes | None, record_time: int, position: str
    ) -> Click | WithoutConsent | None:
        """Return None for an event that the settings filter out. `position` is the default id."""
        return self._topics[topic].decode(value, record_time, position)


class _TopicDecoder:
    def __init__(self, settings: InputSettings, topic: str) -> None:
        layout = self._layout = settings.layout(topic)
        self._read = reader_for(layout.format, settings.registry)
        self._max_bytes = settings.max_record_bytes
        # A site's own `context` may hold addresses and the like, which must not be kept unasked.
        whole_context = layout.context_fields is None and layout.item_field == "item_id"
        self._context_fields = layout.context_fields
        self._context_field = "context" if whole_context else None
        self._item_field = layout.item_field
        self._session_field = layout.session_field or None
        self._user_field = layout.user_field or None
        self._event_id_field = layout.event_id_field or None
        self._time_field = layout.time_field or None
        self._type_field = layout.type_field or None
        self._consent_field = layout.consent_field or None
        self._is_flat = not any("." in path for name, path in layout if name.endswith("_field"))
        self._in_ms = layout.time_unit == "ms"
        self._event_types = frozenset(layout.event_types)
        self._anonymous_ids = frozenset(["", *layout.anonymous_ids])
        self._consent_values = frozenset(value.lower() for value in layout.consent_values)
        self._assume_consent = layout.assume_consent
        if layout.assume_consent is None:
            self._assume_consent = layout.consent_field in ("consent", "")

    def decode(
        self, value: bytes | None, record_time: int, position: str
    ) -> Click | WithoutConsent | None:
        """Every click passes through here, so values in their usual form skip the calls."""
        if not value:
            raise RejectedError("it is empty")
        try:
            if len(value) > self._max_bytes:
                raise RejectedError(f"it is larger than {self._max_bytes} bytes")
            record = self._read(value)
            if type(record) is not dict:
                raise RejectedError("it is not an object")
        except RejectedError as error:
            error.keep_value = not self._may_lack_consent(value)
            raise
        find = record.get if self._is_flat else partial(field_at, record)
        consent, kind = find(self._consent_field), find(self._type_field)
        item, event_id = find(self._item_field), find(self._event_id_field)
        session, user = find(self._session_field), find(self._user_field)
        time, context = find(self._time_field), find(self._context_field)
        consents = self._assume_consent if consent is None else self._gives_consent(consent)
        if self._event_types and as_text(kind) not in self._event_types:
            return None
        try:
            if type(item) is not str or not 0 < len(item) <= MAX_ID_LENGTH:
                item = self._item(item)
            if type(session) is not str or not 0 < len(session) <= MAX_ID_LENGTH:
                session = as_id(session, self._layout.session_field)
            if user is not None:
                if type(user) is not str or len(user) > MAX_ID_LENGTH:
                    user = as_id(user, self._layout.user_field)
                if user in self._anonymous_ids:
                    user = None
            if type(event_id) is not str or not 0 < len(event_id) <= MAX_ID_LENGTH:
                event_id = as_id(event_id, self._layout.event_id_field) or position
            if kind is not None and (type(kind) is not str or not 0 < len(kind) <= MAX_ID_LENGTH):
                kind = as_id(kind, self._layout.type_field)
            if not (type(time) is int and self._in_ms and 0 <= time <= record_time):
                time = self._time(time, record_time)
        except RejectedError as error:
            error.private, error.keep_value = not consents, bool(consents)
            raise
        if self._context_fields:
            context = {name: field_at(record, path) for name, path in self._context_fields.items()}
        if context is not None:
            context = _bounded(context)
        if not consents:
            return WithoutConsent(Click(event_id, session, None, item, time, kind, context))
        if session is None and user is None:
            paths = filter(None, (self._layout.session_field, self._layout.user_field))
            raise RejectedError(f"it has no {' and no '.join(paths)}")
        return Click(event_id, session, user, _shared(item), time, kind, context)

    def _item(self, value: Any) -> str:
        if item_id := as_id(value, self._layout.item_field):
            return item_id
        raise RejectedError(f"it has no {self._layout.item_field}")

    def _time(self, value: Any, record_time: int) -> int:
        time = as_time(value, self._layout.time_unit, self._layout.time_field)
        if time is None:
            return record_time
        if time < 0:
            raise RejectedError(f"{self._layout.time_field} is before 1970")
        return min(time, record_time + MAX_AHEAD_MS)

    def _gives_consent(self, value: Any) -> bool:
        return not self._consent_values.isdisjoint(map(str.lower, as_texts(value)))

    def _may_lack_consent(self, unreadable: bytes) -> bool:
        """Only text that nowhere names the field is known not to refuse consent."""
        name = self._layout.consent_field.partition(".")[0].encode()
        is_binary = self._layout.format != "json" or b"\0" in unreadable
        return not self._assume_consent or (bool(name) and (is_binary or name in unreadable))


def _bounded(context: Any) -> dict[str, str] | None:
    """Keep the single values that fit. Context is optional, so none of it makes a dead letter."""
    if type(context) is not dict:
        return None
    kept, room = {}, MAX_CONTEXT_LENGTH
    for name, value in context.items():
        text = value if type(value) is str else as_text(value)
        if text and (length := len(name) + len(text)) <= room:
            kept[name] = text
            room -= length
            if len(kept) == MAX_NAMED_FIELDS:
                break
    return kept or None
