"""The `nextclick` command."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from nextclick.models.errors import NextclickError

app = typer.Typer(
    help="A streaming session-based recommender on Kafka.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name in (
    "run",
    "serve",
    "train",
    "replay",
    "evaluate",
    "search",
    "inspect",
    "check",
    "erase",
    "tail",
    "compile",
    "checkpoints",
):
    if find_spec(module := f"nextclick.pipeline.commands.{name}"):
        command = getattr(import_module(module), name)
        app.add_typer(command, name=name) if isinstance(command, typer.Typer) else app.command(
            name
        )(command)
app.callback()(lambda: None)


def main() -> None:
    try:
        app(prog_name="nextclick")
    except NextclickError as error:
        print(f"nextclick: {error}", file=sys.stderr)
        sys.exit(1)
