from typing import Annotated

import typer

from nextclick.pipeline.commands.options import comma_separated


def compile(
    model: Annotated[str | None, typer.Option(metavar="A,B,C", help="Models by name.")] = None,
) -> None:
    """Compile and cache the models' kernels now, instead of at their first use."""
    from nextclick.models.compilation import compile_kernels
    from nextclick.models.engine import Setup
    from nextclick.models.registry import DEFAULT_MODEL, model_class

    names = comma_separated(model or DEFAULT_MODEL)
    networks = filter(None, [model_class(name).network for name in names])
    compile_kernels(Setup(models={name: {} for name in (*names, *networks)}))
