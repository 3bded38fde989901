"""A server with a bad habit, named by its first argument.

Its answers are not sent until they are flushed, as if the broker were slow.
"""

import asyncio
import sys
import threading
from functools import partial

from nextclick.agents import answering
from nextclick.agents.changelog import Changelog
from nextclick.agents.ingest import Ingest
from nextclick.agents.kafka.outbox import Outbox
from nextclick.pipeline.cli import main


def hang(*_):
    threading.Event().wait()


async def hang_in_an_agent(*_):
    await asyncio.Event().wait()


answering.Outbox = partial(Outbox, linger_ms=600_000)
match sys.argv.pop(1):
    case "never-flushes":
        Outbox.confirm = lambda _: None
    case "hangs-in-recovery":
        Changelog.read = hang
    case "hangs-in-ingest":
        Ingest.read = hang_in_an_agent
main()
