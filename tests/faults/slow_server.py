"""A server whose outboxes send nothing until they are flushed, as if the broker were slow."""

import sys

from nextclick.agents.kafka.outbox import Outbox
from nextclick.pipeline.cli import main

usual_init = Outbox.__init__
Outbox.__init__ = lambda self, settings, **_: usual_init(
    self, settings, patient=True, linger_ms=600_000
)
if sys.argv.pop(1) == "never-flushes":
    Outbox.confirm = lambda _: None
main()
