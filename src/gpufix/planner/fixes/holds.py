"""Which components a transaction leaves on hold."""

from gpufix.components import VERSIONED
from gpufix.components.kind import Versioned
from gpufix.distros import find_family
from gpufix.model.packages import OURS
from gpufix.model.transactions import Want
from gpufix.planner.context import Context
from gpufix.planner.fixes import provision


def held_components(context: Context) -> tuple[str, ...]:
    return tuple(row.name for row in VERSIONED.values() if _is_to_be_held(context, row))


def _is_to_be_held(context: Context, row: Versioned) -> bool:
    """What the recipe says, or else what we already hold. Held unasked is what no upgrade may move."""
    wish = context.wanted.component(row.name).hold
    if wish is not None:
        return wish
    if any(package.hold == OURS for package in row.packages(context.snapshot)):
        return True
    resolution = context.resolution
    if resolution.selection is None:  # Nothing is installed in this round.
        return False
    return row.name in resolution.unmet and row.must_be_held(resolution.situation)


def hold_support(context: Context) -> tuple[Want, ...]:
    family = find_family(context.snapshot)
    plugin = family.hold_plugin if family else None
    if plugin is None or not held_components(context):
        return ()
    if provision.is_installed(context, plugin) or not provision.offers_of(context, plugin):
        return ()
    return (Want(plugin),)
