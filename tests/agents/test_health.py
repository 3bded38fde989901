from nextclick.agents import health


def test_only_an_activity_without_progress_fails_liveness(monkeypatch):
    now = [0]
    monkeypatch.setattr(health.time, "monotonic", lambda: now[0])
    worker = health.Health(stall_seconds=10)
    assert (worker.liveness_problem(), worker.readiness_problem()) == (None, "starting")
    worker.not_ready = None

    with worker.doing("recovery"), worker.doing("serve"):
        now[0] = 11
        worker.progress("serve")
        assert worker.liveness_problem() == worker.readiness_problem() == "stuck: recovery"
    now[0] = 100

    assert worker.readiness_problem() is None
