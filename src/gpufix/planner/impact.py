"""What a change interrupts: nothing, one service, or the whole machine."""

from typing import NamedTuple

from gpufix.components.driver import fabric
from gpufix.model import names
from gpufix.model.packages import component_of
from gpufix.model.steps import Change, Impact, Transaction, WriteFile
from gpufix.model.transactions import Preview
from gpufix.planner.context import Context


class Interruption(NamedTuple):
    needs: Impact
    disruptive: bool  # it could harm a running job


_NOTHING = Interruption("none", disruptive=False)
_REBOOT = Interruption("reboot", disruptive=False)


def none(context: Context, change: Change, preview: Preview | None) -> Interruption:
    return _NOTHING


def restart(context: Context, change: Change, preview: Preview | None) -> Interruption:
    return Interruption("restart", disruptive=True)


def reboot(context: Context, change: Change, preview: Preview | None) -> Interruption:
    return _REBOOT


def of_file(context: Context, change: WriteFile, preview: Preview | None) -> Interruption:
    if change.path in (names.RIVAL_BLACKLIST, names.MODULE_OPTIONS, names.PERSISTENCE_DROP_IN):
        return _REBOOT
    return _NOTHING


def of_transaction(context: Context, change: Transaction, preview: Preview | None) -> Interruption:
    if context.options.image or not _changes_driver(context, change, preview):
        return _NOTHING

    # A first driver needs a reboot, but no job can be using it.
    is_loaded = context.snapshot.module.version is not None
    if _is_only_the_fabric(change, preview):
        return Interruption("restart", disruptive=is_loaded)
    return Interruption("reboot", disruptive=is_loaded)


def _changes_driver(context: Context, transaction: Transaction, preview: Preview | None) -> bool:
    if context.driver_owner != "linux":
        return False
    if preview:
        return bool(_driver_packages(preview))
    return "driver" in transaction.replaces


def _driver_packages(preview: Preview) -> list[str]:
    packages = []
    for package in preview.changes:
        if component_of(package.name, package.old or "") == "driver":
            packages.append(package.name)
    return packages


def _is_only_the_fabric(transaction: Transaction, preview: Preview | None) -> bool:
    if preview:
        packages = _driver_packages(preview)
    else:
        packages = [want.name for want in transaction.install]
        packages += transaction.remove
    return all(map(fabric.is_part, packages))
