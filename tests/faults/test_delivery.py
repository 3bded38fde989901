import sys

import pytest

from nextclick.agents.changelog import Changelog
from nextclick.agents.formats import Marks
from nextclick.agents.partition import Changes
from nextclick.agents.status import ServerStatus
from nextclick.models.errors import NextclickError
from nextclick.pipeline.local.processes import WorkerProcess
from tests.faults import harness
from tests.faults.checker import Checker
from tests.support.deployment import wait_until


def test_faults_lose_nothing_and_count_nothing_twice(kafka, tmp_path):
    faults = [
        "take_store_away",
        "kill_trainer_while_publishing",
        "pause_server",
        "kill_server_while_reloading",
    ]

    checker = harness.Trial(tmp_path, kafka, seed=1).run(20_000, faults)

    assert len(checker.clicks) == 20_000
    assert checker.problems == []


@pytest.mark.parametrize("habit", ["flushes", "never-flushes"])
def test_a_kill_right_after_an_ack_loses_clicks_only_without_the_flush(deploy, tmp_path, habit):
    site = deploy(sessions={"bot_guard": False})
    command = [sys.executable, "-m", "tests.faults.slow_server", habit, "serve"]
    site.workers.append(WorkerProcess(command, site.settings, tmp_path / "slow.log", ServerStatus))
    site.send(harness.traffic(2000, seed=0))
    wait_until(
        lambda: site.workers[0].status() and harness.is_acked(site, site.settings.input.topics)
    )
    site.workers[0].kill()
    if habit == "flushes":
        site.start_server()
    wait_until(lambda: harness.is_drained(site))

    problems = Checker(site.settings.broker, site.settings.name).problems

    if habit == "flushes":
        assert problems == []
    else:
        assert problems[0].startswith("2000 unanswered clicks")


def test_a_partitions_earlier_owner_cannot_write_to_its_tables(deploy):
    settings = deploy().settings
    earlier = Changelog(settings, 0)
    earlier.write(Changes({}, {}, Marks(clicks=1)))
    later = Changelog(settings, 0)
    later.write(Changes({}, {}, Marks(clicks=5)))

    with pytest.raises(NextclickError, match="partition 0"):
        earlier.write(Changes({}, {}, Marks(clicks=2)))

    assert later.read().marks.clicks == 5
