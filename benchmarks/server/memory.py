"""A server's resident memory along a long stream, with limits low enough to bind.

python -m benchmarks.server.memory globo-2m.parquet

It plays the log, and then as many clicks that each bring a new session, user and item.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.server.bench import Bench, replay, usage, wait_for
from nextclick.pipeline.logs import read_log
from tests.support.broker import Broker

LOW_LIMITS = {
    "limits": {"items": 5_000, "users": 20_000, "reservoir": 1_000},
    "sessions": {"max_open": 2_000},
}
STEP = 20_000


def all_new(log):
    number = pl.int_range(pl.len()).cast(pl.String)
    frame = log.frame.with_columns(session_id=number, user_id=number, item_id=number)
    return replace(log, name="all ids new", frame=frame)


def megabytes_by_quarter(bench, log, model):
    with bench.site(model=model, **LOW_LIMITS) as site:
        [server] = site.serve()
        clicks = replay(site, log)
        for quarter in range(1, 5):
            while clicks.sent < (end := len(log) * quarter // 4):
                behind = clicks.sent
                clicks.send_due(min(behind + STEP, end))
                wait_for(site, behind)
            wait_for(site, end)
            yield usage(server.process, "resident_memory_bytes") / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--model", default="blend")
    given = parser.parse_args()
    real = read_log(given.log)
    with TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        for log in (real, all_new(real)):
            sizes = list(megabytes_by_quarter(Bench(broker.address, folder), log, given.model))
            quarters = ", ".join(f"{size:.0f}" for size in sizes)
            print(f"{log.name}: {quarters} MB; end / halfway {sizes[3] / sizes[1]:.3f}", flush=True)
