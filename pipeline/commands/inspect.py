"""`nextclick inspect`: show how a log is read."""

from nextclick.pipeline.commands import options
from nextclick.pipeline.logs.options import LogOptions


@options.with_log_options
def inspect(log: options.LogPath, log_options: LogOptions, as_json: options.AsJson = False) -> None:
    """Show what is read from a log: columns, counts, time span and rejected rows."""
    from nextclick.pipeline.evaluation.console import present
    from nextclick.pipeline.evaluation.inspection import Inspection
    from nextclick.pipeline.logs import read_log

    clicks = read_log(log, log_options)
    present(Inspection(clicks), clicks, as_json)
