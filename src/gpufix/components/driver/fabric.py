"""The NVLink fabric's packages. The hardware chooses them, and they move with the driver."""

import re
from dataclasses import dataclass, replace

from gpufix.components.choices import offers_named
from gpufix.components.driver.packages import at_release
from gpufix.knowledge import package_names
from gpufix.model.packages import Package, upstream
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Want

# GB200 and GB300. Their switches are in other trays of the rack, where the fabric manager runs too.
_RACK_GPUS = ("2941", "31c2", "31c3")


@dataclass(frozen=True)
class Part:
    title: str
    pattern: str
    has_drivers_release: bool = True
    is_essential: bool = True  # CUDA does not start without it


MANAGER = Part("the fabric manager", package_names.FABRIC_MANAGER)
NSCQ = Part("libnvidia-nscq", package_names.NSCQ, is_essential=False)
NVSDM = Part("libnvsdm", package_names.NVSDM, is_essential=False)
IMEX = Part("nvidia-imex", package_names.IMEX, is_essential=False)
NVLSM = Part("nvlsm", "nvlsm", has_drivers_release=False)
# The fabric manager's start script finds the bridges with its ibstat.
DIAGNOSTICS = Part("infiniband-diags", "infiniband-diags", has_drivers_release=False)
_OF_THE_RELEASE = (MANAGER, NSCQ, NVSDM, IMEX)


def parts_for(snapshot: Snapshot) -> tuple[Part, ...]:
    if snapshot.boot.switch_bridges:
        return MANAGER, NSCQ, NVSDM, NVLSM, DIAGNOSTICS
    if snapshot.boot.nvswitch:
        return MANAGER, NSCQ
    if any(card.device_id in _RACK_GPUS and card.driver != "vfio-pci" for card in snapshot.pci):
        return (IMEX,)
    return ()


def packages_of(part: Part, snapshot: Snapshot) -> tuple[Package, ...]:
    """A transitional one counts too, since it has to leave with its branch."""
    return snapshot.packages.named(part.pattern)


def fits(part: Part, snapshot: Snapshot, release: str) -> bool:
    versions = [upstream(package.version) for package in packages_of(part, snapshot)]
    if part.has_drivers_release:
        return release in versions
    return bool(versions)


def left_behind(snapshot: Snapshot, release: str) -> list[Part]:
    return [part for part in _OF_THE_RELEASE if packages_of(part, snapshot) and not fits(part, snapshot, release)]


def offer_of(part: Part, snapshot: Snapshot, release: str, source: str | None) -> Want | None:
    if part.has_drivers_release:
        return at_release(snapshot, part.pattern, release, source)
    offers = [offer for offer in offers_named(part.pattern, snapshot) if not offer.ruled_out_by]
    if not offers:
        return None
    if part is DIAGNOSTICS:  # It belongs to the system, which chooses its version.
        return None if packages_of(part, snapshot) else Want(offers[0].name)
    return Want(offers[0].name, offers[0].version)


def with_parts(transaction: Transaction, snapshot: Snapshot, release: str, source: str | None) -> Transaction:
    """With what the hardware needs and what is installed, at this release. What has no such release goes."""
    parts = [*parts_for(snapshot), *left_behind(snapshot, release)]
    if packages_of(NVLSM, snapshot):
        parts.append(NVLSM)
    wants = []
    dropped = []
    for part in dict.fromkeys(parts):
        want = offer_of(part, snapshot, release, source)
        if want:
            wants.append(want)
        if part.has_drivers_release:
            stale = [package for package in packages_of(part, snapshot) if upstream(package.version) != release]
            dropped += [package.name for package in stale if not want or package.name != want.name]

    # This metapackage ties the parts to its own release, and would keep them there.
    bundles = snapshot.packages.named(package_names.NVLINK_BUNDLE)
    dropped += [bundle.name for bundle in bundles if upstream(bundle.version) != release]
    return replace(
        transaction,
        install=tuple(dict.fromkeys([*transaction.install, *wants])),
        remove=tuple(dict.fromkeys([*transaction.remove, *dropped])),
    )


def is_part(package: str) -> bool:
    patterns = [part.pattern for part in (*_OF_THE_RELEASE, NVLSM, DIAGNOSTICS)]
    return any(re.fullmatch(pattern, package) for pattern in (*patterns, package_names.NVLINK_BUNDLE))
