"""Judges the package manager's simulation of the plan's one transaction."""

import re

from gpufix.distros import family_of
from gpufix.knowledge import package_names
from gpufix.model.packages import component_of, is_bundle, upstream
from gpufix.model.steps import Transaction
from gpufix.model.transactions import PackageChange, Preview
from gpufix.planner.context import Context, Diagnosis, by_hand, diagnose

_CORE_PARTS = (package_names.KERNEL_PART, package_names.LIBCUDA_PART)


def objection(context: Context, transaction: Transaction, preview: Preview) -> Diagnosis | None:
    return (
        _refused(context, preview)
        or _held_by_the_site(context, preview)
        or _pinned_by_the_site(preview)
        or _removes_bystanders(transaction, preview)
        or _wrong_driver(context, preview)
        or _driver_torn(context, preview)
    )


def _refused(context: Context, preview: Preview) -> Diagnosis | None:
    if not preview.error:
        return None
    is_broken = any(package.broken for package in context.snapshot.packages.installed)
    code = "packages-broken" if is_broken else "recipe-unsatisfiable"
    advice = by_hand("Resolve that with the package manager, or change the recipe.")
    return diagnose(code, "The package manager cannot make this change", [preview.error], advice)


def _held_by_the_site(context: Context, preview: Preview) -> Diagnosis | None:
    if not preview.site_held:
        return None
    unhold = family_of(context.snapshot).unhold_command
    advice = by_hand(f"If that hold may go, run `sudo {unhold} {' '.join(preview.site_held)}`.")
    evidence = [f"This site holds {name}" for name in preview.site_held]
    return diagnose("recipe-unsatisfiable", "The recipe needs to change packages that are on hold", evidence, advice)


def _pinned_by_the_site(preview: Preview) -> Diagnosis | None:
    if not preview.site_pinned:
        return None
    evidence = [f"{pinned.file} rules out {pinned.name} {pinned.version}" for pinned in preview.site_pinned]
    advice = by_hand("Change that pin if it may go, or change the recipe.")
    return diagnose("recipe-unsatisfiable", "The recipe needs versions that this site has pinned out", evidence, advice)


def _removes_bystanders(transaction: Transaction, preview: Preview) -> Diagnosis | None:
    removals = [change for change in preview.changes if change.new is None]
    bystanders = [change for change in removals if not _may_go(change, transaction)]
    if not bystanders:
        return None
    summary = f"The change would also remove {', '.join(change.name for change in bystanders)}"
    advice = by_hand("Remove them yourself if they may go, or change the recipe.")
    components = dict.fromkeys(filter(None, map(_component_before, bystanders)))
    evidence = ["They depend on what it replaces"]
    return diagnose("recipe-unsatisfiable", summary, evidence, advice, components=tuple(components))


def _may_go(change: PackageChange, transaction: Transaction) -> bool:
    return _component_before(change) in transaction.replaces or is_bundle(change.name)


def _component_before(change: PackageChange) -> str | None:
    if re.fullmatch(package_names.PREBUILT_MODULES, change.name):
        return "driver"
    return component_of(change.name, change.old or "")


def _wrong_driver(context: Context, preview: Preview) -> Diagnosis | None:
    """A package's name does not prove its branch, and a toolkit can pull a driver in."""
    selection = context.resolution.selection
    chosen = selection.driver.version if selection and selection.driver else None
    for change in preview.changes:
        if not change.new or component_of(change.name, change.new) != "driver":
            continue
        is_core = any(re.fullmatch(part, change.name) for part in _CORE_PARTS)
        if context.driver_owner != "linux":
            reason = "The driver is not ours"
        elif is_core and upstream(change.new) != chosen:
            reason = f"The driver is to be {chosen}"
        else:
            continue
        summary = f"The change would bring in {change.name} {change.new}"
        advice = by_hand("Take every component from one source.")
        return diagnose("recipe-unsatisfiable", summary, [reason], advice, components=("driver",))
    return None


def _driver_torn(context: Context, preview: Preview) -> Diagnosis | None:
    """apt settles a conflict by removing packages, and need not put others in their place."""
    if not context.manages_driver or "driver" in context.resolution.unmet:
        return None
    after = {package.name for package in context.snapshot.packages.installed}
    after -= set(preview.removals)
    after |= {change.name for change in preview.changes if change.new}
    for part in _CORE_PARTS:
        lost = [name for name in preview.removals if re.fullmatch(part, name)]
        is_replaced = any(re.fullmatch(part, name) for name in after)
        if not lost or is_replaced:
            continue
        summary = f"The change would leave the driver without {lost[0]}"
        evidence = [f"It removes {', '.join(preview.removals)}"]
        advice = by_hand("Move to a driver that these packages go with, such as Ubuntu's -server one.")
        return diagnose("recipe-unsatisfiable", summary, evidence, advice, components=("driver",))
    return None
