"""A server whose producer sends nothing until it is flushed, as if the broker were slow."""

import sys

from nextclick.agents.kafka import outbox
from nextclick.pipeline.cli import main

usual_config = outbox.producer_config
outbox.producer_config = lambda settings, linger_ms: usual_config(settings, 600_000)
if sys.argv.pop(1) == "never-flushes":
    outbox.Outbox.confirm = lambda _: None
main()
