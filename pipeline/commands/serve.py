import os

from nextclick.pipeline.commands.cluster_options import (
    Attached,
    Broker,
    Host,
    Model,
    Port,
    SettingsFile,
    Store,
)
from nextclick.pipeline.commands.options import Assignments, parse_assignments


def serve(
    broker: Broker = None,
    settings_file: SettingsFile = None,
    model: Model = None,
    assignments: Assignments = None,
    store: Store = None,
    host: Host = None,
    port: Port = None,
    attached: Attached = False,
) -> None:
    """Answer every click on the input topics, until stopped."""
    # A server is one core's work: run more of them to use more. numpy reads this on import.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    from nextclick.agents.server import Server
    from nextclick.agents.settings import load_settings

    settings = load_settings(
        settings_file,
        broker=broker,
        model=model,
        models=parse_assignments(assignments),
        store=store,
        http={"host": host, "port": port},
    )
    Server(settings).run(attached)
