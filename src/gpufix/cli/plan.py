from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpufix import api
from gpufix.cli.groups import with_groups
from gpufix.cli.machines import Look, Machines
from gpufix.cli.options import (
    EditSharedOption,
    FixPythonOption,
    Format,
    FormatOption,
    GpuOption,
    ImageOption,
    NoRootOption,
    RecipeOption,
)
from gpufix.cli.output import Output
from gpufix.cli.typed import VerboseOption, typed_line
from gpufix.hosts.fleet import Fleet
from gpufix.model.errors import InputError
from gpufix.model.recipe import Options

if TYPE_CHECKING:
    from gpufix.model.report import Report
    from gpufix.model.saved_plan import Scope
    from gpufix.review.baseline import Base

SnapshotOption = Annotated[
    Path | None, typer.Option("--snapshot", metavar="FILE_OR_DIRECTORY", help="Plan offline, from saved snapshots.")
]
RefreshOption = Annotated[
    bool,
    typer.Option("--refresh", help="Use fresh package lists, fetched into a private directory. Needs the network."),
]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="PLAN", help="Save the plan, for gpufix apply PLAN.")
]
BaseOption = Annotated[
    str | None,
    typer.Option("--base", metavar="RECIPE_OR_GIT_REF", help="Tell what a change causes from what was there before."),
]
FailOnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--fail-on",
        metavar="CONDITION",
        help="Exit 0 unless a host failed or meets one of these: changes, reboot, restart, removal, impossible, "
        "unresolved, no-snapshot, error, warning, never, a status, a finding's code.",
    ),
]


@with_groups
def plan(
    context: typer.Context,
    machines: Machines,
    look: Look,
    recipe: RecipeOption = None,
    snapshot: SnapshotOption = None,
    save: OutputOption = None,
    base: BaseOption = None,
    fail_on: FailOnOption = None,
    refresh: RefreshOption = False,
    edit_shared: EditSharedOption = False,
    fix_python: FixPythonOption = False,
    no_root: NoRootOption = False,
    image: ImageOption = False,
    gpu: GpuOption = None,
    format: FormatOption = Format.TEXT,
    verbose: VerboseOption = False,
) -> None:
    """Show what is wrong and the steps that would fix it. Changes nothing, and needs no root.

    Example: gpufix plan -i hosts.ini --snapshot snapshots --base main --format markdown
    """
    options = Options(edit_shared, image, gpu, fix_python, no_root)
    conditions = []
    if fail_on:
        from gpufix.cli.fail_on import conditions_in

        conditions = conditions_in(fail_on)
    if snapshot:
        _refuse_what_needs_the_machine(machines, look, refresh)
    if snapshot or base is not None:
        from gpufix.inventory.code import refuse_code

        refuse_code(machines.inventory)
    targets = machines.targets("recipe" if snapshot else "login")
    if save:
        from gpufix.cli.inputs import inputs_of, refuse_to_overwrite, snapshot_inputs

        refuse_to_overwrite([save], inputs_of(machines, look, targets, [recipe, base]))
        if snapshot:
            refuse_to_overwrite([save], snapshot_inputs(snapshot))
    output = Output("plan", format, typed=typed_line(context), verbose=verbose)
    with output, _opened(base, machines.inventory, recipe) as before:
        if snapshot:
            from gpufix.review.offline import plan_offline

            report = plan_offline(snapshot, targets, recipe, options, before)
        else:
            fleet = machines.fleet_of(targets, recipe, look)
            report = _plan_live(fleet, options, refresh, before, output)
        if save:
            digest = api.save_plan(report, save, _scope(machines, look, recipe, options))
            report = replace(report, saved_plan=digest)
        exit_code = report.exit_code
        if conditions:
            from gpufix.report.effects import exit_code_for

            exit_code = exit_code_for(report, conditions)
        output.finish(report, exit_code)


def _refuse_what_needs_the_machine(machines: Machines, look: Look, refresh: bool) -> None:
    if machines.user or refresh or look.python or look.activate:
        raise InputError("--user, --refresh, --python and --activate need the machine, and --snapshot plans without it")
    if look.kind:
        raise InputError("--kind needs the machine; give it to gpufix snapshot instead")


def _scope(machines: Machines, look: Look, recipe: str | None, options: Options) -> "Scope":
    from gpufix.model.saved_plan import Scope

    inventory = str(machines.inventory) if machines.inventory else None
    hosts = tuple(machines.hosts or ())
    return Scope(recipe, inventory, hosts, machines.user, options, kind=look.kind)


def _plan_live(fleet: Fleet, options: Options, refresh: bool, base: "Base | None", output: Output) -> "Report":
    fleet.prepare_probe()
    output.progress_if_slow("Probing")
    plan_fleet = partial(api.plan_fleet, options=options, refresh=refresh, dialogue=output.dialogue)
    if base:
        return base.compare_live(fleet, plan_fleet)
    return plan_fleet(fleet)


def _opened(base: str | None, inventory: Path | None, recipe: str | None) -> AbstractContextManager["Base | None"]:
    if base is None:
        return nullcontext()
    from gpufix.review.baseline import open_base

    return open_base(base, inventory, recipe)
