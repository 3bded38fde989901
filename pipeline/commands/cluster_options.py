"""Flags that the commands which talk to Kafka share."""

from pathlib import Path
from typing import Annotated

import typer

Broker = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Kafka's address; several with commas.")
]
SettingsFile = Annotated[
    Path | None,
    typer.Option("--settings", envvar="NEXTCLICK_SETTINGS", metavar="FILE", help="A TOML file."),
]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="A built-in model, or package.module:Class.")
]
Store = Annotated[
    str | None, typer.Option(metavar="URL", help="A folder or s3:// URL for checkpoints.")
]
Host = Annotated[str | None, typer.Option(help="The address for HTTP; loopback by default.")]
Port = Annotated[int | None, typer.Option(help="The port for HTTP; 0 takes a free one.")]
Attached = Annotated[bool, typer.Option(hidden=True, help="Exit when standard input closes.")]
