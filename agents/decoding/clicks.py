"""A record of a click topic, as a checked click."""

from typing import NamedTuple

import msgspec

from nextclick.agents.decoding.settings import InputSettings
from nextclick.models.sessions import MINUTE, Click


class RejectedError(Exception):
    """The record is not a valid click."""

    def __init__(self, reason: str, *, private: bool = False, keep_value: bool = True) -> None:
        super().__init__(reason)
        self.private = private
        """It is marked as without consent, so it gets no dead letter."""
        self.keep_value = keep_value
        """False if it may be without consent: its dead letter leaves the record out."""


class RegistryUnavailableError(Exception):
    """The record may be fine: try it again."""


class WithoutConsent(NamedTuple):
    click: Click


class _Plain(msgspec.Struct):
    item_id: str
    session_id: str | None = None
    user_id: str | None = None
    event_id: str | None = None
    timestamp: int | None = None


class ClickDecoder:
    may_block = False
    """Whether `decode` can wait on the network, and so must run on a thread."""

    def __init__(self, settings: InputSettings) -> None:
        self._decoder = msgspec.json.Decoder(_Plain)

    def decode(
        self, topic: str, value: bytes | None, record_time: int, position: str
    ) -> Click | WithoutConsent | None:
        """Return None for an event that the settings filter out. `position` is the default id."""
        try:
            read = self._decoder.decode(value or b"")
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RejectedError(str(error)) from None
        if not (read.session_id or read.user_id):
            raise RejectedError("it has neither session_id nor user_id")
        time = record_time if read.timestamp is None else read.timestamp
        time = min(time, record_time + 5 * MINUTE)
        return Click(read.event_id or position, read.session_id, read.user_id, read.item_id, time)
