"""What a site's glue costs: decoding a click, an HTTP request, and a change in the catalogue.

    python -m benchmarks.site_api [--broker HOST:PORT] [--model NAME]

Two servers learn a simulated shop. Kinds of request then take turns, a second each, so that a busy
machine weighs on all alike.
"""

import asyncio
import json
import statistics
import time
import timeit
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import aiohttp
import typer
from prometheus_client.parser import text_string_to_metric_families

from nextclick.agents.decoding.clicks import ClickDecoder
from nextclick.agents.decoding.settings import InputSettings
from nextclick.agents.kafka.outbox import Outbox
from nextclick.agents.partition import partition_of
from nextclick.agents.settings import Settings
from nextclick.models.sessions import OpenSessions, Session, visitor_key
from nextclick.pipeline.local.run import Run
from nextclick.pipeline.local.stage import Stage, private_settings, staged
from nextclick.pipeline.shop import simulated_log

CLICKS = 20_000
RATE = 1000
ROUNDS = 5

Call = tuple[str, dict[str, Any] | None]


def decoding() -> None:
    ids = {"event_id": "e41", "session_id": "s9", "user_id": "u7", "item_id": "007"}
    record = json.dumps(ids | {"timestamp": 1_700_000_000_000}).encode()
    decode = ClickDecoder(InputSettings()).decode
    for name, work in {
        "a checked click": lambda: decode("clicks", record, 1_800_000_000_000, "position"),
        "json.loads alone": lambda: json.loads(record),
    }.items():
        seconds = min(timeit.repeat(work, number=2000, repeat=50, timer=time.process_time)) / 2000
        print(f"{name}: {seconds * 1e6:.2f} µs")


def calls(stage: Stage, sessions: list[Session]) -> dict[str, Iterator[Call]]:
    status = stage.servers[0].status()
    assert status
    by_owner: dict[bool, list[Call]] = defaultdict(list)
    for session in sessions:
        is_own = partition_of(visitor_key(session.session_id, None), 2) in status.partitions
        by_owner[is_own].append((f"/recommendations?session_id={session.session_id}", None))
    return {
        "empty handler": cycle([("/health/live", None)]),
        "given items": cycle([("/recommendations", {"items": each.items}) for each in sessions]),
        "own session": cycle(by_owner[True]),
        "forwarded session": cycle(by_owner[False]),
    }


def cpu_seconds(stage: Stage) -> float:
    return sum(
        family.samples[0].value
        for server in stage.servers
        for family in text_string_to_metric_families(server.get("/metrics").decode())
        if family.name == "process_cpu_seconds"
    )


async def requests(stage: Stage, client: aiohttp.ClientSession, sessions: list[Session]) -> None:
    async def timed(path: str, body: dict[str, Any] | None) -> float:
        start = time.perf_counter()
        async with client.request("POST" if body else "GET", path, json=body) as response:
            await response.read()
        return 1000 * (time.perf_counter() - start)

    kinds = calls(stage, sessions)
    waits: dict[str, list[float]] = defaultdict(list)
    cpu: dict[str, float] = defaultdict(float)
    for name in [*kinds] * ROUNDS:
        cpu[name] -= cpu_seconds(stage)
        start, sent = time.perf_counter(), []
        for number, call in enumerate(islice(kinds[name], RATE)):
            await asyncio.sleep(start + number / RATE - time.perf_counter())
            sent.append(asyncio.create_task(timed(*call)))
        waits[name] += await asyncio.gather(*sent)
        cpu[name] += cpu_seconds(stage)
    for name, times in waits.items():
        cuts = statistics.quantiles(times, n=10)
        print(
            f"{name}: p50 {cuts[4]:.2f} ms, p90 {cuts[8]:.2f} ms, "
            f"{cpu[name] / len(times) * 1e6:.0f} µs of the servers' CPU"
        )


async def withdrawals(stage: Stage, client: aiohttp.ClientSession) -> None:
    async def listed() -> list[str]:
        async with client.post("/recommendations", json={"items": []}) as response:
            items: list[str] = (await response.json())["items"]
        return items

    outbox, waits = Outbox(stage.settings), []
    for item in await listed():
        start = time.perf_counter()
        outbox.send(str(stage.settings.catalogue.topic), b'{"available": false}', item)
        while item in await listed():
            await asyncio.sleep(0.005)
        waits.append(1000 * (time.perf_counter() - start))
    print(f"withdrawing an item: p50 {statistics.median(waits):.0f} ms, most {max(waits):.0f} ms")


async def measure(stage: Stage, sessions: list[Session]) -> None:
    async with aiohttp.ClientSession(stage.servers[0].url, raise_for_status=True) as client:
        await requests(stage, client, sessions)
        await withdrawals(stage, client)


def main(broker: str | None = None, model: str = "blend") -> None:
    decoding()
    log = simulated_log(CLICKS, 0)
    settings = private_settings(Settings(model=model), broker, 2, log.rules)
    settings = settings.changed(catalogue={"topic": f"{settings.name}-catalogue"})
    sessions = OpenSessions(log.rules).extend_all(log.clicks(0, CLICKS))[-RATE:]
    with staged(settings, None) as stage:
        for _ in Run(stage, log, None, None).play():
            pass
        if stage.trainer:
            stage.trainer.kill()
        asyncio.run(measure(stage, sessions))


if __name__ == "__main__":
    typer.run(main)
