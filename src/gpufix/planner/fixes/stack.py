"""Installs what the resolver chose, with the repositories and kernel modules that it needs."""

import re
from dataclasses import replace

from gpufix.components import VERSIONED
from gpufix.components.choices import Choice
from gpufix.components.driver import DRIVER
from gpufix.components.driver.installed import real_packages
from gpufix.components.kind import Advice, Versioned
from gpufix.distros import family_of
from gpufix.distros.family import NON_FREE, NVIDIA
from gpufix.knowledge import package_names
from gpufix.model.packages import Offer
from gpufix.model.steps import AddRepository, BuildModules, Transaction
from gpufix.model.transactions import Repository
from gpufix.planner.context import NO_FIX, Context, Fix, Intent, by_hand
from gpufix.planner.fixes import boot_modules, kernel_packages, provision, repositories, upgrade_limit
from gpufix.planner.fixes.kernel_module import displace_rivals


def install(context: Context, row: Versioned, choice: Choice) -> Fix:
    installation = row.installation(choice, context.resolution.situation)
    if isinstance(installation, Advice):
        fix = by_hand(installation.text)
    elif row is DRIVER:
        fix = _with_kernel_module(context, installation, choice) + upgrade_limit.for_release(context, choice.version)
    else:
        fix = provision.transact(installation)
    return fix + _add_repository(context, choice)


def look_further(context: Context) -> Fix | None:
    """Fetch the lists, or add the next repository. None once everything has been tried."""
    titles = [VERSIONED[name].title for name in context.resolution.unmet]
    unlisted = provision.unless_listed(context, " and ".join(titles))
    offers = context.snapshot.packages.offers
    if unlisted or offers is None:
        return unlisted
    for repository in _addable(context):
        if repository.id not in offers.previewed:
            return Fix((Intent(AddRepository(repository)),)) + provision.AWAIT_LISTS
    return None


def _with_kernel_module(context: Context, transaction: Transaction, choice: Choice) -> Fix:
    assert choice.offer
    signed = []
    if context.snapshot.boot.secure_boot or _stays_prebuilt(context, choice.offer):
        signed = kernel_packages.prebuilt_modules(context, choice.offer.name)
    signed = signed or kernel_packages.precompiled_module(context, choice)
    transaction = kernel_packages.with_rpm_module(context, transaction, choice)
    wants = dict.fromkeys([*transaction.install, *signed])
    fix = provision.transact(replace(transaction, install=tuple(wants)))
    if not signed:
        fix += provision.kernel_headers(context)
    fix += boot_modules.for_switch_bridges(context)
    return fix + _rebuild_dependent_modules(context) + displace_rivals(context)


def _stays_prebuilt(context: Context, lead: Offer) -> bool:
    """A machine that does without DKMS goes on so, but modules are built only for a branch's newest release."""
    snapshot = context.snapshot
    if real_packages(package_names.DKMS_PART, snapshot) or not real_packages(package_names.PREBUILT_MODULES, snapshot):
        return False
    newest = provision.offers_of(context, re.escape(lead.name))[0]
    return newest.version == lead.version


def _rebuild_dependent_modules(context: Context) -> Fix:
    boot = context.snapshot.boot
    modules = [module for module in boot.dkms if module.partition("/")[0] in package_names.BUILT_ON_THE_DRIVER]
    if not modules:
        return NO_FIX
    rebuild = BuildModules(boot.next.release, tuple(modules))
    return Fix((Intent(rebuild),))


def _addable(context: Context) -> list[Repository]:
    """In the order in which they are worth trying for what is unmet."""
    sources = {context.wanted.component(name).source for name in context.resolution.unmet}
    candidates = []
    if sources - {"nvidia"} and context.driver_owner == "linux":
        candidates.append(repositories.non_free_repository(context))
    if sources - {"distro"}:
        candidates.append(repositories.nvidia_repository(context))
    return [repository for repository in candidates if repository]


def _add_repository(context: Context, choice: Choice) -> Fix:
    """The one that offers this choice, where it was only previewed."""
    needed = NVIDIA if choice.source == "nvidia" else NON_FREE
    offers = context.snapshot.packages.offers
    if offers is None or needed not in offers.previewed:
        return NO_FIX
    addable = {repository.id: repository for repository in _addable(context)}
    if needed not in addable:
        return NO_FIX
    fix = Fix((Intent(AddRepository(addable[needed])),))
    if needed == NVIDIA:
        fix += _keep_distributions_driver(context)
    return fix


def _keep_distributions_driver(context: Context) -> Fix:
    selection = context.resolution.selection
    pin = family_of(context.snapshot).keep_driver
    if pin and selection and selection.driver and selection.driver.source == "distro":
        return context.change(pin.path, pin, "Pin the driver")
    return NO_FIX
