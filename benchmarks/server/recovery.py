"""The time from `kill -9` of one of two servers until its sessions are answered again.

python -m benchmarks.server.recovery [--sessions 100000]
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.server.bench import Bench, wait_for
from tests.faults.harness import is_drained
from tests.support.broker import Broker
from tests.support.deployment import metric, wait_until

CLICKS_PER_SESSION = 3
PROBES = 200


def seconds_to_resume(bench, sessions):
    def clicks(count, step):
        return [{"session_id": f"s{n}", "item_id": f"i{(n + step) % 5000}"} for n in range(count)]

    with bench.site(model="sr", lists={"top": 5}) as site:
        doomed, survivor = site.serve(2)
        for step in range(CLICKS_PER_SESSION):
            site.send(clicks(sessions, step))
            wait_for(site, sessions * (step + 1))
        wait_until(lambda: is_drained(site))
        killed = time.monotonic()
        doomed.kill()
        site.send(clicks(PROBES, CLICKS_PER_SESSION))
        wait_for(site, sessions * CLICKS_PER_SESSION + PROBES)
        seconds = time.monotonic() - killed
        assert metric(survivor, "nextclick_open_sessions") == sessions
        return seconds, site.settings.timing.session_timeout_seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        for _ in range(given.repeats):
            seconds, timeout = seconds_to_resume(Bench(broker.address, folder), given.sessions)
            print(f"{seconds:.1f} s, beside a session time-out of {timeout:.0f} s", flush=True)
