"""Fixes that go through the package manager."""

import re
from collections.abc import Iterable

from gpufix.components.choices import offers_named
from gpufix.components.driver import installed_driver
from gpufix.distros import MANAGERS, family, family_of
from gpufix.model.packages import Offer
from gpufix.model.steps import RefreshIndex, Transaction
from gpufix.model.transactions import Want
from gpufix.planner.context import NO_FIX, Context, Fix, Intent, by_hand
from gpufix.planner.fixes import kernel_packages

AWAIT_LISTS = Fix((Intent(RefreshIndex()),))


def transact(transaction: Transaction) -> Fix:
    return Fix((Intent(transaction),))


def offers_of(context: Context, pattern: str) -> list[Offer]:
    """Newest first."""
    return offers_named(pattern, context.snapshot)


def is_installed(context: Context, name: str) -> bool:
    return family.is_installed(context.snapshot, name)


def unless_listed(context: Context, what: str) -> Fix | None:
    """The fix to give where packages cannot be chosen yet, or at all."""
    packages = context.snapshot.packages
    if packages.manager is None:
        return by_hand(f"Install {what} with this distribution's package manager; gpufix drives only {MANAGERS}.")
    if packages.offers and packages.offers.has_index:
        return None
    return AWAIT_LISTS


def install(context: Context, names: Iterable[str], what: str) -> Fix:
    missing = [name for name in names if not is_installed(context, name)]
    if not missing:
        return NO_FIX
    unlisted = unless_listed(context, what)
    if unlisted:
        return unlisted
    not_offered = [name for name in missing if not offers_of(context, re.escape(name))]
    if not_offered:
        where_else = family_of(context.snapshot).where_else
        hint = f" ({where_else})" if where_else else ""
        return by_hand(f"Add a repository that offers {', '.join(not_offered)}{hint}.")
    wants = tuple(Want(name) for name in missing)
    return transact(Transaction(wants))


def kernel_headers(context: Context) -> Fix:
    what = f"the headers of kernel {context.snapshot.boot.next.release}"
    unlisted = unless_listed(context, what)
    if unlisted:
        return unlisted
    wants = kernel_packages.headers(context)
    if wants is None:
        return by_hand(f"Install {what}, which no configured repository offers.")
    dkms = install(context, ["dkms"], "DKMS")
    if not wants:
        return dkms
    return transact(Transaction(tuple(wants))) + dkms


def driver_release(context: Context) -> str | None:
    """What the machine will have once this plan has run."""
    selection = context.resolution.selection
    if selection and selection.driver:
        return selection.driver.version
    driver = installed_driver(context.snapshot)
    return driver.version if driver else None
