"""The routes of a worker."""

from typing import TYPE_CHECKING

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

if TYPE_CHECKING:
    from nextclick.agents.worker import Worker


def application(worker: "Worker") -> web.Application:
    async def metrics(_: web.Request) -> web.Response:
        worker.measure()
        body = generate_latest(worker.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def live(_: web.Request) -> web.Response:
        return _verdict(worker.health.liveness_problem())

    async def ready(_: web.Request) -> web.Response:
        return _verdict(worker.health.readiness_problem())

    async def status(_: web.Request) -> web.Response:
        if not worker.started:
            return _verdict("starting")
        body = msgspec.json.encode(worker.status())
        return web.Response(body=body, content_type="application/json")

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/health/live", live)
    app.router.add_get("/health/ready", ready)
    app.router.add_get("/status", status)
    return app


def _verdict(problem: str | None) -> web.Response:
    return web.Response(text=problem or "ok", status=503 if problem else 200)
