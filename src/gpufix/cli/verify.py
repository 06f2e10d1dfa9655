from typing import Annotated

import typer

from gpufix import api
from gpufix.cli.groups import with_groups
from gpufix.cli.machines import Look, Machines
from gpufix.cli.options import Format, FormatOption, RecipeOption, items_of
from gpufix.cli.output import Output
from gpufix.cli.typed import VerboseOption, typed_line
from gpufix.model.names import CHECKS

CheckOption = Annotated[
    list[str] | None, typer.Option("--check", metavar="NAME", help=f"Run this check; repeatable: {', '.join(CHECKS)}.")
]
DeepOption = Annotated[bool, typer.Option("--deep", help="Also test each GPU's memory and bandwidth.")]


@with_groups
def verify(
    context: typer.Context,
    machines: Machines,
    look: Look,
    recipe: RecipeOption = None,
    check: CheckOption = None,
    deep: DeepOption = False,
    format: FormatOption = Format.TEXT,
    verbose: VerboseOption = False,
) -> None:
    """Run the recipe's checks on every GPU. Each computes a result and compares it.

    Example: gpufix verify --check cudnn --check opencl
    """
    fleet = machines.fleet(recipe, look, deep=deep)
    with Output("verify", format, typed=typed_line(context), verbose=verbose) as output:
        names = items_of(check)
        fleet.prepare_probe()
        output.progress_if_slow("Verifying with real kernels")
        output.finish(api.verify_fleet(fleet, names, dialogue=output.dialogue))
