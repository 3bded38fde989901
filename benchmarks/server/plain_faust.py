"""The baseline: a stock Faust agent with one table write and one send per click, and no model."""

import sys
from tempfile import mkdtemp

import faust

broker, name, partitions, folder = sys.argv[1:]
app = faust.App(
    f"{name}-plain",
    broker=f"kafka://{broker}",
    topic_partitions=int(partitions),
    web_enabled=False,
    datadir=mkdtemp(dir=folder),
    broker_session_timeout=30,
)
output = app.topic(f"{name}-recommendations")
last_item = app.Table("last-item")


@app.agent(app.topic(f"{name}-clicks"))
async def answer(clicks):
    async for click in clicks:
        last_item[click["session_id"]] = click["item_id"]
        await output.send(key=click["session_id"], value=click)


worker = faust.Worker(app, loglevel="error", quiet=True)
# Left on, the spinner would turn on debug logging and make this baseline slower still.
worker.spinner = None
worker.execute_from_commandline()
